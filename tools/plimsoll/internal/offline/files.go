package offline

import (
	"errors"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/manifest"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
)

// Files names the files that describe a cluster. Each is optional.
type Files struct {
	Values     string
	UserInfo   string
	Context    string
	Parameters []string
	CRDs       []string
	// Existing holds the objects that rules clone and mutate.
	Existing []string
	// Cluster is the whole of the cluster's content.
	Cluster []string
}

// Read reads the files.
func (f Files) Read(reader *input.Reader) (Data, error) {
	values, valuesErr := reader.Values(f.Values)
	user, userErr := reader.UserInfo(f.UserInfo)
	context, contextErr := reader.Context(f.Context)
	parameters, parametersErr := reader.Objects(f.Parameters...)
	crds, crdsErr := reader.Objects(f.CRDs...)
	cluster, clusterErr := reader.ClusterObjects(f.Cluster...)
	existing, existingErr := reader.Objects(f.Existing...)
	return Data{
		Objects: slices.Concat(cluster, context.Resources), Parameters: parameters, UnderTest: crds, Complete: len(f.Cluster) > 0,
		Values: values, User: user, Images: context.Images, Existing: existing,
	}, errors.Join(valuesErr, userErr, contextErr, parametersErr, crdsErr, clusterErr, existingErr)
}

// AddUnderTest adds the resources under test, and the CRDs among the documents beside the policies.
func (d *Data) AddUnderTest(resources []input.Resource, besidePolicies []manifest.Document) {
	for _, document := range besidePolicies {
		if document.Kind != "CustomResourceDefinition" {
			continue
		}
		if object, err := input.ObjectOf(document); err == nil {
			d.UnderTest = append(d.UnderTest, object)
		}
	}
	d.Resources = append(d.Resources, resources...)
}
