package generate

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

type clusterState map[kube.Ref]*unstructured.Unstructured

// fakeCluster is an API server with its history, and a store that streams every change at once.
type fakeCluster struct {
	mu sync.Mutex // guards the rest
	// revisions holds the state at each revision from 0 on.
	revisions []clusterState
	compacted int
	watches   []*fakeWatch
	// forbidden is a resource that the service may not write.
	forbidden string
	// writes has a line for each write of the service outside its own namespace, status aside.
	writes []string
	// changed is called after each write.
	changed func()
}

func convert(from, into any) error {
	text, err := json.Marshal(from)
	if err != nil || into == nil {
		return err
	}
	return json.Unmarshal(text, into)
}

func (c *fakeCluster) now() clusterState { return c.revisions[len(c.revisions)-1] }

func (c *fakeCluster) find(ref kube.Ref) *unstructured.Unstructured {
	c.mu.Lock()
	defer c.mu.Unlock()
	ref.Subresource = ""
	return c.now()[ref].DeepCopy()
}

// store replaces an object, or with nil deletes it, and sets the fields that an API server does.
func (c *fakeCluster) store(ref kube.Ref, object *unstructured.Unstructured, manager string) {
	defer c.changed()
	c.mu.Lock()
	defer c.mu.Unlock()
	subresource := ref.Subresource
	ref.Subresource = ""
	old, next, revision := c.now()[ref], maps.Clone(c.now()), len(c.revisions)
	delete(next, ref)
	if object != nil {
		stamp(object, old, revision, metav1.ManagedFieldsEntry{Manager: manager, Subresource: subresource, Time: new(metav1.Now())})
		object.SetName(ref.Name)
		object.SetNamespace(ref.Namespace)
		next[ref] = object.DeepCopy()
	}
	c.revisions = append(c.revisions, next)
	for _, w := range c.watches {
		w.send(clusterState{ref: object}, old, revision)
	}
}

func stamp(object, old *unstructured.Unstructured, revision int, writer metav1.ManagedFieldsEntry) {
	object.SetResourceVersion(strconv.Itoa(revision))
	if old == nil {
		old = &unstructured.Unstructured{}
		old.SetUID(types.UID(fmt.Sprint("uid-", revision)))
		old.SetCreationTimestamp(metav1.Now())
	}
	object.SetUID(old.GetUID())
	object.SetCreationTimestamp(old.GetCreationTimestamp())
	object.SetGeneration(old.GetGeneration())
	if fmt.Sprint(old.Object["spec"]) != fmt.Sprint(object.Object["spec"]) {
		object.SetGeneration(old.GetGeneration() + 1)
	}
	object.SetManagedFields(append(slices.DeleteFunc(old.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == writer.Manager && entry.Subresource == writer.Subresource
	}), writer))
}

// write is a request of the service.
func (c *fakeCluster) write(verb string, ref kube.Ref, object *unstructured.Unstructured, into any) error {
	c.mu.Lock()
	forbidden := ref.Resource.Resource == c.forbidden && ref.Namespace != ownNamespace
	if !forbidden && ref.Namespace != ownNamespace && ref.Subresource == "" {
		c.writes = append(c.writes, verb+" "+ref.Namespace+"/"+ref.Name)
	}
	c.mu.Unlock()
	if forbidden {
		return apierrors.NewForbidden(ref.Resource.GroupResource(), ref.Name, errors.New(`User "background" cannot `+verb))
	}
	c.store(ref, object, "plimsoll-background")
	if object == nil {
		return nil
	}
	return convert(object.Object, into)
}

func (c *fakeCluster) Get(_ context.Context, ref kube.Ref, into any) error {
	object := c.find(ref)
	if object == nil {
		return apierrors.NewNotFound(ref.Resource.GroupResource(), ref.Name)
	}
	return convert(object.Object, into)
}

func (c *fakeCluster) Create(_ context.Context, ref kube.Ref, content, into any) error {
	var object unstructured.Unstructured
	if err := convert(content, &object.Object); err != nil {
		return err
	}
	ref.Name = object.GetName()
	if c.find(ref) != nil {
		return apierrors.NewAlreadyExists(ref.Resource.GroupResource(), ref.Name)
	}
	return c.write("create", ref, &object, into)
}

func (c *fakeCluster) Update(_ context.Context, ref kube.Ref, content, into any) error {
	var object unstructured.Unstructured
	if err := errors.Join(convert(content, &object.Object), c.checkVersion(ref, object.GetResourceVersion())); err != nil {
		return err
	}
	return c.write("update", ref, &object, into)
}

func (c *fakeCluster) checkVersion(ref kube.Ref, version string) error {
	switch live := c.find(ref); {
	case live == nil:
		return apierrors.NewNotFound(ref.Resource.GroupResource(), ref.Name)
	case version != live.GetResourceVersion():
		return apierrors.NewConflict(ref.Resource.GroupResource(), ref.Name, errors.New("it has changed"))
	}
	return nil
}

func merged(object *unstructured.Unstructured, patch any) (*unstructured.Unstructured, error) {
	before, err := json.Marshal(object.Object)
	change, patchErr := json.Marshal(patch)
	after, mergeErr := jsonpatch.MergePatch(before, change)
	var next unstructured.Unstructured
	return &next, errors.Join(err, patchErr, mergeErr, json.Unmarshal(after, &next.Object))
}

func (c *fakeCluster) Patch(ctx context.Context, ref kube.Ref, _ types.PatchType, patch, into any) error {
	live := c.find(ref)
	if live == nil {
		return apierrors.NewNotFound(ref.Resource.GroupResource(), ref.Name)
	}
	next, err := merged(live, patch)
	if err != nil {
		return err
	}
	return c.Update(ctx, ref, next.Object, into)
}

func (c *fakeCluster) Delete(_ context.Context, ref kube.Ref, options metav1.DeleteOptions) error {
	if err := c.checkVersion(ref, *options.Preconditions.ResourceVersion); err != nil {
		return err
	}
	return c.write("delete", ref, nil, nil)
}

func (c *fakeCluster) List(_ context.Context, list kube.Ref, options metav1.ListOptions, each func([]byte) error) error {
	c.mu.Lock()
	state := c.now()
	revision, err := strconv.Atoi(options.ResourceVersion)
	if err == nil {
		state = c.revisions[revision]
	}
	isGone := err == nil && revision < c.compacted
	c.mu.Unlock()
	if isGone {
		return apierrors.NewResourceExpired("compacted")
	}
	for ref, object := range state {
		if !isSelected(ref, object, list, options.LabelSelector) || !fields.ParseSelectorOrDie(options.FieldSelector).Matches(fields.Set{"metadata.name": ref.Name}) {
			continue
		}
		text, err := json.Marshal(object.Object)
		if err := errors.Join(err, each(text)); err != nil {
			return err
		}
	}
	return nil
}

func isSelected(ref kube.Ref, object *unstructured.Unstructured, list kube.Ref, labelSelector string) bool {
	selector, err := labels.Parse(labelSelector)
	return err == nil && object != nil && ref.Resource == list.Resource && (list.Namespace == "" || ref.Namespace == list.Namespace) &&
		selector.Matches(labels.Set(object.GetLabels()))
}

func (c *fakeCluster) Scan(ctx context.Context, ref kube.Ref, options metav1.ListOptions, _ bool, each func([]byte) error) error {
	return c.List(ctx, ref, options, each)
}

// Raw is only asked for the revision.
func (c *fakeCluster) Raw(context.Context, string, string, []byte, int64) ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return fmt.Appendf(nil, `{"metadata": {"resourceVersion": "%d"}}`, len(c.revisions)-1), nil
}

type fakeWatch struct {
	storeclient.Subscription
	storeclient.Handler[*objectwatch.ObjectVersion]
	ended func() error
}

func (c *fakeCluster) subscribe(ctx context.Context, s storeclient.Subscription, h storeclient.Handler[*objectwatch.ObjectVersion]) catalog.View[*objectwatch.ObjectVersion] {
	c.mu.Lock()
	defer c.mu.Unlock()
	w := &fakeWatch{s, h, ctx.Err}
	c.watches = append(c.watches, w)
	h.Notify(storeclient.Update[*objectwatch.ObjectVersion]{Reset: true})
	w.send(c.now(), nil, len(c.revisions)-1)
	return w
}

// send streams some objects. old is the version that the one object of a change replaces.
func (w *fakeWatch) send(changes clusterState, old *unstructured.Unstructured, revision int) {
	if w.ended() != nil {
		return
	}
	list := kube.Ref{Resource: schema.GroupVersionResource{Group: w.Group, Version: w.Version, Resource: w.Resource}, Namespace: w.Namespace}
	update := storeclient.Update[*objectwatch.ObjectVersion]{Status: storeclient.Status{Revision: uint64(revision)}}
	for ref, object := range changes {
		key := storeclient.Key{Namespace: ref.Namespace, Name: ref.Name}
		if isSelected(ref, object, list, w.LabelSelector) {
			text, _ := json.Marshal(object.Object)
			update.Changed = append(update.Changed, storeclient.Item[*objectwatch.ObjectVersion]{Key: key, Value: w.Decode(storeclient.Object{JSON: text})})
		} else if isSelected(ref, old, list, w.LabelSelector) {
			update.Deleted = append(update.Deleted, key)
		}
	}
	w.Notify(update)
}

func (w *fakeWatch) List() ([]storeclient.Item[*objectwatch.ObjectVersion], storeclient.Status) {
	return nil, w.Status()
}

func (w *fakeWatch) Status() storeclient.Status {
	return storeclient.Status{State: storeclient.Ready, Synced: true, Confirmed: time.Now()}
}

func (c *fakeCluster) forbid(resource string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.forbidden = resource
}
