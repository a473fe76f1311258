package eval

import (
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const leftForPods = "left for the controller's Pods: "

// LeaveForPods turns the error of an autogen rule into a skip, for a rule that may need more than a template has.
func LeaveForPods(result policy.Result) policy.Result {
	result.Outcome, result.Message = policy.Skip, leftForPods+result.Message
	return result
}

// Failed reports whether a rule gave an error, even one that LeaveForPods has turned into a skip.
func Failed(result policy.Result) bool {
	return result.Outcome == policy.Error || result.Outcome == policy.Skip && strings.HasPrefix(result.Message, leftForPods)
}
