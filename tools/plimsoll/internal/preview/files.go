package preview

import (
	"context"
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/offline"
)

// FromFiles returns a cluster that holds only these objects. A Namespace that is not among
// them is missing data, as it would be to the service. The settings are left to the caller.
func FromFiles(objects []input.Object) *Cluster {
	cluster, files := offline.New(offline.Data{Objects: objects, Complete: true}), files{}
	c := &Cluster{Objects: files, Env: cluster.Env()}
	c.Env.Namespace = nil
	var served storeclient.Discovery
	for _, object := range objects {
		kind := object.Kind()
		plural, namespaced, _ := cluster.ResourceFor(kind) // Offline it always has an answer.
		resource := schema.GroupResource{Group: kind.Group, Resource: plural}
		if files[resource] == nil {
			served.Resources = append(served.Resources, storeclient.APIResource{
				Group: kind.Group, Version: kind.Version, Kind: kind.Kind, Plural: plural, Namespaced: namespaced, Verbs: []string{"list", "watch", "delete"},
			})
		}
		files[resource] = append(files[resource], unstructured.Unstructured{Object: cluster.InDefaultNamespace(object)})
	}
	c.Discovery = discovery.NewIndex(served)
	return c
}

// files serves objects as an API server would.
type files map[schema.GroupResource][]unstructured.Unstructured

func (f files) Scan(_ context.Context, ref kube.Ref, options metav1.ListOptions, _ bool, each func([]byte) error) error {
	selector, err := labels.Parse(options.LabelSelector)
	if err != nil {
		return err
	}
	for _, object := range f[ref.Resource.GroupResource()] {
		if ref.Namespace != "" && ref.Namespace != object.GetNamespace() || !selector.Matches(labels.Set(object.GetLabels())) {
			continue
		}
		item, err := json.Marshal(object.Object)
		if err == nil {
			err = each(item)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (f files) Get(_ context.Context, ref kube.Ref, into any) error {
	for _, object := range f[ref.Resource.GroupResource()] {
		if object.GetNamespace() != ref.Namespace || object.GetName() != ref.Name {
			continue
		}
		item, err := json.Marshal(object.Object)
		if err != nil {
			return err
		}
		return json.Unmarshal(item, into)
	}
	return apierrors.NewNotFound(ref.Resource.GroupResource(), ref.Name)
}
