package patch

import (
	"cmp"
	"maps"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/pattern"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// InPlace is a value of an overlay that is made from the one that it takes the place of, as with {{ @ }}.
// Inside a list, only the merge knows which that is.
type InPlace interface {
	Over(current any) (any, error)
}

// scalar pays for one value of an overlay, and works it out if it is an InPlace.
func (r resolver) scalar(overlay, current any) (_ any, err error) {
	if inPlace, ok := overlay.(InPlace); ok {
		if overlay, err = inPlace.Over(current); err != nil {
			return nil, err
		}
	}
	text, _ := overlay.(string)
	return overlay, cmp.Or(r.budget.Step(1), r.budget.Alloc(elementBytes+len(text)))
}

// literal copies a part of an overlay that is merged with nothing. An InPlace in it reads the same keys and indexes of current.
func (r resolver) literal(overlay, current any) (_ any, err error) {
	if overlay, err = r.scalar(overlay, current); err != nil {
		return nil, err
	}
	switch o := overlay.(type) {
	case map[string]any:
		if err := r.budget.Alloc(objectBytes + len(o)*entryBytes); err != nil {
			return nil, err
		}
		object := make(map[string]any, len(o))
		for _, key := range slices.Sorted(maps.Keys(o)) {
			_, name := pattern.ParseKey(key)
			if object[key], err = r.literal(o[key], jsonvalue.Get(current, name)); err != nil {
				return nil, inField(name, err)
			}
		}
		return object, r.budget.Step(len(o))
	case []any:
		list, existing := make([]any, len(o)), jsonvalue.List(current)
		for i := range o {
			if list[i], err = r.literal(o[i], elementAt(existing, i)); err != nil {
				return nil, err
			}
		}
		return list, nil
	}
	return overlay, nil
}

func elementAt(list []any, i int) any {
	if i < len(list) {
		return list[i]
	}
	return nil
}
