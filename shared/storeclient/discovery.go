package storeclient

import (
	"context"
	"errors"
	"fmt"
	"path"
	"reflect"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
)

// Discovery is what the API server serves, or what kinds a folder holds. It must not be modified.
type Discovery struct {
	// Resources has one entry for each version of each resource. A group's versions are in order of preference.
	Resources []APIResource
	// Failed names the group versions, such as "metrics.k8s.io/v1beta1", whose API does not answer.
	// Their last known resources, if any, are still in Resources.
	Failed []string
}

// APIResource is one version of a resource.
type APIResource struct {
	Group, Version, Kind, Plural string
	Namespaced                   bool
	// Preferred marks the preferred version of the group. Some resources exist only in other versions.
	Preferred    bool
	Verbs        []string
	Subresources []Subresource
}

// Subresource is, for example, "scale", whose body is a Scale of autoscaling/v1.
type Subresource struct {
	Name                 string
	Group, Version, Kind string
	Verbs                []string
}

// WatchDiscovery returns at once. Until ctx ends or the client is closed, one goroutine calls notify with the
// first discovery and with each that differs from the last. Through an outage the last one stands.
func (c *Client) WatchDiscovery(ctx context.Context, notify func(Discovery)) {
	var last *Discovery
	handle := func(message *storev1.WatchDiscoveryResponse) (cutOff bool) {
		if message.GetDiscovery() != nil {
			if next := discoveryOf(message.GetDiscovery(), last); !reflect.DeepEqual(next, last) {
				last = next
				notify(*next)
			}
		}
		return message.GetError() != ""
	}
	attempt := func(ctx context.Context, s *store) error {
		return receive(ctx, c, func(ctx context.Context) (grpc.ServerStreamingClient[storev1.WatchDiscoveryResponse], error) {
			return s.api().WatchDiscovery(ctx, &storev1.WatchDiscoveryRequest{Resuming: last != nil})
		}, handle)
	}
	c.start(ctx, func(ctx context.Context) { c.failOver(ctx, attempt) })
}

func discoveryOf(wire *storev1.Discovery, last *Discovery) *Discovery {
	d := &Discovery{}
	for _, gv := range wire.GetGroupVersions() {
		for _, resource := range gv.GetResources() {
			d.Resources = append(d.Resources, resourceOf(gv, resource))
		}
		if !gv.GetFailed() {
			continue
		}
		d.Failed = append(d.Failed, path.Join(gv.GetGroup(), gv.GetVersion()))
		if len(gv.GetResources()) > 0 || last == nil {
			continue
		}
		// A store that started after the API died knows less than we do.
		for _, known := range last.Resources {
			if known.Group == gv.GetGroup() && known.Version == gv.GetVersion() {
				d.Resources = append(d.Resources, known)
			}
		}
	}
	return d
}

func resourceOf(gv *storev1.GroupVersion, wire *storev1.Resource) APIResource {
	resource := APIResource{
		Group: gv.GetGroup(), Version: gv.GetVersion(), Kind: wire.GetKind(), Plural: wire.GetPlural(),
		Namespaced: wire.GetNamespaced(), Preferred: gv.GetPreferred(), Verbs: wire.GetVerbs(),
	}
	for _, sub := range wire.GetSubresources() {
		resource.Subresources = append(resource.Subresources, Subresource{
			Name: sub.GetName(), Group: sub.GetGroup(), Version: sub.GetVersion(), Kind: sub.GetKind(), Verbs: sub.GetVerbs(),
		})
	}
	return resource
}

// ErrNoSchema means that the API server publishes no schema for a kind. A folder has none for any.
var ErrNoSchema = errors.New("no schema is published")

// MergeSchema returns the OpenAPI v3 schemas that a kind needs, as one JSON object of schemas by name without
// descriptions. Decoded into a map[string]*spec.Schema, it suits managedfields.NewTypeConverter.
// It asks each store once and caches nothing.
func (c *Client) MergeSchema(ctx context.Context, group, version, kind string) ([]byte, error) {
	request := &storev1.GetMergeSchemaRequest{Group: group, Version: version, Kind: kind}
	var errs []error
	for _, s := range c.stores {
		response, err := s.api().GetMergeSchema(ctx, request)
		if err == nil {
			return response.GetSchemas(), nil
		}
		if status.Code(err) == codes.NotFound {
			return nil, fmt.Errorf("%w for %s", ErrNoSchema, path.Join(group, version, kind))
		}
		errs = append(errs, fmt.Errorf("store %s: %w", s.address, err))
	}
	return nil, fmt.Errorf("merge schema of %s: %w", path.Join(group, version, kind), errors.Join(errs...))
}
