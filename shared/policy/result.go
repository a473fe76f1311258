package policy

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Outcome is what a rule concluded.
type Outcome string

// The outcomes. A mutation passes if it changed the object, and is skipped if it did not.
const (
	Pass  Outcome = "pass"
	Fail  Outcome = "fail"
	Error Outcome = "error"
	Skip  Outcome = "skip"
	// NoMatch is reported only under Env.Explain, with the reason as its message.
	NoMatch Outcome = "no match"
)

// Actions is the set of things that a failure leads to.
type Actions uint8

// The actions. ClusterPolicy's Enforce is Deny.
const (
	Deny Actions = 1 << iota
	Warn
	Audit
)

// Has reports whether the set holds action.
func (a Actions) Has(action Actions) bool { return a&action != 0 }

// Result is one rule's answer for one request.
type Result struct {
	Policy  *Info
	Rule    *Rule
	Outcome Outcome
	Message string
	// Actions apply to a Fail, and to an Error unless the policy ignores errors.
	Actions Actions
	// Detail is nil for most passes.
	Detail *Detail
}

// Blocks reports whether the result refuses the request.
func (r Result) Blocks() bool {
	return r.Actions.Has(Deny) && (r.Outcome == Fail || r.Outcome == Error && !r.Policy.IgnoreErrors)
}

// BeforeExceptions returns an Error marked as one that no exception can cover.
func (r Result) BeforeExceptions() Result {
	r.Detail = &Detail{BeforeExceptions: true}
	return r
}

// Detail holds the fields that most results lack, which keeps a Result small.
type Detail struct {
	// Path is where a pattern failed in the object, or the field of the CEL expression that did.
	Path string
	// Reason is the status reason that a CEL validation asks for.
	Reason metav1.StatusReason
	// Exceptions are the keys of the PolicyExceptions that applied.
	Exceptions []string
	// BeforeExceptions marks an Error that no exception can cover, such as that of an invalid policy.
	BeforeExceptions bool
	// Properties are audit annotations, and the controls that a podSecurity rule found broken.
	Properties map[string]string
	// Before and After are the object around a mutation that changed it.
	Before, After map[string]any
	// Generated is what a Generate rule that passed asks for.
	Generated []Generated
	// Partial says that Generated leaves out objects for a reason that may not last, so those that exist stay.
	Partial bool
	// Lapsed marks the skip of a synchronized rule whose preconditions fail only because of the trigger's own content.
	Lapsed bool
	// Tolerated is the failure behind the skip of an update that only keeps a violation.
	Tolerated *Result
	// Images has the outcome of each image that a rule checked, where the engine needs it.
	Images map[string]Outcome
	// Unverified are the images that the result fails for, if another policy's verification of them would make it pass.
	Unverified []string
	// Unchanged marks the skip of an update that changes no image, so that the result from before still holds.
	Unchanged bool
	// Warns marks a skip that the requester is told of.
	Warns bool
	// Target is the object that the result of a MutateExisting rule is about.
	Target *Change
	// Values are the expressions evaluated, in order, under Env.Explain.
	Values []Value
	// Mismatches say what is wrong with the object, for a Fail under Env.Explain.
	Mismatches []Mismatch
	// NearMisses are the exceptions that were probably meant for a Fail. The engine leaves them to its callers.
	NearMisses []NearMiss
}

// Mismatch is one field that is not as a rule wants it, in words for people.
type Mismatch struct {
	// Container is the name of the container that Field is in. It is empty for any other field.
	Container string
	// Field is a path such as securityContext.privileged, from the container or else from the object.
	// For a check that is not about one field, it is the expression that was checked.
	Field string
	// Wanted and Found are short, such as "false or unset" and "true".
	Wanted, Found string
}

// Value is an expression and the JSON value that it gave.
type Value struct {
	Expression string
	Value      any
}
