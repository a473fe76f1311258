package exempt

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

const (
	// scheduledMinute ends the name of a CronJob's Job. It counts minutes since 1970, and starts in 2017 so that a date,
	// as in migrate-20300131, is not taken for one.
	scheduledMinute = `-(2[5-9]|[3-9][0-9])[0-9]{6}`
	// randomSuffix is what the API server adds to the first maxGeneratedPrefix bytes of generateName.
	randomSuffix       = `[bcdfghjklmnpqrstvwxz2456789]{5}`
	maxGeneratedPrefix = 58
	// maxHashedName is the longest name that a Deployment does not cut to name its ReplicaSets.
	maxHashedName = 242
)

var (
	scheduledJob = regexp.MustCompile(`^(.+)` + scheduledMinute + `$`)
	plainKind    = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*$`)
)

func podKind() schema.GroupKind        { return schema.GroupKind{Kind: "Pod"} }
func jobKind() schema.GroupKind        { return schema.GroupKind{Group: "batch", Kind: "Job"} }
func cronJobKind() schema.GroupKind    { return schema.GroupKind{Group: "batch", Kind: "CronJob"} }
func replicaSetKind() schema.GroupKind { return schema.GroupKind{Group: "apps", Kind: "ReplicaSet"} }

// hashLabels has the controllers that name a ReplicaSet after themselves and a hash, with the label that holds the hash.
func hashLabels() map[schema.GroupKind]string {
	return map[schema.GroupKind]string{
		{Group: "apps", Kind: "Deployment"}:     "pod-template-hash",
		{Group: "argoproj.io", Kind: "Rollout"}: "rollouts-pod-template-hash",
	}
}

// workload is the requests that an exception is for.
type workload struct {
	// title is for people, and stem starts the exception's name.
	title, stem string
	// namespace is empty for a cluster-scoped object.
	namespace  string
	operations []policy.Operation
	// members are alternatives, from the top-level owner down.
	members []member
	// requested is the kind that the request was for.
	requested schema.GroupKind
	// resource and subresource are set for a subresource. The only member's kind is then its parent's, or *.
	resource, subresource string
	// username, if set, is the only user who is let through.
	username string
}

// member is the workload's objects of one kind. One of name, generateName and owner is set.
type member struct {
	kind               schema.GroupKind
	name, generateName string
	owner              *owner
	// prefix starts the name of each. It is empty if that is not known.
	prefix string
}

// owner describes an owner reference.
type owner struct {
	kind schema.GroupKind
	// name is the whole name, unless hashLabel is set. Then a hyphen and the value of that label follow it.
	name, hashLabel string
	// pattern, in place of name, is an unanchored regular expression without quotes or backslashes.
	pattern string
}

func workloadOf(request *policy.Request) (*workload, error) {
	object := request.Subject()
	self := member{kind: request.Kind.GroupKind(), name: cmp.Or(jsonvalue.String(object, "metadata", "name"), request.Name)}
	w := &workload{requested: self.kind, operations: []policy.Operation{policy.Create, policy.Update}}
	if !request.IsNamespace() {
		w.namespace = cmp.Or(request.Namespace, jsonvalue.String(object, "metadata", "namespace"))
	}
	switch {
	case request.Payload != nil || !plainKind.MatchString(self.kind.Kind):
		return nil, errors.New("an exception can be written only for a Kubernetes object")
	case w.namespace != "" && len(validation.IsDNS1123Label(w.namespace)) > 0:
		return nil, fmt.Errorf("%.64q is not the name of a namespace", w.namespace)
	case request.Subresource != "":
		w.resource, w.subresource = request.Resource.Resource, request.Subresource
		self = member{kind: schema.GroupKind{Group: request.Resource.Group, Kind: cmp.Or(request.ParentKind, "*")}, name: request.Name}
		w.requested = self.kind
		fallthrough
	case request.Operation == policy.Delete:
		w.operations, w.username, w.members = []policy.Operation{request.Operation}, request.User.Username, []member{self}
	default:
		// The next attempt gets another name.
		if prefix := jsonvalue.String(object, "metadata", "generateName"); prefix != "" && request.Operation == policy.Create {
			self.generateName = prefix
		}
		w.members = chainOf(self, object)
	}
	top := w.members[0]
	if top.owner != nil {
		top = member{kind: top.owner.kind, name: top.owner.name}
	}
	w.stem = cmp.Or(top.name, top.generateName)
	w.title = cmp.Or(w.resource, top.kind.Kind) + " " + strings.TrimPrefix(w.namespace+"/"+w.stem, "/")
	if w.subresource != "" {
		w.title = path.Join(w.title, w.subresource)
	}
	switch {
	case w.stem == "":
		return nil, fmt.Errorf("the %s has no name to tell it from others", top.kind.Kind)
	case w.namespace == "" && (top.kind == podKind() || hasPods(top.kind)):
		return nil, fmt.Errorf("%s has no namespace, so its exception would apply in all of them", w.title)
	case hashLabels()[top.kind] != "" && len(w.members) > 1 && len(w.stem) > maxHashedName:
		return nil, fmt.Errorf("the name of the %s is longer than %d characters, so its Pods cannot be told from others", top.kind.Kind, maxHashedName)
	}
	return w, nil
}

func hasPods(kind schema.GroupKind) bool {
	return slices.Contains([]string{
		"Deployment.apps", "ReplicaSet.apps", "StatefulSet.apps", "DaemonSet.apps", "CronJob.batch", "Job.batch", "ReplicationController",
	}, kind.String())
}

// chainOf returns the members of an object's workload.
func chainOf(self member, object map[string]any) []member {
	parent, isOwned := parentOf(self.kind, object)
	if !isOwned {
		if self.generateName != "" {
			self.name = ""
		}
		return downFrom(self)
	}
	top, isDirect := parent, true
	if self.kind == podKind() {
		top = grandparentOf(parent, jsonvalue.LabelsOf(object))
		isDirect = top == parent
	}
	members := downFrom(top)
	if !plainKind.MatchString(top.kind.Kind) || !plainText.MatchString(top.kind.Group) {
		members = members[1:] // No such kind can exist.
	}
	isSelf := func(m member) bool { return m.kind == self.kind && m.owner != nil }
	if isDirect && !slices.ContainsFunc(members, isSelf) {
		// An unknown controller makes its Pods through this ReplicaSet or Job, and may make none itself.
		members = slices.DeleteFunc(members, func(m member) bool { return m.owner != nil })
		members = append(members, member{kind: self.kind, owner: &owner{kind: top.kind, name: top.name}})
	}
	// An object that was adopted, or made by hand from a CronJob, can have any name.
	for i, m := range members {
		if isSelf(m) && !strings.HasPrefix(cmp.Or(self.name, self.generateName), m.prefix) {
			members[i].prefix = ""
		}
	}
	if self.kind != podKind() && !isNamedAfter(top, self, jsonvalue.LabelsOf(object)) {
		if self.generateName != "" {
			self.name = ""
		}
		members = append(members, downFrom(self)[1:]...)
	}
	return members
}

// parentOf returns the owner of a kind whose objects come and go. A Deployment is a workload even if an operator owns it.
func parentOf(kind schema.GroupKind, object map[string]any) (parent member, found bool) {
	references := jsonvalue.List(object, "metadata", "ownerReferences")
	comeAndGo := []schema.GroupKind{podKind(), replicaSetKind(), jobKind(), {Group: "apps", Kind: "ControllerRevision"}}
	if len(references) == 0 || !slices.Contains(comeAndGo, kind) {
		return parent, false
	}
	reference := references[max(0, slices.IndexFunc(references, func(r any) bool { return jsonvalue.Get(r, "controller") == true }))]
	parent.kind = schema.FromAPIVersionAndKind(jsonvalue.String(reference, "apiVersion"), jsonvalue.String(reference, "kind")).GroupKind()
	parent.name = jsonvalue.String(reference, "name")
	// A Node owns all its static Pods, and other core kinds are owners only for garbage collection.
	return parent, parent.name != "" && (parent.kind.Group != "" || hasPods(parent.kind))
}

// grandparentOf returns the controller that a Pod's owner is named after, or else that owner.
func grandparentOf(parent member, labels jsonvalue.Labels) member {
	switch parent.kind {
	case replicaSetKind():
		for kind, label := range hashLabels() {
			if name, found := strings.CutSuffix(parent.name, "-"+labels.Get(label)); found && labels.Has(label) {
				return member{kind: kind, name: name}
			}
		}
	case jobKind():
		if parts := scheduledJob.FindStringSubmatch(parent.name); parts != nil && isSubdomain(parts[1]) {
			return member{kind: cronJobKind(), name: parts[1]}
		}
	}
	return parent
}

func isNamedAfter(top, child member, labels jsonvalue.Labels) bool {
	return grandparentOf(member{kind: child.kind, name: child.name}, labels) == top
}

// downFrom returns top and what it makes.
func downFrom(top member) []member {
	self, prefix := &owner{kind: top.kind, name: top.name}, top.name+"-"
	if top.name == "" {
		top.prefix, prefix = top.generateName, top.generateName
	}
	if top.kind == podKind() {
		return []member{top}
	}
	// pattern stays empty for a name that no controller can have.
	var pattern string
	if isSubdomain(prefix + "x") {
		pattern = strings.ReplaceAll(top.name, ".", "[.]")
		if top.name == "" {
			pattern = strings.ReplaceAll(prefix[:min(len(prefix), maxGeneratedPrefix)], ".", "[.]") + randomSuffix
			self.pattern = pattern
		}
	} else if top.name == "" {
		return []member{top}
	}
	pods := member{kind: podKind(), owner: self, prefix: prefix}
	switch label := hashLabels()[top.kind]; {
	case label != "":
		pods.owner = &owner{kind: replicaSetKind(), name: top.name, hashLabel: label}
		if top.name == "" {
			pods.owner = &owner{kind: replicaSetKind(), pattern: pattern + "-[a-z0-9]+"}
		}
		return []member{top, {kind: replicaSetKind(), owner: self, prefix: prefix}, pods}
	case top.kind == cronJobKind() && pattern != "":
		pods.owner = &owner{kind: jobKind(), pattern: pattern + scheduledMinute}
		return []member{top, {kind: jobKind(), owner: self, prefix: prefix}, pods}
	case hasPods(top.kind):
	case strings.Contains(top.kind.Group, ".") && !strings.HasSuffix(top.kind.Group, ".k8s.io"):
		pods.prefix = "" // A custom controller names its Pods as it likes.
	default:
		return []member{top}
	}
	return []member{top, pods}
}

func isSubdomain(name string) bool { return len(validation.IsDNS1123Subdomain(name)) == 0 }

// judgedBy returns the members that one of the rules can apply to.
func (w *workload) judgedBy(rules []*policy.Rule) []member {
	return slices.DeleteFunc(slices.Clone(w.members), func(m member) bool {
		return m.kind != w.requested && !slices.ContainsFunc(rules, m.isTargetOf)
	})
}

func (m member) isTargetOf(rule *policy.Rule) bool {
	resource, _ := meta.UnsafeGuessKindToResource(m.kind.WithVersion(""))
	return slices.ContainsFunc(rule.Targets, func(target policy.Target) bool {
		return wildcard.Match(target.Group, m.kind.Group) && (wildcard.Match(target.Kind, m.kind.Kind) || wildcard.Match(target.Resource, resource.Resource))
	})
}
