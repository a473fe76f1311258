package child

import (
	"context"
	"encoding/json"
	"net/http"
	"path"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/services/decryption/internal/problem"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

const maxDiscoveryBytes = 4 << 20

// Path is an object's key in the inventory, such as /api/v1/namespaces/app/secrets/db.
func Path(ref kube.Ref) string {
	where := versionPath(ref.Resource.GroupVersion())
	if ref.Namespace != "" {
		where += "/namespaces/" + ref.Namespace
	}
	return where + "/" + ref.Resource.Resource + "/" + ref.Name
}

func versionPath(version schema.GroupVersion) string {
	if version.Group == "" {
		return "/api/" + version.Version
	}
	return "/apis/" + version.String()
}

// ParsePath accepts only the path of one object: no collection, subresource or detour.
func ParsePath(text string) (ref kube.Ref, ok bool) {
	parts := strings.Split(text, "/")
	switch {
	case path.Clean(text) != text || strings.Contains(text, "%") || len(parts) < 5:
		return ref, false
	case parts[1] == "apis":
		ref.Resource.Group, parts = parts[2], parts[3:]
	default:
		parts = parts[2:]
	}
	if len(parts) == 5 {
		ref.Namespace = parts[2]
	}
	ref.Resource.Version, ref.Resource.Resource, ref.Name = parts[0], parts[len(parts)-2], parts[len(parts)-1]
	return ref, Path(ref) == text
}

// Kinds finds the resources of kinds for one pass. It asks about each API version once.
type Kinds struct {
	Client Client
	served map[string][]metav1.APIResource
}

// Locate returns where an object is. The namespace is dropped if the kind has none.
func (k *Kinds) Locate(ctx context.Context, apiVersion, kind, namespace, name string) (kube.Ref, *problem.Error) {
	version := schema.FromAPIVersionAndKind(apiVersion, kind).GroupVersion()
	ref := kube.Ref{Namespace: namespace, Name: name}
	if apiVersion == "v1" && (kind == "Secret" || kind == "ConfigMap") {
		ref.Resource = version.WithResource(strings.ToLower(kind) + "s")
		return ref, nil
	}
	resources, err := k.discover(ctx, version)
	if err != nil {
		return ref, problem.Of(err)
	}
	for _, resource := range resources {
		if resource.Kind == kind && !strings.Contains(resource.Name, "/") && slices.Contains(resource.Verbs, "update") {
			ref.Resource = version.WithResource(resource.Name)
			if !resource.Namespaced {
				ref.Namespace = ""
			}
			return ref, nil
		}
	}
	return ref, problem.New(problem.UnknownKind, "the API server does not store its apiVersion and kind")
}

func (k *Kinds) discover(ctx context.Context, version schema.GroupVersion) ([]metav1.APIResource, error) {
	where := versionPath(version)
	if resources, known := k.served[where]; known {
		return resources, nil
	}
	var list metav1.APIResourceList
	reply, err := k.Client.Raw(ctx, http.MethodGet, where, nil, maxDiscoveryBytes)
	if err == nil {
		err = json.Unmarshal(reply, &list)
	}
	if err != nil && !apierrors.IsNotFound(err) {
		return nil, err
	}
	if k.served == nil {
		k.served = map[string][]metav1.APIResource{}
	}
	k.served[where] = list.APIResources
	return list.APIResources, nil
}
