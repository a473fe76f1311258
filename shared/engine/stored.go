package engine

import (
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// bytesPerKind is about the text that compiles to as much memory as one kind in a rule does.
const bytesPerKind = 32

// CompileStored is Compile, except that with an error it also returns the document's StandIn.
func (c *Compiler) CompileStored(document []byte) (*Policy, error) {
	compiled, err := c.Compile(document)
	if err != nil {
		compiled = c.StandIn(document, err)
	}
	return compiled, err
}

// Size is what a policy counts for in budgets: the bytes of its document, or more if it is little but lists of kinds.
// The policy may be nil.
func (p *Policy) Size(documentBytes int) int {
	if p == nil {
		return documentBytes
	}
	kinds := p.program.KindsNamed
	for i := range p.program.Rules {
		kinds += len(p.program.Rules[i].Targets)
	}
	return max(documentBytes, kinds*bytesPerKind)
}

// StandInUnread returns what takes the place of a namespace's policies of one kind when they cannot be read. Any of them
// might enforce, so it refuses what users do in the namespace, except to policies and reports.
// It is nil for a kind that refuses nothing.
func (c *Compiler) StandInUnread(kind Kind, namespace, name string, cause error) *Policy {
	if kind.FrontEnd.StandIn == nil {
		return nil
	}
	// Other subresources stay open, so that nodes can still be drained.
	targets := []policy.Target{{Group: "*", Version: "*", Kind: "*", Scope: policy.Namespaced, Operations: []policy.Operation{policy.Create, policy.Update, policy.Delete}}}
	for _, subresource := range []string{"ephemeralcontainers", "exec", "attach", "portforward"} {
		targets = append(targets, policy.Target{
			Version: "v1", Kind: "Pod", Subresource: subresource, Scope: policy.Namespaced, Operations: []policy.Operation{policy.Update, policy.Connect},
		})
	}
	program := &eval.Program{Info: policy.Info{
		Kind: kind.GroupKind().WithVersion(kind.Versions[0]), Traits: kind.Traits, Namespace: namespace, Name: name, Admission: true, Unreported: true,
	}}
	rule := policy.Rule{Type: policy.Validate, Targets: targets}
	if kind.Traits.NamedRules {
		rule.Name = "quota"
	}
	program.AddRule(rule, unreadPolicies{c, cause.Error()})
	return &Policy{program: program}
}

type unreadPolicies struct {
	compiler *Compiler
	message  string
}

func (u unreadPolicies) Evaluate(run *eval.Run) {
	if _, isPolicy := u.compiler.Find(schema.GroupKind{Group: run.Request.Kind.Group, Kind: run.Request.Kind.Kind}); isPolicy {
		run.Report(policy.Result{Outcome: policy.Skip, Message: "policies that are not in force do not refuse their own repair"})
		return
	}
	// A report that cannot be written would mark every policy for its object's kind as not scanned, in all namespaces.
	if group := run.Request.Kind.Group; group == "wgpolicyk8s.io" || group == "openreports.io" {
		run.Report(policy.Result{Outcome: policy.Skip, Message: "policies that are not in force do not refuse reports"})
		return
	}
	run.Report(policy.Result{Outcome: policy.Error, Message: u.message, Actions: policy.Deny}.BeforeExceptions())
}
