package eval

import (
	"bytes"
	"regexp"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// selection is how CEL and JMESPath select a field, as it appears in JSON.
const selection = `(\.|\[)\??(\\"|')?`

var (
	anyKind    = regexp.MustCompile(`(` + selection + `|\()(kind|apiVersion)\b`)
	objectKind = regexp.MustCompile(`[oO]bject(\\"|')?\]?` + selection + `kind\b`)
	template   = regexp.MustCompile(selection + `(template|jobTemplate)\b`)
)

// Mentions is what a policy's text shows that it may need, and that a controller's Pod lacks or has only in part.
type Mentions struct {
	// Owners is for ownerReferences, which have no name yet.
	Owners bool
	// Metadata may include the name, of which only the start is known.
	Metadata bool
	// Controllers is for object.kind or a path into a template: the author expects to see controllers too.
	Controllers bool
	// Kind is for those, and for anything else that may be the object's kind.
	Kind bool
}

// MentionsIn searches the JSON of a spec.
func MentionsIn(spec []byte) Mentions {
	controllers := objectKind.Match(spec) || template.Match(spec)
	return Mentions{
		Owners: bytes.Contains(spec, []byte("ownerReferences")), Metadata: bytes.Contains(spec, []byte("metadata")),
		Controllers: controllers, Kind: controllers || anyKind.Match(spec),
	}
}

// Supposition is what a trial of an autogen rule changes, to see whether the result depends on it.
type Supposition struct {
	// GeneratedName puts a suffix after the Pod's name, as its controller will.
	GeneratedName bool
	// ControllerKind gives the Pod its controller's kind.
	ControllerKind bool
	// Later moves the Clock forward.
	Later bool
}

// Clock returns the time that expressions see. Caches and expiries go by Now, which no trial moves.
func (r *Run) Clock() time.Time {
	if r.Supposing.Later {
		// Every part of the date and time differs.
		return r.Now().AddDate(1, 1, 1).Add(time.Hour + time.Minute + time.Second)
	}
	return r.Now()
}

// WithheldPost reports whether a dry run has left a POST unsent.
func (r *Run) WithheldPost() bool { return r.unchecked != nil }

// LeaveForPods turns the error of an autogen rule into a skip, for a rule that may need more than a template has.
func LeaveForPods(result policy.Result) policy.Result {
	result.Outcome, result.Message = policy.Skip, policy.LeftForPods+result.Message
	return result
}

// Failed reports whether a rule gave an error, or was left for the Pods.
func Failed(result policy.Result) bool {
	return result.Outcome == policy.Error || result.IsLeftForPods()
}
