package eval

import (
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/textfield"
)

// TextFields returns the fields of an object that can hold only text. A rule that runs in admission does not ask
// for a custom resource's schema, so that no request waits for the store because of a number.
func (r *Run) TextFields(object map[string]any) *textfield.Kind {
	var custom textfield.Schema
	if r.Rule.Effect != nil && r.Env.Schemas != nil {
		custom = func(kind schema.GroupVersionKind) (managedfields.TypeConverter, error) {
			return r.Env.Schemas.ConverterFor(r.Context, kind)
		}
	}
	return textfield.KindOf(r.Budget, object, custom)
}
