package suite

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/manifest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/admit"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/offline"
)

// test is a Test document with everything that it names.
type test struct {
	spec      *spec
	reader    *input.Reader
	policies  []input.Policy
	resources []*resource
	byName    map[string][]*resource
	cluster   *offline.Cluster
	chain     *admit.Chain
	// expected holds the files of expected objects that have been read.
	expected map[string]map[admit.Subject]input.Object
}

func load(document manifest.Document, registries policy.Images) (*test, error) {
	s, err := decodeSpec(document)
	if err != nil {
		return nil, err
	}
	t := &test{spec: s, reader: &input.Reader{Dir: filepath.Dir(document.File)}, expected: map[string]map[admit.Subject]input.Object{}}
	policies, others, policiesErr := t.reader.Policies(s.Policies...)
	exceptions, _, exceptionsErr := t.reader.Policies(s.Exceptions...)
	if err := errors.Join(policiesErr, exceptionsErr); err != nil {
		return nil, err
	}
	// As in Kyverno's CLI, an exception counts only if it is listed as one.
	t.policies = append(slices.DeleteFunc(policies, input.Policy.IsException), exceptions...)
	resources, err := t.readResources()
	if err != nil {
		return nil, err
	}
	data, err := t.readCluster(document)
	if err != nil {
		return nil, err
	}
	targets, sources, err := t.readExisting()
	if err != nil {
		return nil, err
	}
	data.Existing, data.Registries = slices.Concat(targets, sources), registries
	data.AddUnderTest(resources, others)
	t.cluster = offline.New(data)
	t.chain = admit.New(t.policies, t.cluster, data.Values)
	t.index(resources)
	t.indexTargets(targets)
	return t, nil
}

func (t *test) readResources() ([]input.Resource, error) {
	paths := t.spec.JSONPayloads
	if t.spec.JSONPayload != "" {
		paths = append(paths, t.spec.JSONPayload)
	}
	resources, resourcesErr := t.reader.Resources(t.spec.Resources...)
	payloads, payloadsErr := t.reader.Payloads(paths...)
	return append(resources, payloads...), errors.Join(resourcesErr, payloadsErr)
}

func (t *test) readCluster(document manifest.Document) (offline.Data, error) {
	s := t.spec
	files := offline.Files{UserInfo: s.UserInfo, Context: s.Context, Parameters: s.ParamResources, Cluster: s.ClusterResources}
	if s.Values == nil {
		files.Values = s.Variables
	}
	data, err := files.Read(t.reader)
	if err != nil {
		return data, err
	}
	if s.Values != nil {
		data.Values = *s.Values
	}
	data.Responses, data.Globals = s.Responses, map[string]any{}
	for i, entry := range s.Globals {
		if data.Globals[entry.Name], err = entry.load(t.reader); err != nil {
			return data, input.Errorf(document, fmt.Sprintf("globalContextEntries[%d]", i), "%w", err)
		}
	}
	return data, nil
}
