// Package policystatus is the part of a policy's status that admission, background and cleanup all write: its
// conditions, wherever its dialect keeps them, and the patch that changes them without undoing another writer.
package policystatus

import (
	"context"
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/truncate"
)

const maxMessageBytes = 4096

// The conditions that the background service writes. Like all that Kyverno lacks, they exist only while they are false.
const (
	BackgroundApplied = "BackgroundApplied"
	Scanned           = "Scanned"
)

// The reasons for a policy that calls what an allowlist refuses, or needs a service that is absent or does not answer.
const (
	ReasonNotListed    = "NotOnAllowlist"
	ReasonNotInstalled = "NotInstalled"
	ReasonUnreachable  = "Unreachable"
)

// ReasonOfCall returns the reason for an error of lookup's CheckCalls.
func ReasonOfCall(err error) string {
	switch {
	case errors.Is(err, policy.ErrNoImageVerifier):
		return ReasonNotInstalled
	case errors.Is(err, policy.ErrImageVerifierDown):
		return ReasonUnreachable
	}
	return ReasonNotListed
}

// Grace is how long a problem that may pass must last to become a condition. The CRD or the role that a policy needs
// often comes a moment after it, and users' tests compare the whole list of conditions in that moment.
const Grace = 10 * time.Second

// Conditions is embedded in the status that a service reads and writes. A dialect uses one of its fields.
type Conditions struct {
	Flat   []metav1.Condition `json:"conditions,omitzero"`
	Nested *Nested            `json:"conditionStatus,omitempty"`
}

// Nested also repeats whether the policy is ready. In a patch, what is nil is left alone.
type Nested struct {
	Ready      *bool              `json:"ready,omitempty"`
	Message    *string            `json:"message,omitempty"`
	Conditions []metav1.Condition `json:"conditions"`
}

// NewConditions puts a list where a dialect keeps it.
func NewConditions(traits policy.Traits, list []metav1.Condition) Conditions {
	if traits.NestedStatus {
		return Conditions{Nested: &Nested{Conditions: list}}
	}
	return Conditions{Flat: list}
}

// WithReadiness is for the one service that says whether a policy is ready.
func (c Conditions) WithReadiness(ready bool, message string) Conditions {
	if c.Nested != nil {
		c.Nested = &Nested{Ready: &ready, Message: &message, Conditions: c.Nested.Conditions}
	}
	return c
}

// List returns a copy of the conditions.
func (c Conditions) List(traits policy.Traits) []metav1.Condition {
	switch {
	case !traits.NestedStatus:
		return slices.Clone(c.Flat)
	case c.Nested != nil:
		return slices.Clone(c.Nested.Conditions)
	}
	return nil
}

// Condition returns a condition whose message is short enough to store.
func Condition(conditionType string, holds bool, reason, message string) metav1.Condition {
	c := metav1.Condition{Type: conditionType, Status: metav1.ConditionFalse, Reason: reason, Message: truncate.Bytes(message, maxMessageBytes)}
	if holds {
		c.Status = metav1.ConditionTrue
	}
	return c
}

// Patcher is the part of kube.Client that writes a status.
type Patcher interface {
	Patch(ctx context.Context, ref kube.Ref, kind types.PatchType, patch, into any) error
}

// Patch merges a status into a policy, on condition of the resourceVersion that it was worked out from. So it cannot
// undo another writer, or reach a new policy of the same name. It returns the new resourceVersion.
func Patch[S any](ctx context.Context, client Patcher, ref kube.Ref, resourceVersion string, status S) (string, error) {
	patch := struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   S                 `json:"status"`
	}{metav1.ObjectMeta{ResourceVersion: resourceVersion}, status}
	ref.Subresource = "status"
	var reply metav1.PartialObjectMetadata
	err := client.Patch(ctx, ref, types.MergePatchType, patch, &reply)
	return reply.ResourceVersion, err
}
