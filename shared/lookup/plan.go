package lookup

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/sensitive"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

const (
	// If the same read is made in more than maxNamespaces namespaces, one cluster-wide watch replaces theirs.
	maxNamespaces    = 8
	maxSubscriptions = 128
)

// scope is what reads must have in common to share a subscription. A wide read never absorbs a
// narrow one, so that going over budget costs only the policies that asked for that much.
type scope struct {
	resource            schema.GroupVersionResource
	namespace, selector string
	named, whole        bool
}

// demand is the reads that one subscription answers.
type demand struct {
	scope
	names  []string   // sorted
	fields [][]string // sorted, none under another
	// byName is set if none of the reads is a list, although the names are not known.
	byName bool
	// reason is the first policy that asked, and clusterWide is set if a cluster-wide policy did.
	reason      string
	clusterWide bool
	// readers is every policy that asked.
	readers []string
}

// plan merges the policies' reads into demands. Those of cluster-wide policies come first.
func plan(policies []*policy.Info) []*demand {
	demands := map[scope]*demand{}
	for _, info := range policies {
		for _, read := range info.Reads {
			read = normalize(read)
			if !cacheable(read) {
				continue
			}
			d := demandFor(read, reasonOf(info))
			d.clusterWide = info.Namespace == ""
			add(demands, d)
		}
	}
	widen(demands)
	for _, d := range demands {
		slices.Sort(d.names)
		d.names, d.fields = slices.Compact(d.names), outermost(d.fields)
	}
	return slices.SortedFunc(maps.Values(demands), func(a, b *demand) int {
		switch {
		case a.clusterWide == b.clusterWide:
			return cmp.Compare(a.key(), b.key())
		case a.clusterWide:
			return -1
		}
		return 1
	})
}

func demandFor(read policy.Query, reason string) *demand {
	d := &demand{scope: scopeOf(read), fields: read.Fields, byName: read.ByName, reason: reason, readers: []string{reason}}
	if d.named {
		d.names = []string{read.Name}
	}
	return d
}

func scopeOf(read policy.Query) scope {
	return scope{read.Resource, read.Namespace, read.LabelSelector, read.Name != "", len(read.Fields) == 0}
}

func reasonOf(info *policy.Info) string { return strings.TrimSpace(info.Kind.Kind + " " + info.Key()) }

func add(demands map[scope]*demand, d *demand) {
	merged := demands[d.scope]
	if merged == nil {
		merged = &demand{scope: d.scope, reason: d.reason, byName: true}
		demands[d.scope] = merged
	}
	merged.names = append(merged.names, d.names...)
	merged.readers = append(merged.readers, d.readers...)
	merged.fields = append(merged.fields, d.fields...)
	merged.byName = merged.byName && d.byName
	merged.reason, merged.clusterWide = min(merged.reason, d.reason), merged.clusterWide || d.clusterWide
}

// widen replaces many demands that differ only in namespace with one for all namespaces.
func widen(demands map[scope]*demand) {
	alike := map[scope][]*demand{}
	for wide, d := range demands {
		if d.namespace != "" {
			wide.namespace = ""
			alike[wide] = append(alike[wide], d)
		}
	}
	for wide, group := range alike {
		if len(group) <= maxNamespaces {
			continue
		}
		for _, d := range group {
			delete(demands, d.scope)
			d.scope = wide
			add(demands, d)
		}
	}
}

func outermost(paths [][]string) (kept [][]string) {
	slices.SortFunc(paths, slices.Compare)
	for _, path := range paths {
		if len(kept) == 0 || !jsonvalue.HasPrefix(path, kept[len(kept)-1]) {
			kept = append(kept, path)
		}
	}
	return kept
}

// normalize removes what makes no difference to a query's answer.
func normalize(query policy.Query) policy.Query {
	if query.Name != "" {
		query.LabelSelector = ""
	}
	if slices.ContainsFunc(query.Fields, func(path []string) bool { return len(path) == 0 }) {
		query.Fields = nil
	}
	return query
}

// cacheable reports whether the store streams what a query asks for.
func cacheable(query policy.Query) bool {
	// A URL can spell bytes that neither the protocol nor a metric's label can carry.
	for _, name := range [...]string{query.Resource.Group, query.Resource.Version, query.Resource.Resource, query.Namespace, query.Name, query.LabelSelector} {
		if !utf8.ValidString(name) {
			return false
		}
	}
	return !query.Live && !sensitive.Is(query.Resource.GroupResource()) && !slices.ContainsFunc(query.Fields, isBookkeeping)
}

// key is the same for demands that the same subscription answers.
func (d *demand) key() string {
	return fmt.Sprintf("%q %q %q %q %q %t", d.resource, d.namespace, d.selector, d.names, d.fields, d.byName)
}

func (d *demand) covers(query policy.Query) bool {
	if d.named {
		if _, listed := slices.BinarySearch(d.names, query.Name); !listed {
			return false
		}
	}
	return policy.Query{Resource: d.resource, Namespace: d.namespace, LabelSelector: d.selector, Fields: d.fields, ByName: d.byName}.Covers(query)
}

func (d *demand) subscription() storeclient.Subscription {
	return storeclient.Subscription{
		Group: d.resource.Group, Version: d.resource.Version, Resource: d.resource.Resource,
		Namespace: d.namespace, Names: d.names, LabelSelector: d.selector, Fields: d.fields, Reason: d.reason,
	}
}
