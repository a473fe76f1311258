package clusterpolicy

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

type action uint8

const (
	unset action = iota
	audit
	enforce
)

type override struct {
	action     action
	namespaces []string
	selector   *selector
}

// failureAction is what a rule's failure leads to: the first override that matches, or the base.
type failureAction struct {
	overrides []override
	base      action
	warn      bool
}

func (c *compiler) action(written string, path *field.Path) action {
	switch written {
	case "":
		return unset
	case "Audit", "audit":
		return audit
	case "Enforce", "enforce":
		return enforce
	default:
		c.Refuse(field.NotSupported(path, written, []string{"Audit", "Enforce"}))
		// A stand-in must assume that a misspelt action was meant to enforce.
		return enforce
	}
}

func (c *compiler) overrides(written []kyverno.ActionOverride, path *field.Path) []override {
	overrides := make([]override, len(written))
	for i, o := range written {
		overrides[i] = override{
			action:     c.action(o.Action, path.Index(i).Child("action")),
			namespaces: o.Namespaces,
			selector:   c.namespaceSelector(o.NamespaceSelector, path.Index(i).Child("namespaceSelector")),
		}
		c.require(o.Action, path.Index(i).Child("action"))
	}
	return overrides
}

func (c *compiler) failureAction(written *kyverno.Validation, shared settings, path *field.Path) failureAction {
	own := c.action(written.FailureAction, path.Child("failureAction"))
	a := failureAction{
		overrides: c.overrides(written.FailureActionOverrides, path.Child("failureActionOverrides")),
		base:      cmp.Or(own, shared.action, audit),
		warn:      shared.warn,
	}
	if own == unset {
		a.overrides = append(a.overrides, shared.overrides...)
	}
	return a
}

func (a *failureAction) mayEnforce() bool {
	return a.base == enforce || slices.ContainsFunc(a.overrides, func(o override) bool { return o.action == enforce })
}

// decide returns the actions for this request. If an override cannot be evaluated, it denies if the rule could enforce.
func (a *failureAction) decide(run *eval.Run) (policy.Actions, error) {
	for _, o := range a.overrides {
		applies, err := o.applies(run)
		switch {
		case err != nil && a.mayEnforce():
			return policy.Deny, err
		case applies:
			return a.actions(o.action), nil
		}
	}
	return a.actions(a.base), nil
}

// OnlyAudits implements eval.Auditor.
func (r *rule) OnlyAudits(run *eval.Run) bool {
	actions, err := r.action.decide(run)
	return err == nil && actions == policy.Audit
}

func (a *failureAction) actions(chosen action) policy.Actions {
	switch {
	case chosen == enforce:
		return policy.Deny
	case a.warn:
		return policy.Audit | policy.Warn
	default:
		return policy.Audit
	}
}

func (o *override) applies(run *eval.Run) (bool, error) {
	c := candidateOf(run)
	if len(o.namespaces) > 0 && !wildcard.Any(o.namespaces, c.namespace()) {
		return false, nil
	}
	if o.selector == nil {
		return len(o.namespaces) > 0, nil
	}
	set, err := run.NamespaceLabels()
	return err == nil && o.selector.matches(run.Budget, set), err
}
