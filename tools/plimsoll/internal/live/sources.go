package live

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"

	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/lookup"
	"github.com/plimsoll-io/plimsoll/shared/mergeschema"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Env returns what policies look up in the cluster, with the user's own rights. The caller supplies Images.
func (c *Cluster) Env(flags lookup.Flags) (policy.Env, error) {
	env, err := lookup.Direct(c.Client, flags)
	env.Kinds = discovery.NewIndex(c.Discovery)
	env.Roles = &roles{source: lookup.DirectRoles(c.Client)}
	env.Schemas = &schemas{client: c.Client, kinds: env.Kinds}
	return env, err
}

// remember calls load once for each key.
func remember[K comparable, V any](answers *sync.Map, key K, load func() (V, error)) (V, error) {
	entry, _ := answers.LoadOrStore(key, sync.OnceValues(load))
	once, _ := entry.(func() (V, error))
	return once()
}

// roles asks once for each user, because each question lists every binding.
type roles struct {
	source  policy.Roles
	answers sync.Map
}

func (r *roles) RolesOf(ctx context.Context, user policy.User) (policy.BoundRoles, error) {
	return remember(&r.answers, fmt.Sprintf("%q %q", user.Username, user.Groups), func() (policy.BoundRoles, error) { return r.source.RolesOf(ctx, user) })
}

// schemas has the merge schemas of Kubernetes' own kinds, and of the CRDs that the user may read.
type schemas struct {
	client  *kube.Client
	kinds   policy.Kinds
	builtIn mergeschema.BuiltIn
	answers sync.Map
}

func (s *schemas) ConverterFor(ctx context.Context, kind schema.GroupVersionKind) (managedfields.TypeConverter, error) {
	return remember(&s.answers, kind, func() (managedfields.TypeConverter, error) {
		var crd map[string]any
		crds := schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
		if plural, _, err := s.kinds.ResourceFor(kind); err == nil && kind.Group != "" {
			_ = s.client.Get(ctx, kube.Ref{Resource: crds, Name: plural + "." + kind.Group}, &crd) // A built-in kind has none.
		}
		for _, version := range jsonvalue.List(crd, "spec", "versions") {
			if openAPI := jsonvalue.Object(version, "schema", "openAPIV3Schema"); openAPI != nil && jsonvalue.String(version, "name") == kind.Version {
				return mergeschema.Custom(openAPI)
			}
		}
		return s.builtIn.ConverterFor(ctx, kind)
	})
}
