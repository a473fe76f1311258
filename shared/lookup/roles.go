package lookup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "sigs.k8s.io/json"

	"github.com/plimsoll-io/plimsoll/shared/lookup/internal/mirror"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
	"github.com/plimsoll-io/plimsoll/shared/tracing"
)

// The first byte of a subject or a role says what kind it is.
const (
	userMark        = "u"
	groupMark       = "g"
	roleMark        = "r"
	clusterRoleMark = "c"
	// localMark is for a ClusterRole that a RoleBinding grants. Like a Role, it is written namespace:name.
	localMark = "l"

	// grantBytes is a grant and its place in the index.
	grantBytes = 40
)

// grant says that a subject has a role.
type grant struct{ subject, role string }

func bindingQueries() []policy.Query {
	rbac := schema.GroupVersion{Group: "rbac.authorization.k8s.io", Version: "v1"}
	fields := [][]string{{"roleRef", "kind"}, {"roleRef", "name"}, {"subjects", "kind"}, {"subjects", "name"}, {"subjects", "namespace"}}
	return []policy.Query{
		{Resource: rbac.WithResource("clusterrolebindings"), Fields: fields},
		{Resource: rbac.WithResource("rolebindings"), Fields: fields},
	}
}

type reference struct {
	Kind      string `json:"kind"`
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
}

func decodeGrants(data []byte) ([]grant, error) {
	var binding struct {
		Metadata reference   `json:"metadata"`
		RoleRef  reference   `json:"roleRef"`
		Subjects []reference `json:"subjects"`
	}
	if err := kjson.UnmarshalCaseSensitivePreserveInts(data, &binding); err != nil {
		return nil, err
	}
	role := clusterRoleMark + binding.RoleRef.Name
	if namespace := binding.Metadata.Namespace; binding.RoleRef.Kind == "Role" {
		role = roleMark + namespace + ":" + binding.RoleRef.Name
	} else if namespace != "" {
		role = localMark + namespace + ":" + binding.RoleRef.Name
	}
	grants := make([]grant, 0, len(binding.Subjects))
	for _, subject := range binding.Subjects {
		switch subject.Kind {
		case "User":
			grants = append(grants, grant{userMark + subject.Name, role})
		case "Group":
			grants = append(grants, grant{groupMark + subject.Name, role})
		case "ServiceAccount":
			namespace := cmp.Or(subject.Namespace, binding.Metadata.Namespace)
			grants = append(grants, grant{userMark + "system:serviceaccount:" + namespace + ":" + subject.Name, role})
		}
	}
	return grants, nil
}

// bindingIndex finds the grants of one kind of binding by subject.
type bindingIndex struct {
	query  policy.Query
	mirror *mirror.Mirror[[]grant]

	mu        sync.Mutex // guards bySubject
	bySubject []*grant   // sorted on first use after a change; nil until then
}

func (s *Sources) startBindingIndex(query policy.Query, reason string) *bindingIndex {
	index := &bindingIndex{query: query}
	index.mirror = mirror.Start(s.lifetime, mirror.Config[[]grant]{
		Store: s.store, Subscription: demandFor(query, reason).subscription(), Budget: s.budget, Log: s.log,
		Changed: func(map[string]bool) {
			index.mu.Lock()
			defer index.mu.Unlock()
			index.bySubject = nil
		},
		Decode: func(object storeclient.Object) (grants []grant, size int64, err error) {
			grants, err = decodeGrants(object.JSON)
			for _, g := range grants {
				size += grantBytes + stringSize(g.subject) + stringSize(g.role)
			}
			return grants, size, err
		},
	})
	return index
}

func (b *bindingIndex) sorted(entries mirror.Entries[[]grant]) []*grant {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.bySubject == nil {
		b.bySubject = make([]*grant, 0, len(entries))
		for _, entry := range entries {
			for i := range entry.Value {
				b.bySubject = append(b.bySubject, &entry.Value[i])
			}
		}
		slices.SortFunc(b.bySubject, func(x, y *grant) int { return strings.Compare(x.subject, y.subject) })
	}
	return b.bySubject
}

// roles implements policy.Roles.
type roles struct{ *Sources }

func (r roles) RolesOf(ctx context.Context, user policy.User) (_ policy.BoundRoles, err error) {
	ctx, span := tracing.Child(ctx, "lookup roles")
	defer func() { tracing.End(span, err != nil) }()
	subjects := subjectsOf(user)
	var granted []string
	indexes := r.current.Load().bindings
	for i, query := range bindingQueries() {
		source := notCovered
		if len(indexes) > 0 {
			granted, source = r.appendCached(granted, indexes[i], subjects)
		}
		r.reads.add(source)
		if source == fromCache {
			continue
		}
		granted, err = appendLiveGrants(ctx, r.origin, granted, query, subjects)
		if err != nil {
			return policy.BoundRoles{}, fmt.Errorf("reading %s: %w", describe(query), err)
		}
	}
	return boundRoles(granted), nil
}

func subjectsOf(user policy.User) []string {
	subjects := []string{userMark + user.Username}
	for _, group := range user.Groups {
		subjects = append(subjects, groupMark+group)
	}
	return subjects
}

func boundRoles(granted []string) (bound policy.BoundRoles) {
	slices.Sort(granted)
	for _, role := range slices.Compact(granted) {
		switch mark, name := role[:1], role[1:]; mark {
		case roleMark:
			bound.Roles = append(bound.Roles, name)
		case clusterRoleMark:
			bound.ClusterRoles = append(bound.ClusterRoles, name)
		case localMark:
			if bound.ByNamespace == nil {
				bound.ByNamespace = map[string][]string{}
			}
			namespace, clusterRole, _ := strings.Cut(name, ":")
			bound.ByNamespace[namespace] = append(bound.ByNamespace[namespace], clusterRole)
		}
	}
	return bound
}

func (r roles) appendCached(granted []string, index *bindingIndex, subjects []string) ([]string, readSource) {
	source := fromCache
	index.mirror.Read(func(entries mirror.Entries[[]grant], status mirror.Status) {
		if !r.usable(status) {
			source = whileUnusable(status)
			return
		}
		grants := index.sorted(entries)
		for _, subject := range subjects {
			i, _ := slices.BinarySearchFunc(grants, subject, func(g *grant, subject string) int { return strings.Compare(g.subject, subject) })
			for ; i < len(grants) && grants[i].subject == subject; i++ {
				granted = append(granted, grants[i].role)
			}
		}
	})
	return granted, source
}

func appendLiveGrants(ctx context.Context, from origin, granted []string, query policy.Query, subjects []string) ([]string, error) {
	err := from.each(ctx, query, func(binding []byte) error {
		grants, err := decodeGrants(binding)
		for _, g := range grants {
			if slices.Contains(subjects, g.subject) {
				granted = append(granted, g.role)
			}
		}
		return err
	})
	return granted, err
}
