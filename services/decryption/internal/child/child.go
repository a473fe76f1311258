// Package child creates, updates and deletes the objects of one parent, and no others.
//
// Every write follows a read that checks ownership, and is conditional on the version that was read. Errors from
// the API server are returned as they are, and may quote plaintext: publish them through package problem.
package child

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/shared/encryption/razee"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// attempts is how often a write is tried while others keep changing the object.
const attempts = 3

// Client is the part of kube.Client that children need.
type Client interface {
	Get(ctx context.Context, ref kube.Ref, into any) error
	Create(ctx context.Context, ref kube.Ref, object, into any) error
	Patch(ctx context.Context, ref kube.Ref, kind types.PatchType, patch, into any) error
	Delete(ctx context.Context, ref kube.Ref, options metav1.DeleteOptions) error
	Raw(ctx context.Context, method, uri string, body []byte, maxBytes int64) ([]byte, error)
}

// Writer acts for one parent.
type Writer struct {
	Client Client
	// Parent is namespace/name.
	Parent       string
	ParentLabels map[string]string
	// Adopt takes over existing objects that have no owner.
	Adopt bool
}

// Action is what became of an object.
type Action int

// The actions.
const (
	Unchanged Action = iota
	Created
	Updated
	Deleted
	// Paused means that the debug label holds an update back.
	Paused
	// Kept means that the Reconcile label prevents a deletion.
	Kept
	// NotOwned means that the object is not the parent's, and was left alone.
	NotOwned
	Absent
)

// Result describes an object after an operation.
type Result struct {
	Action       Action
	UID, Version string
}

func resultOf(action Action, object metav1.Object) Result {
	return Result{action, string(object.GetUID()), object.GetResourceVersion()}
}

// Apply makes an object match wanted, which it modifies. entry is nil unless the inventory has the object.
// It calls announce before it creates the object, or first writes to one that the inventory lacks.
func (w Writer) Apply(ctx context.Context, ref kube.Ref, wanted *unstructured.Unstructured, entry *razee.Entry, announce func() error) (Result, error) {
	wanted.SetNamespace(ref.Namespace)
	w.prepare(wanted.Object)
	mode := setting(wanted.GetLabels(), "mode")
	return w.withLive(ctx, ref, func(live *unstructured.Unstructured) (Result, error) {
		if live == nil {
			return w.create(ctx, ref, wanted, announce)
		}
		if refusal := w.claim(live, wanted, entry); refusal != nil {
			if mode == "ensureexists" {
				return resultOf(NotOwned, live), nil
			}
			return resultOf(NotOwned, live), refusal
		}
		if entry == nil {
			if err := announce(); err != nil {
				return Result{}, err
			}
		}
		return w.update(ctx, ref, wanted, live, mode)
	})
}

// TakeOver marks a child of razee's as the parent's and strips its plaintext annotations. It needs no key.
func (w Writer) TakeOver(ctx context.Context, ref kube.Ref, entry razee.Entry) (Result, error) {
	return w.withLive(ctx, ref, func(live *unstructured.Unstructured) (Result, error) {
		switch {
		case live == nil:
			return Result{Action: Absent}, nil
		case w.claim(live, nil, &entry) == nil:
			return w.updateMarks(ctx, ref, live)
		}
		return resultOf(NotOwned, live), nil
	})
}

// Delete removes a child, unless its UID is among those in use: one object has a path for each API version.
func (w Writer) Delete(ctx context.Context, ref kube.Ref, entry razee.Entry, inUse map[string]bool) (Result, error) {
	return w.withLive(ctx, ref, func(live *unstructured.Unstructured) (Result, error) {
		if live == nil {
			return Result{Action: Absent}, nil
		}
		uid := live.GetUID()
		switch replaced := entry.UID != "" && !entry.Pending && entry.UID != string(uid); {
		case inUse[string(uid)]:
			return resultOf(Unchanged, live), nil
		case replaced || live.GetAnnotations()[ownerAnnotation] != w.Parent:
			return resultOf(NotOwned, live), nil
		case Reconcile(live.GetLabels(), w.ParentLabels) != "true": // The label may be newer than the entry.
			return resultOf(Kept, live), nil
		}
		return resultOf(Deleted, live), w.Client.Delete(ctx, ref, metav1.DeleteOptions{
			Preconditions:     &metav1.Preconditions{UID: &uid, ResourceVersion: new(live.GetResourceVersion())},
			PropagationPolicy: new(metav1.DeletePropagationBackground),
		})
	})
}

// withLive calls act with the object, or nil if there is none, and again if it changed in between.
func (w Writer) withLive(ctx context.Context, ref kube.Ref, act func(live *unstructured.Unstructured) (Result, error)) (result Result, err error) {
	for range attempts {
		live := &unstructured.Unstructured{}
		err = w.Client.Get(ctx, ref, &live.Object)
		if apierrors.IsNotFound(err) {
			live = nil
		} else if err != nil {
			return Result{Action: result.Action}, err // An earlier attempt may have tried to create it.
		}
		result, err = act(live)
		if raced := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || live != nil && apierrors.IsNotFound(err); !raced {
			break
		}
	}
	return result, err
}

func (w Writer) create(ctx context.Context, ref kube.Ref, wanted *unstructured.Unstructured, announce func() error) (Result, error) {
	if err := announce(); err != nil {
		return Result{}, err
	}
	var created metav1.PartialObjectMetadata
	err := w.Client.Create(ctx, ref, wanted.Object, &created)
	return resultOf(Created, &created), err
}

func (w Writer) update(ctx context.Context, ref kube.Ref, wanted, live *unstructured.Unstructured, mode string) (Result, error) {
	patch, changes := withLeaks(appliedTo(live)).mergePatch(wanted.Object, live.Object, fieldPath{})
	switch {
	case mode == "ensureexists":
		return w.updateMarks(ctx, ref, live)
	case !changes:
		return resultOf(Unchanged, live), nil
	case setting(live.GetLabels(), "debug") == "true":
		result, err := w.updateMarks(ctx, ref, live)
		result.Action = Paused
		return result, err
	case mode == "strategicmergepatch":
		// Custom resources have no strategic merge.
		if result, err := w.patch(ctx, ref, types.StrategicMergePatchType, patch, live); !apierrors.IsUnsupportedMediaType(err) {
			return result, err
		}
	}
	return w.patch(ctx, ref, types.MergePatchType, patch, live)
}

// updateMarks sets our label and annotations, and removes those that leak plaintext. It leaves the content as it is.
func (w Writer) updateMarks(ctx context.Context, ref kube.Ref, live *unstructured.Unstructured) (Result, error) {
	marks := map[string]any{}
	w.addMarks(marks, appliedTo(live))
	patch, changes := withLeaks(fieldSet{}).mergePatch(marks, live.Object, fieldPath{})
	if !changes {
		return resultOf(Unchanged, live), nil
	}
	return w.patch(ctx, ref, types.MergePatchType, patch, live)
}

func (w Writer) patch(ctx context.Context, ref kube.Ref, kind types.PatchType, patch map[string]any, live *unstructured.Unstructured) (Result, error) {
	// The patch may share its metadata with the wanted object, which a later attempt may have to create.
	metadata := section(patch, "metadata")
	metadata["resourceVersion"] = live.GetResourceVersion()
	defer delete(metadata, "resourceVersion")
	var patched metav1.PartialObjectMetadata
	if err := w.Client.Patch(ctx, ref, kind, patch, &patched); err != nil {
		return resultOf(Unchanged, live), err
	}
	if patched.ResourceVersion == live.GetResourceVersion() { // Only the server's defaults differed.
		return resultOf(Unchanged, live), nil
	}
	return resultOf(Updated, &patched), nil
}
