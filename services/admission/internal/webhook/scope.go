package webhook

import (
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const (
	// maxDiscoveries bounds the requests that checking one policy sends.
	maxDiscoveries    = 8
	maxDiscoveryBytes = 1 << 20
)

// Discovery is the part of kube.Client that reads what the API server serves.
type Discovery interface {
	Raw(ctx context.Context, method, uri string, body []byte, maxBytes int64) ([]byte, error)
}

// scopes returns a function that gives the scope that all served kinds of a name share. It asks the API server about
// a kind that the store has not heard of, because a CRD and its policies are often applied together.
func (h *Handler) scopes(ctx context.Context, apis *discovery.Index) func(policy.Target) policy.Scope {
	discovered := map[schema.GroupVersion][]metav1.APIResource{}
	return func(kind policy.Target) policy.Scope {
		var namespaced []bool
		for _, resource := range apis.Matching(&kind) {
			namespaced = append(namespaced, resource.Namespaced)
		}
		if namespaced == nil {
			version := schema.GroupVersion{Group: kind.Group, Version: kind.Version}
			if _, asked := discovered[version]; !asked && len(discovered) < maxDiscoveries {
				discovered[version] = h.discover(ctx, version)
			}
			for _, resource := range discovered[version] {
				if resource.Kind == kind.Kind && !strings.Contains(resource.Name, "/") {
					namespaced = append(namespaced, resource.Namespaced)
				}
			}
		}
		switch {
		case len(slices.Compact(namespaced)) != 1:
			return policy.AnyScope
		case namespaced[0]:
			return policy.Namespaced
		}
		return policy.Cluster
	}
}

// discover returns nothing for a version that is not served, or that a wildcard or a variable stands for.
func (h *Handler) discover(ctx context.Context, version schema.GroupVersion) []metav1.APIResource {
	if h.config.Discovery == nil || len(validation.IsDNS1123Subdomain(version.Group))+len(validation.IsDNS1035Label(version.Version)) > 0 {
		return nil
	}
	var list metav1.APIResourceList
	reply, err := h.config.Discovery.Raw(ctx, http.MethodGet, "/apis/"+version.String(), nil, maxDiscoveryBytes)
	if err != nil || json.Unmarshal(reply, &list) != nil {
		return nil
	}
	return list.APIResources
}
