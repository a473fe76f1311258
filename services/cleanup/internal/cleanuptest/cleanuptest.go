// Package cleanuptest is an API server in memory, for tests on a fake clock. It is safe for concurrent use.
package cleanuptest

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	jsonpatch "github.com/evanphx/json-patch/v5"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/discovery/builtin"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// Cluster holds objects by resource/namespace/name.
type Cluster struct {
	t *testing.T

	mu       sync.Mutex // guards the fields below
	objects  map[string]*unstructured.Unstructured
	revision int
	before   func(request string) error
	events   []string
}

// New returns an empty cluster.
func New(t *testing.T) *Cluster {
	t.Helper()
	return &Cluster{t: t, objects: map[string]*unstructured.Unstructured{}, before: func(string) error { return nil }}
}

// Discovery serves Pods.
func Discovery() *discovery.Index {
	return discovery.NewIndex(storeclient.Discovery{Resources: []storeclient.APIResource{{Version: "v1", Kind: "Pod", Plural: "pods", Namespaced: true, Verbs: []string{"list", "watch", "delete"}}}})
}

// Before has a hook see each request, such as "delete pods/shop/web", and fail it if it likes.
func (c *Cluster) Before(hook func(request string) error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.before = hook
}

func (c *Cluster) receive(verb string, ref kube.Ref) (key string, err error) {
	c.mu.Lock()
	hook := c.before
	c.mu.Unlock()
	key = path.Join(ref.Resource.Resource, ref.Namespace, ref.Name)
	return key, hook(verb + " " + key)
}

func (c *Cluster) check(err error) {
	if err != nil {
		c.t.Error(err)
	}
}

// Create stores a new object, in place of any namesake, and returns its JSON.
func (c *Cluster) Create(text string) []byte {
	object := &unstructured.Unstructured{}
	c.check(yaml.Unmarshal([]byte(text), &object.Object))
	c.mu.Lock()
	defer c.mu.Unlock()
	object.SetUID(types.UID(fmt.Sprint("uid-", c.revision)))
	object.SetCreationTimestamp(metav1.Now())
	return c.store(path.Join(builtin.Plural(object.GetKind()), object.GetNamespace(), object.GetName()), object)
}

// Pod creates a Pod in the namespace shop, with further fields of its metadata.
func (c *Cluster) Pod(name, metadata string) []byte {
	return c.Create("{apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: " + name + ", " + metadata + "}}")
}

func (c *Cluster) store(key string, object *unstructured.Unstructured) []byte {
	c.revision++
	object.SetResourceVersion(fmt.Sprint(c.revision))
	c.objects[key] = object
	data, err := object.MarshalJSON()
	c.check(err)
	return data
}

// Edit applies a merge patch, and returns the object's JSON.
func (c *Cluster) Edit(key, patch string) []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	changes, err := yaml.YAMLToJSON([]byte(patch))
	c.check(err)
	old, err := c.objects[key].MarshalJSON()
	c.check(err)
	merged, err := jsonpatch.MergePatch(old, changes)
	c.check(err)
	object := &unstructured.Unstructured{}
	c.check(object.UnmarshalJSON(merged))
	return c.store(key, object)
}

func (c *Cluster) under(prefix string) (found []*unstructured.Unstructured) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range slices.Sorted(maps.Keys(c.objects)) {
		if strings.HasPrefix(key+"/", prefix+"/") {
			found = append(found, c.objects[key])
		}
	}
	return found
}

// Pods returns the names of those that are left.
func (c *Cluster) Pods() (names []string) {
	for _, pod := range c.under("pods") {
		names = append(names, pod.GetName())
	}
	return names
}

// Scan lists from one snapshot.
func (c *Cluster) Scan(_ context.Context, ref kube.Ref, options metav1.ListOptions, _ bool, each func([]byte) error) error {
	key, err := c.receive("list", ref)
	if err != nil {
		return err
	}
	selector, err := labels.Parse(options.LabelSelector)
	c.check(err)
	for _, object := range c.under(key) {
		if !selector.Matches(labels.Set(object.GetLabels())) {
			continue
		}
		item, err := object.MarshalJSON()
		c.check(err)
		if err := each(item); err != nil {
			return err
		}
	}
	return nil
}

// Get reads one object.
func (c *Cluster) Get(_ context.Context, ref kube.Ref, into any) error {
	key, err := c.receive("get", ref)
	if err != nil {
		return err
	}
	found := c.under(key)
	if len(found) == 0 {
		return apierrors.NewNotFound(ref.Resource.GroupResource(), ref.Name)
	}
	data, err := found[0].MarshalJSON()
	c.check(err)
	return json.Unmarshal(data, into)
}

// Patch takes a merge patch.
func (c *Cluster) Patch(_ context.Context, ref kube.Ref, _ types.PatchType, patch, _ any) error {
	key, err := c.receive("patch", ref)
	if err == nil {
		data, err := json.Marshal(patch)
		c.check(err)
		c.Edit(key, string(data))
	}
	return err
}

// Delete demands both preconditions.
func (c *Cluster) Delete(_ context.Context, ref kube.Ref, options metav1.DeleteOptions) error {
	key, err := c.receive("delete", ref)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch object := c.objects[key]; {
	case err != nil:
		return err
	case object == nil:
		return apierrors.NewNotFound(ref.Resource.GroupResource(), ref.Name)
	case object.GetUID() != *options.Preconditions.UID || object.GetResourceVersion() != *options.Preconditions.ResourceVersion:
		return apierrors.NewConflict(ref.Resource.GroupResource(), ref.Name, nil)
	}
	delete(c.objects, key)
	return nil
}

// May allows what the hook does not fail as "may resource".
func (c *Cluster) May(_ context.Context, _ *authorizationv1.SubjectAccessReviewSpec, _ string, ref kube.Ref) (bool, error) {
	_, err := c.receive("may", ref)
	return err == nil, nil
}

// Rules has none to show, like an authorizer that is a webhook.
func (*Cluster) Rules(context.Context) (authorizationv1.SubjectRulesReviewStatus, error) {
	return authorizationv1.SubjectRulesReviewStatus{Incomplete: true}, nil
}

// Record keeps an Event.
func (c *Cluster) Record(event kube.Event) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.events = append(c.events, event.Reason+": "+event.Message)
}

// Events returns a line for each so far.
func (c *Cluster) Events() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.Join(c.events, "\n")
}
