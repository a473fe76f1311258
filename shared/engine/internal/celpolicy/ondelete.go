package celpolicy

import (
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// onDelete is what a policy does with a deletion that it matches.
type onDelete int

const (
	// nullObject is Kubernetes' way.
	nullObject onDelete = iota
	// deletedObject gives oldObject as object too, to a policy that could only fail on null.
	deletedObject
	// skipDeletion is for such a policy that keeps objects in step with their trigger. It would make them again from
	// the trigger that has gone.
	skipDeletion
)

// onDeleteOf needs all the policy's expressions compiled.
func onDeleteOf(c *celenv.Compiler, effect *policy.Effect, targets []policy.Target) onDelete {
	followsTrigger := effect.Synchronize && slices.ContainsFunc(targets, func(t policy.Target) bool {
		return slices.Contains(t.Operations, policy.Create) || slices.Contains(t.Operations, policy.Update)
	})
	switch {
	case !c.NeedsObject():
		return nullObject
	case followsTrigger && !c.TellsOperationsApart():
		return skipDeletion
	}
	return deletedObject
}
