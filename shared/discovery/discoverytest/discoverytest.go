// Package discoverytest is a small discovery for tests.
package discoverytest

import (
	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// Discovery lists a few built-in resources, then extra.
func Discovery(extra ...storeclient.APIResource) storeclient.Discovery {
	return storeclient.Discovery{Resources: append([]storeclient.APIResource{
		{Version: "v1", Kind: "Pod", Plural: "pods", Namespaced: true, Subresources: []storeclient.Subresource{{Name: "exec"}, {Name: "status"}}},
		{Version: "v1", Kind: "ConfigMap", Plural: "configmaps", Namespaced: true},
		{Version: "v1", Kind: "Secret", Plural: "secrets", Namespaced: true},
		{Version: "v1", Kind: "Endpoints", Plural: "endpoints", Namespaced: true, Subresources: []storeclient.Subresource{{Name: "status"}}},
		{Version: "v1", Kind: "Namespace", Plural: "namespaces"},
		{Version: "v1", Kind: "Node", Plural: "nodes"},
		{Group: "apps", Version: "v1", Kind: "Deployment", Plural: "deployments", Namespaced: true},
		{Group: "autoscaling", Version: "v2", Kind: "HorizontalPodAutoscaler", Plural: "horizontalpodautoscalers", Namespaced: true},
		{Group: "autoscaling", Version: "v1", Kind: "HorizontalPodAutoscaler", Plural: "horizontalpodautoscalers", Namespaced: true},
		{Group: "authorization.k8s.io", Version: "v1", Kind: "SubjectAccessReview", Plural: "subjectaccessreviews"},
	}, extra...)}
}

// Index indexes Discovery.
func Index(extra ...storeclient.APIResource) *discovery.Index {
	return discovery.NewIndex(Discovery(extra...))
}
