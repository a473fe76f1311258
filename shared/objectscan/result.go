package objectscan

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Warn is what a failure is reported as when it is not meant to count.
const Warn policy.Outcome = "warn"

// The values of the property process.
const byScan, byAdmission = "background scan", "admission review"

// Outcomes returns what a Result can be.
func Outcomes() []policy.Outcome {
	return []policy.Outcome{policy.Pass, policy.Fail, Warn, policy.Error, policy.Skip}
}

// IsFailure is true of the outcomes that someone should look at.
func IsFailure(outcome policy.Outcome) bool { return outcome != policy.Pass && outcome != policy.Skip }

// Scored reports whether a policy's failures count.
func Scored(info *policy.Info) bool { return info.Annotations["policies.kyverno.io/scored"] != "false" }

// Outcome is a result's outcome, except that a failure of an unscored policy is Warn.
func Outcome(result policy.Result) policy.Outcome {
	if result.Outcome == policy.Fail && !Scored(result.Policy) {
		return Warn
	}
	return result.Outcome
}

// Result is one rule's answer as a policy report has it.
type Result struct {
	Source     string            `json:"source"`
	Policy     string            `json:"policy"`
	Rule       string            `json:"rule,omitempty"`
	Category   string            `json:"category,omitempty"`
	Severity   string            `json:"severity,omitempty"`
	Result     policy.Outcome    `json:"result"`
	Scored     bool              `json:"scored"`
	Message    string            `json:"message,omitempty"`
	Properties map[string]string `json:"properties"`

	Info *policy.Info `json:"-"`
}

// ResultOf describes the engine's result.
func ResultOf(result policy.Result) Result {
	info := result.Policy
	return Result{
		Source: info.ReportSource(), Policy: info.Key(), Rule: result.Rule.Name,
		Category: info.Annotations["policies.kyverno.io/category"], Severity: Severity(info),
		Result: Outcome(result), Scored: Scored(info), Message: result.Message, Properties: propertiesOf(result), Info: info,
	}
}

// Sort puts results in the order that reports have.
func Sort(results []Result) {
	slices.SortStableFunc(results, func(a, b Result) int {
		return cmp.Or(cmp.Compare(a.Policy, b.Policy), cmp.Compare(a.Rule, b.Rule), cmp.Compare(a.Source, b.Source))
	})
}

// Severity is empty unless it is one that the report APIs allow, since any other makes them refuse the whole report.
func Severity(info *policy.Info) string {
	switch severity := strings.ToLower(info.Annotations["policies.kyverno.io/severity"]); severity {
	case "critical", "high", "medium", "low", "info":
		return severity
	}
	return ""
}

func propertiesOf(result policy.Result) map[string]string {
	properties := map[string]string{"process": byAdmission}
	// A GeneratingPolicy has no setting for the background.
	if result.Policy.Background && (result.Rule.Type != policy.Generate || result.Policy.Traits.NamedRules) {
		properties["process"] = byScan
	}
	if result.Detail != nil {
		maps.Copy(properties, result.Detail.Properties)
		if len(result.Detail.Exceptions) > 0 {
			names := make([]string, len(result.Detail.Exceptions))
			for i, key := range result.Detail.Exceptions {
				names[i] = path.Base(key)
			}
			properties["exceptions"] = strings.Join(names, ",")
		}
	}
	return properties
}

// Summary counts results by outcome.
type Summary struct {
	Pass  int `json:"pass"`
	Fail  int `json:"fail"`
	Warn  int `json:"warn"`
	Error int `json:"error"`
	Skip  int `json:"skip"`
}

// Add counts one result.
func (s *Summary) Add(outcome policy.Outcome) {
	switch outcome {
	case policy.Pass:
		s.Pass++
	case policy.Fail:
		s.Fail++
	case Warn:
		s.Warn++
	case policy.Error:
		s.Error++
	case policy.Skip:
		s.Skip++
	}
}

func (s Summary) String() string {
	return fmt.Sprintf("pass: %d, fail: %d, warn: %d, error: %d, skip: %d", s.Pass, s.Fail, s.Warn, s.Error, s.Skip)
}
