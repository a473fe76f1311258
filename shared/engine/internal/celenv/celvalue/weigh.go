package celvalue

import (
	"fmt"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/traits"
	kubecel "k8s.io/apiserver/pkg/cel"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
)

const (
	// BytesPerStep is how much text a function gets through in the time of one step.
	BytesPerStep = 16
	// BytesPerValue is about what one entry of a list or map takes.
	BytesPerValue = 32

	// maxDepth is that of the JSON decoder.
	maxDepth = 10_000
)

// Weight is the size of a value with every shared part counted each time that it occurs.
type Weight struct {
	Values int
	Bytes  int
}

// Steps returns what one pass over the value costs.
func (w Weight) Steps() int { return w.Values + w.Bytes/BytesPerStep }

// Text returns about how many bytes a full copy of the value takes.
func (w Weight) Text() int { return w.Values*BytesPerValue + w.Bytes }

// Weigh measures a JSON or CEL value, and charges for one pass over it. A short expression can
// build a value that repeats its parts a billion times, so this stops when the budget does.
func Weigh(b *budget.Budget, value any) (Weight, error) {
	s := weigher{budget: b}
	err := s.add(value, 0)
	return s.Weight, err
}

type weigher struct {
	Weight
	budget *budget.Budget
}

func (s *weigher) text(bytes int) error {
	s.Bytes += bytes
	return s.budget.Step(bytes / BytesPerStep)
}

func (s *weigher) add(value any, depth int) error {
	if depth > maxDepth {
		return fmt.Errorf("a value is nested more than %d deep", maxDepth)
	}
	s.Values++
	if err := s.budget.Step(1); err != nil {
		return err
	}
	switch v := value.(type) {
	case string:
		return s.text(len(v))
	case types.String:
		return s.text(len(v))
	case types.Bytes:
		return s.text(len(v))
	case []any:
		return s.list(v, depth)
	case map[string]any:
		return s.object(v, depth)
	case traits.Lister:
		return s.elements(v, depth)
	case traits.Mapper:
		return s.entries(v, depth)
	case *types.Optional:
		if v.HasValue() {
			return s.add(v.GetValue(), depth+1)
		}
	case kubecel.URL:
		return s.text(len(v.String()))
	case kubecel.Semver:
		return s.text(len(v.String()))
	}
	return nil
}

func (s *weigher) list(items []any, depth int) error {
	for _, item := range items {
		if err := s.add(item, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (s *weigher) elements(list traits.Lister, depth int) error {
	if items, ok := list.Value().([]any); ok {
		return s.list(items, depth)
	}
	for i := range types.Int(Size(list)) {
		if err := s.add(list.Get(i), depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (s *weigher) object(fields map[string]any, depth int) error {
	for key, item := range fields {
		if err := s.text(len(key)); err != nil {
			return err
		}
		if err := s.add(item, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func (s *weigher) entries(entries traits.Mapper, depth int) error {
	if fields, ok := entries.Value().(map[string]any); ok {
		return s.object(fields, depth)
	}
	for keys := entries.Iterator(); keys.HasNext() == types.True; {
		key := keys.Next()
		if err := s.list([]any{key, entries.Get(key)}, depth); err != nil {
			return err
		}
	}
	return nil
}
