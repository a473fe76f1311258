package policy

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/discovery/builtin"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// Query names cluster data. When it is asked, a Name makes it a get and none a list.
type Query struct {
	Resource schema.GroupVersionResource
	// Namespace is empty for all namespaces, and for cluster-scoped resources.
	Namespace     string
	Name          string
	LabelSelector string
	// Fields are the paths in each object that the policy reads, with lists transparent:
	// {"spec", "rules", "host"} is the host of every rule. None means the whole object.
	// An answer may hold more.
	Fields [][]string
	// ByName, in Info.Reads, says that the policy gets single objects by names that it works out, and lists none.
	ByName bool
	// Live forbids an answer from a cache.
	Live bool
	// AsOf, if set, asks for an answer that reflects every write that finished before that moment.
	AsOf time.Time
}

// For sets AsOf if the policy reads the same resource that it admits. Such a policy, for example one that keeps
// a value unique, must see the object that it admitted a moment ago.
func (q Query) For(request *Request, info *Info) Query {
	if request.Arrived.IsZero() {
		return q
	}
	resource := q.Resource.GroupResource()
	if resource == request.Resource.GroupResource() || q.Name == "" && info.admits(resource) {
		q.AsOf = request.Arrived
	}
	return q
}

// admits reports whether one of the policy's rules names a resource without a wildcard.
func (i *Info) admits(resource schema.GroupResource) bool {
	names := func(target Target) bool {
		if target.Group != "*" && target.Group != resource.Group {
			return false
		}
		return target.Resource == resource.Resource || target.Kind != "" && builtin.Plural(target.Kind) == resource.Resource
	}
	return slices.ContainsFunc(i.Rules, func(rule Rule) bool {
		return !rule.Autogen && (rule.Type == Validate || rule.Type == Mutate) && slices.ContainsFunc(rule.Targets, names)
	})
}

// Covers reports whether the data that q names is enough to answer other.
func (q Query) Covers(other Query) bool {
	if q.Resource != other.Resource ||
		q.Namespace != "" && q.Namespace != other.Namespace ||
		q.Name != "" && q.Name != other.Name ||
		q.ByName && !other.ByName && other.Name == "" {
		return false
	}
	if q.LabelSelector != other.LabelSelector && (q.LabelSelector != "" || !q.holds([]string{"metadata", "labels"})) {
		return false
	}
	if len(other.Fields) == 0 {
		return len(q.Fields) == 0
	}
	return !slices.ContainsFunc(other.Fields, func(path []string) bool { return !q.holds(path) })
}

func (q Query) holds(path []string) bool {
	return len(q.Fields) == 0 || slices.ContainsFunc(q.Fields, func(kept []string) bool { return jsonvalue.HasPrefix(path, kept) })
}
