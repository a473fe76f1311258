package eval

import (
	"cmp"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// NamespaceObjects is the entry of Info.Reads for a policy that calls Run.Namespace.
func NamespaceObjects() policy.Query {
	return policy.Query{Resource: schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}}
}

// NamespaceLabels is the entry of Info.Reads for a policy that calls Run.NamespaceLabels.
func NamespaceLabels() policy.Query {
	query := NamespaceObjects()
	query.Fields = [][]string{{"metadata", "labels"}}
	return query
}

type namespaceLabels struct {
	labels jsonvalue.Labels
	live   bool
	err    error
}

// NamespaceLabels returns the labels that a namespaceSelector is compared with: those of the
// object's Namespace, a Namespace's own, and none for other cluster-scoped objects.
func (r *Run) NamespaceLabels() (jsonvalue.Labels, error) {
	if r.Request.IsNamespace() {
		return jsonvalue.LabelsOf(r.Request.Subject()), nil
	}
	if live := r.Policy.ReadsLive(); r.namespace == nil || live && !r.namespace.live {
		object, err := r.readNamespace(NamespaceLabels())
		// One policy's spent budget or time is no reason to fail the next.
		if spent := r.Budget.Err(); spent != nil || err != nil && r.Context.Err() != nil {
			return nil, cmp.Or(spent, err)
		}
		r.namespace = &namespaceLabels{labels: jsonvalue.LabelsOf(object), live: live, err: err}
	}
	return r.namespace.labels, r.namespace.err
}

// Namespace returns the Namespace that the object is in, or nil if it is cluster-scoped.
func (r *Run) Namespace() (map[string]any, error) { return r.readNamespace(NamespaceObjects()) }

// readNamespace is not confined: a namespaced policy only ever sees its own namespace's requests.
func (r *Run) readNamespace(query policy.Query) (map[string]any, error) {
	if !r.Request.IsNamespaced() {
		return nil, nil
	}
	if r.Env.Namespace != nil {
		return r.Env.Namespace(r.Request.Namespace), nil
	}
	query.Name = r.Request.Namespace
	if err := checkQuery(query); err != nil {
		return nil, err
	}
	object, err := r.read(r.askingNow(), query)
	if err != nil {
		return nil, fmt.Errorf("reading Namespace %q: %w", query.Name, err)
	}
	return object, nil
}
