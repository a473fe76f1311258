package lookup

import (
	"errors"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// discoveryWait is how long a review just after start-up waits for the first discovery.
const discoveryWait = 2 * time.Second

// kinds implements policy.Kinds from the store's discovery.
type kinds struct {
	// folder is set if discovery lists only the kinds that a folder happens to hold, each in any version.
	folder  bool
	apis    atomic.Pointer[discovery.Index]
	arrived chan struct{}
}

func newKinds(folder bool) *kinds { return &kinds{folder: folder, arrived: make(chan struct{})} }

func (k *kinds) set(latest storeclient.Discovery) {
	if k.apis.Swap(discovery.NewIndex(latest)) == nil {
		close(k.arrived)
	}
}

// describe does not wait for discovery.
func (k *kinds) describe(resource schema.GroupVersionResource) (_ storeclient.APIResource, found bool) {
	apis := k.apis.Load()
	if apis == nil {
		return storeclient.APIResource{}, false
	}
	for _, known := range apis.Named(resource.Resource) {
		if known.Group == resource.Group && (k.folder || known.Version == resource.Version) {
			return *known, true
		}
	}
	return storeclient.APIResource{}, false
}

func (k *kinds) ResourceFor(kind schema.GroupVersionKind) (resource string, namespaced bool, err error) {
	if k.apis.Load() == nil {
		select {
		case <-k.arrived:
		case <-time.After(discoveryWait):
			return "", false, errors.New("the store has not sent API discovery yet")
		}
	}
	apis := k.apis.Load()
	if !k.folder {
		return apis.ResourceFor(kind)
	}
	if found := apis.Matching(&policy.Target{Group: kind.Group, Version: "*", Kind: kind.Kind}); len(found) > 0 && found[0].Kind == kind.Kind {
		return found[0].Plural, found[0].Namespaced, nil
	}
	// The folder has no such object, so whatever is read by this name is empty.
	plural, _ := meta.UnsafeGuessKindToResource(kind)
	return plural.Resource, true, nil
}
