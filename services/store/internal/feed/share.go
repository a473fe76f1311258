package feed

import (
	"bytes"
	"strings"
	"time"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
	"github.com/plimsoll-io/plimsoll/services/store/internal/projection"
)

// refillDelay spaces out the lists that bring back what was withheld, since a tenant can cause them.
const refillDelay = 5 * time.Second

// NamespaceLimit is the most that a view holds of one namespace.
type NamespaceLimit struct {
	Objects uint32
	Bytes   uint64
}

// shares keeps each namespace of a view within a limit. One that is over it has all its objects withheld: cut down to
// their identity. That depends only on what is stored, so all stores agree, and a subscriber never takes such a
// namespace for an empty one. The methods accept nil, for a view without a limit.
type shares struct {
	limit       NamespaceLimit
	identity    projection.Projection
	byNamespace map[string]*share
	// refill asks for a list.
	refill func()
}

type share struct {
	objects, withheld uint32
	// bytes is what the objects take when they are whole.
	bytes int64
	// incomplete is set once an object has been left out, which last happened during or after the fill leftOutIn.
	incomplete bool
	leftOutIn  uint64
	// gone holds the keys of objects that were deleted meanwhile. Their entries stay, because a subscriber can tell
	// only from a full namespace that something may be left out.
	gone map[string]bool
}

func (f *Feed) newShares(v *view, limit NamespaceLimit) *shares {
	if limit == (NamespaceLimit{}) {
		return nil
	}
	var identity [][]string
	for _, key := range []string{"uid", "resourceVersion", "generation", "deletionTimestamp", "labels"} {
		identity = append(identity, []string{"metadata", key})
	}
	scheduled := false
	list := func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		scheduled = false
		if !v.dropped {
			f.want(v)
		}
	}
	return &shares{
		limit: limit, identity: projection.New(f.target.Group, f.target.Resource, identity), byNamespace: map[string]*share{},
		refill: func() {
			if !scheduled {
				scheduled = true
				time.AfterFunc(refillDelay, list)
			}
		},
	}
}

func (s *shares) isOver(one *share) bool {
	return one.incomplete || uint64(one.bytes) > s.limit.Bytes
}

// putWithinShare is view.put for an object that has been trimmed.
func (f *Feed) putWithinShare(v *view, key string, object *Object, trimmed []byte, origin *storev1.Origin) (changed bool, err error) {
	s := v.shares
	if s == nil || object.Namespace == "" {
		return v.put(key, trimmed, origin, object.Revision), nil
	}
	one := s.byNamespace[object.Namespace]
	if one == nil {
		one = &share{gone: map[string]bool{}}
		s.byNamespace[strings.Clone(object.Namespace)] = one
	}
	switch e := v.entries[key]; {
	case e != nil:
		one.bytes -= int64(e.wholeBytes)
		delete(one.gone, key)
	case one.objects < s.limit.Objects || one.makeRoom(v):
		one.objects++
	default:
		one.incomplete, one.leftOutIn = true, f.fills
		return false, f.withholdAll(v, one, object)
	}
	whole := int32(len(trimmed))
	one.bytes += int64(whole)
	over := s.isOver(one)
	if over {
		// The trimmer would write over its own input.
		if trimmed, err = f.trimmer.Trim(s.identity, object.APIVersion, object.Kind, bytes.Clone(trimmed)); err != nil {
			return false, err
		}
		origin = nil
	}
	changed = v.put(key, trimmed, origin, object.Revision)
	v.entries[key].wholeBytes = whole
	one.setWithheld(v, v.entries[key], over)
	if over {
		return changed, f.withholdAll(v, one, object)
	}
	if one.withheld > 0 && v.fill == nil {
		s.refill()
	}
	return changed, nil
}

// makeRoom drops the entry of one object that is gone, if there is any.
func (one *share) makeRoom(v *view) bool {
	for key := range one.gone {
		one.forget(v.entries[key])
		v.discard(v.entries[key])
		return true
	}
	return false
}

func (one *share) forget(e *entry) {
	delete(one.gone, e.key)
	one.objects--
	one.bytes -= int64(e.wholeBytes)
	if e.withheld {
		one.withheld--
	}
}

// withholdAll cuts down the objects in the namespace of another.
func (f *Feed) withholdAll(v *view, one *share, another *Object) error {
	if one.withheld == one.objects {
		return nil
	}
	prefix := another.Namespace + "/"
	for key, e := range v.entries {
		if e.withheld || !strings.HasPrefix(key, prefix) {
			continue
		}
		identity, err := f.trimmer.Trim(v.shares.identity, another.APIVersion, another.Kind, e.json)
		if err != nil {
			return err
		}
		v.put(key, identity, nil, e.revision)
		one.setWithheld(v, e, true)
	}
	return nil
}

func (one *share) setWithheld(v *view, e *entry, withheld bool) {
	switch {
	case withheld == e.withheld:
		return
	case withheld:
		one.withheld++
	default:
		one.withheld--
	}
	e.withheld = withheld
	v.markDirty(e.key)
}

// release notes that an object is gone, and reports whether its entry, which may be nil, is to be removed.
func (s *shares) release(key string, e *entry) bool {
	namespace, _, _ := strings.Cut(key, "/")
	if s == nil || s.byNamespace[namespace] == nil {
		return e != nil
	}
	one := s.byNamespace[namespace]
	if one.incomplete {
		// Only a list can tell whether the rest now fit.
		s.refill()
		if e != nil {
			one.gone[e.key] = true
		}
		return false
	}
	if e == nil {
		return false
	}
	one.forget(e)
	if one.objects == 0 {
		delete(s.byNamespace, namespace)
	} else if one.withheld > 0 && !s.isOver(one) {
		s.refill()
	}
	return true
}

// listed takes the end of a fill. A namespace of which that left out nothing is complete.
func (s *shares) listed(fill uint64) {
	if s == nil {
		return
	}
	for _, one := range s.byNamespace {
		one.incomplete = one.incomplete && one.leftOutIn >= fill
		if one.withheld > 0 && !s.isOver(one) {
			s.refill()
		}
	}
}

func (s *shares) reset() {
	if s != nil {
		clear(s.byNamespace)
	}
}
