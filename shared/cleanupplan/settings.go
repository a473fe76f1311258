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
// Without them, a policy that matched these under Kyverno, to no effect, would delete them in its first run here.
const defaultFilters = "[Node,*,*][ReplicaSet,*,*][APIService,*,*][*/*,kyverno,*]"

// Getter is the part of kube.Client that reads one object.
type Getter interface {
	Get(ctx context.Context, ref kube.Ref, into any) error
}

// Settings are the keys of Kyverno's ConfigMap that concern cleanup, as they are written. They can be compared with ==.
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

// ReadSettings reads the settings of a service in the namespace own. It gives the defaults if the flags name no
// ConfigMap, if that does not exist, or if it lacks a key.
func (f *Flags) ReadSettings(ctx context.Context, cluster Getter, own string) (Settings, error) {
	namespace, name := f.ConfigMap(own)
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
