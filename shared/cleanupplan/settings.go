package cleanupplan

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/settings"
)

// defaultFilters are what Kyverno's chart keeps its policies from deleting, beside the system namespaces.
// Without them, a policy that has long matched these in vain would delete them in its first run here.
const defaultFilters = "[Node,*,*][ReplicaSet,*,*][APIService,*,*][*/*,kyverno,*]"

// Getter is the part of kube.Client that reads one object.
type Getter interface {
	Get(ctx context.Context, ref kube.Ref, into any) error
}

// Settings are the keys of Kyverno's ConfigMap that concern cleanup, as they are written. Comparing two tells of an edit.
type Settings struct {
	ResourceFilters       string
	GenerateSuccessEvents string
	SuccessEventActions   string
	DefaultRegistry       string
	RegistryMutation      string
}

func (s *Settings) byKey() map[string]*string {
	return map[string]*string{
		"resourceFilters": &s.ResourceFilters, "generateSuccessEvents": &s.GenerateSuccessEvents, "successEventActions": &s.SuccessEventActions,
		"defaultRegistry": &s.DefaultRegistry, "enableDefaultRegistryMutation": &s.RegistryMutation,
	}
}

// readSettings gives the defaults if there is no name, no such ConfigMap, or no such key in it.
func readSettings(ctx context.Context, cluster Getter, namespace, name string) (Settings, error) {
	s := Settings{ResourceFilters: defaultFilters}
	if name == "" {
		return s, nil
	}
	var configMap struct {
		Data map[string]string `json:"data"`
	}
	ref := kube.Ref{Resource: schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}, Namespace: namespace, Name: name}
	if err := cluster.Get(ctx, ref, &configMap); err != nil && !apierrors.IsNotFound(err) {
		return Settings{}, fmt.Errorf("reading the settings in ConfigMap %s/%s: %w", namespace, name, err)
	}
	for key, field := range s.byKey() {
		if text, found := configMap.Data[key]; found {
			*field = text
		}
	}
	return s, nil
}

func (s Settings) parse() *settings.Settings {
	data := map[string]string{}
	for key, field := range s.byKey() {
		data[key] = *field
	}
	return settings.Parse(data)
}

// Apply completes a Selector's configuration. A bad value that decides what is deleted is an error.
func (s Settings) Apply(config *Config) error {
	parsed := s.parse()
	config.Protection.Filters = parsed.ResourceFilters()
	config.Env.DefaultRegistry, config.Env.KeepImageNames = parsed.DefaultRegistry, parsed.KeepImageNames
	return parsed.CheckScope()
}

// WantsSuccessEvents reports whether each deletion gets an Event.
func (s Settings) WantsSuccessEvents() bool {
	return s.parse().WantsSuccessEvent("Resource Cleaned Up")
}
