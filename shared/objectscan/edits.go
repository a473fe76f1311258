package objectscan

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/listdiff"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// maxTracedAttachments bounds the work of finding where edits of exceptions matter. More count for every object.
const maxTracedAttachments = 256

// Edits is what differs between two Evaluators.
type Edits struct {
	apis        *discovery.Index
	attachments []*engine.Policy
}

// EditsSince compares an Evaluator with an earlier one.
func (e *Evaluator) EditsSince(before *Evaluator) Edits {
	removed, added := listdiff.Diff(before.attachments, e.attachments)
	return Edits{e.config.APIs, append(removed, added...)}
}

// Reach is the objects of one resource whose results can have changed.
type Reach struct {
	All bool
	// Namespaces means nothing if All is set.
	Namespaces sets.Set[string]
}

// IsEmpty reports whether the results of no object can have changed.
func (r *Reach) IsEmpty() bool { return !r.All && len(r.Namespaces) == 0 }

// add takes no namespace for all.
func (r *Reach) add(namespaces ...string) {
	r.All = r.All || len(namespaces) == 0 || slices.Contains(namespaces, "")
	r.Namespaces.Insert(namespaces...)
}

// Reach takes one resource as each of the Evaluators has it.
func (e Edits) Reach(before, after *Resource) Reach {
	reach := Reach{Namespaces: sets.New[string]()}
	reach.All = len(e.attachments) > maxTracedAttachments || !slices.Equal(before.OtherVersions, after.OtherVersions)
	for _, lists := range [][2][]*policy.Info{{before.Policies, after.Policies}, {before.Unscanned, after.Unscanned}} {
		removed, added := listdiff.Diff(lists[0], lists[1])
		for _, info := range append(removed, added...) {
			reach.add(e.namespacesOf(info, after)...)
		}
	}
	for i := 0; i < len(e.attachments) && !reach.All; i++ {
		e.addAttachment(&reach, e.attachments[i], after)
	}
	reach.All = reach.All || !after.Namespaced && len(reach.Namespaces) > 0
	return reach
}

func (e Edits) addAttachment(reach *Reach, attachment *engine.Policy, resource *Resource) {
	if attachment.Info().Namespace == "" {
		// Any cluster-wide policy may read a GlobalContextEntry.
		reach.All = true
		return
	}
	for _, info := range resource.Policies {
		switch only := attachment.AttachesIn(); {
		case !attachment.AttachesTo(info):
		case info.Namespace == "" && len(only) > 0:
			reach.add(only...)
		case len(only) == 0 || slices.Contains(only, info.Namespace):
			reach.add(e.namespacesOf(info, resource)...)
		}
	}
}

// namespacesOf returns the only namespaces in which a policy has results for a resource, or nil if that may be any.
func (e Edits) namespacesOf(info *policy.Info, resource *Resource) (namespaces []string) {
	if info.Namespace != "" {
		return []string{info.Namespace}
	}
	isResource := func(r *storeclient.APIResource) bool {
		return r.Group == resource.Group && r.Plural == resource.Resource
	}
	for _, rule := range info.Rules {
		if ReportsOnTargets(info, &rule) {
			return nil
		}
		for _, target := range rule.Targets {
			if !slices.ContainsFunc(e.apis.Matching(&target), isResource) {
				continue
			}
			if len(target.Namespaces) == 0 {
				return nil
			}
			namespaces = append(namespaces, target.Namespaces...)
		}
	}
	return namespaces
}
