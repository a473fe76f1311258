// Package forwardedtest has an API server in memory, with one object and any Secrets, for tests of forwarding.
package forwardedtest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Cluster is safe for concurrent use. Its zero value has no object, at revision 1.
type Cluster struct {
	mu sync.Mutex // guards the rest
	// versions holds the object from revision 2 on. Nil is none.
	versions  []map[string]any
	compacted int
	forbidden bool
	secrets   map[string]map[string][]byte
	writes    int
}

// Object returns the ConfigMap shop/a.
func Object(uid string, data map[string]any) map[string]any {
	return map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"namespace": "shop", "name": "a", "uid": uid}, "data": data}
}

// Review returns a request about that ConfigMap. Its operation follows from which objects it has.
func Review(uid, user string, old, object map[string]any) *policy.Request {
	request := &policy.Request{
		UID: uid, User: policy.User{Username: user}, Operation: policy.Update, Namespace: "shop", Name: "a", Object: object, OldObject: old,
		Kind: schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}, Resource: schema.GroupVersionResource{Version: "v1", Resource: "configmaps"},
	}
	if old == nil {
		request.Operation = policy.Create
	} else if object == nil {
		request.Operation = policy.Delete
	}
	return request
}

// Store replaces the object, or with nil deletes it, and returns it with its resourceVersion.
func (c *Cluster) Store(object map[string]any) map[string]any {
	c.mu.Lock()
	defer c.mu.Unlock()
	object = maps.Clone(object)
	if metadata, ok := object["metadata"].(map[string]any); ok {
		metadata = maps.Clone(metadata)
		metadata["resourceVersion"], object["metadata"] = strconv.Itoa(len(c.versions)+2), metadata
	}
	c.versions = append(c.versions, object)
	return object
}

// Compact drops all revisions but the latest.
func (c *Cluster) Compact() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.compacted = len(c.versions) + 1
}

// Forbid says whether reading the object is refused.
func (c *Cluster) Forbid(forbidden bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.forbidden = forbidden
}

// Stored returns how many values the Secrets hold, and how often they have been written.
func (c *Cluster) Stored() (values, writes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, data := range c.secrets {
		values += len(data)
	}
	return values, c.writes
}

func (c *Cluster) at(revision int) map[string]any {
	if revision < 2 {
		return nil
	}
	return c.versions[revision-2]
}

func convert(from, into any) error {
	text, err := json.Marshal(from)
	return errors.Join(err, json.Unmarshal(text, into))
}

// Get reads the object or a Secret.
func (c *Cluster) Get(_ context.Context, ref kube.Ref, into any) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch object := c.at(len(c.versions) + 1); {
	case ref.Resource.Resource == "secrets":
		return convert(map[string]any{"data": c.secrets[ref.Name]}, into)
	case c.forbidden:
		return apierrors.NewForbidden(ref.Resource.GroupResource(), ref.Name, errors.New("no"))
	case object == nil:
		return apierrors.NewNotFound(ref.Resource.GroupResource(), ref.Name)
	default:
		return convert(object, into)
	}
}

// List reads the object at a revision.
func (c *Cluster) List(_ context.Context, ref kube.Ref, options metav1.ListOptions, each func([]byte) error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	revision, err := strconv.Atoi(options.ResourceVersion)
	switch {
	case err != nil:
		return err
	case c.forbidden:
		return apierrors.NewForbidden(ref.Resource.GroupResource(), "", errors.New("no"))
	case revision < c.compacted:
		return apierrors.NewResourceExpired("compacted")
	case c.at(revision) == nil:
		return nil
	}
	text, err := json.Marshal(c.at(revision))
	return errors.Join(err, each(text))
}

// Raw answers with an empty list.
func (c *Cluster) Raw(context.Context, string, string, []byte, int64) ([]byte, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return fmt.Appendf(nil, `{"metadata": {"resourceVersion": "%d"}}`, len(c.versions)+1), nil
}

// Create is refused, as under the chart's roles.
func (*Cluster) Create(_ context.Context, ref kube.Ref, _, _ any) error {
	return apierrors.NewForbidden(ref.Resource.GroupResource(), ref.Name, errors.New("no"))
}

// Patch merges into the data of a Secret.
func (c *Cluster) Patch(_ context.Context, ref kube.Ref, _ types.PatchType, patch, _ any) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	var content struct{ Data map[string][]byte }
	if err := convert(patch, &content); err != nil {
		return err
	}
	if c.secrets == nil {
		c.secrets = map[string]map[string][]byte{}
	}
	data := map[string][]byte{}
	maps.Copy(data, c.secrets[ref.Name])
	maps.Copy(data, content.Data)
	maps.DeleteFunc(data, func(_ string, value []byte) bool { return value == nil })
	c.secrets[ref.Name] = data
	c.writes++
	return nil
}
