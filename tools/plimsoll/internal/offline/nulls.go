package offline

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	smd "sigs.k8s.io/structured-merge-diff/v6/schema"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/mergeschema"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
)

// DropNulls does for resources that go to a server what New does for those under test. The packed ones need unpack.
func DropNulls(resources []input.Resource) (unpack func(input.Resource) input.Resource) {
	return New(Data{Resources: resources}).Unpack
}

// dropNulls treats an object's nulls, in place, as the API server does before admission. Charts often render
// a key with nothing under it, and no policy in a cluster ever sees that.
func (c *Cluster) dropNulls(object input.Object) {
	fields, kind := map[string]any(object), object.Kind()
	if !hasNull(fields) {
		return
	}
	if types, root, found := c.builtInType(kind); found {
		dropTypedNulls(types, root, fields)
		return
	}
	// Every kind has the same metadata.
	if types, root, found := c.builtInType(schema.GroupVersionKind{Version: "v1", Kind: "ConfigMap"}); found {
		dropTypedNulls(types, root, map[string]any{"metadata": fields["metadata"]})
	}
	if fields["metadata"] == nil {
		delete(fields, "metadata")
	}
	if defined := c.crds[kind.GroupKind()]; defined != nil && defined.schemas[kind.Version] != nil {
		dropCustomNulls(defined.schemas[kind.Version], fields)
	} else {
		fillEmptyMaps(fields)
	}
}

func hasNull(value any) bool {
	for _, item := range jsonvalue.Object(value) {
		if hasNull(item) {
			return true
		}
	}
	return value == nil || slices.ContainsFunc(jsonvalue.List(value), hasNull)
}

func (c *Cluster) builtInType(kind schema.GroupVersionKind) (types *smd.Schema, root smd.TypeRef, found bool) {
	converter, err := c.builtIn.ConverterFor(context.Background(), kind)
	if err != nil {
		return nil, root, false
	}
	empty, err := converter.ObjectToTyped(&unstructured.Unstructured{Object: map[string]any{}})
	if err != nil {
		return nil, root, false
	}
	atom, _ := empty.Schema().Resolve(empty.TypeRef())
	return empty.Schema(), empty.TypeRef(), atom.Map != nil && len(atom.Fields) > 0
}

// dropTypedNulls follows Go's decoding: a null field is unset, and a null in a map or a list is the zero value.
// It returns what takes the place of value.
func dropTypedNulls(types *smd.Schema, ref smd.TypeRef, value any) any {
	atom, _ := types.Resolve(ref)
	if value == nil {
		return zeroValue(ref, atom)
	}
	if atom.Scalar != nil {
		return value // This includes raw JSON, which is stored as it is.
	}
	if items := jsonvalue.List(value); atom.List != nil {
		for i := range items {
			items[i] = dropTypedNulls(types, atom.List.ElementType, items[i])
		}
	}
	if fields := jsonvalue.Object(value); atom.Map != nil {
		for key, item := range fields {
			field, isField := atom.FindField(key)
			switch {
			case len(atom.Fields) == 0:
				fields[key] = dropTypedNulls(types, atom.Map.ElementType, item)
			case item == nil:
				if ref.NamedType == nil || !mergeschema.KeepsNull(*ref.NamedType, key) {
					delete(fields, key)
				}
			case isField:
				fields[key] = dropTypedNulls(types, field.Type, item)
			}
		}
	}
	return value
}

func zeroValue(ref smd.TypeRef, atom smd.Atom) any {
	switch {
	case ref.NamedType != nil && strings.HasSuffix(*ref.NamedType, ".Quantity"):
		return "0"
	case atom.Scalar == nil && atom.Map != nil:
		return map[string]any{}
	case atom.Scalar == nil:
		return nil
	}
	return map[smd.Scalar]any{smd.String: "", smd.Numeric: int64(0), smd.Boolean: false}[*atom.Scalar]
}

// dropCustomNulls drops the null fields that an OpenAPI schema describes and does not mark as nullable.
func dropCustomNulls(openAPI map[string]any, value any) {
	for _, item := range jsonvalue.List(value) {
		dropCustomNulls(jsonvalue.Object(openAPI, "items"), item)
	}
	fields := jsonvalue.Object(value)
	for key, item := range fields {
		property := jsonvalue.Object(openAPI, "properties", key)
		if property == nil {
			property = jsonvalue.Object(openAPI, "additionalProperties")
		}
		if item == nil && property != nil && property["nullable"] != true {
			delete(fields, key)
		}
		dropCustomNulls(property, item)
	}
}

// fillEmptyMaps is for a kind whose schema is unknown. As in Kyverno's CLI, a key such as "matchLabels:" with nothing
// under it is an empty map.
func fillEmptyMaps(value any) {
	for _, item := range jsonvalue.List(value) {
		fillEmptyMaps(item)
	}
	fields := jsonvalue.Object(value)
	for key, item := range fields {
		if item == nil && slices.Contains([]string{"annotations", "data", "labels", "matchLabels", "nodeSelector"}, key) {
			fields[key] = map[string]any{}
		}
		fillEmptyMaps(item)
	}
}
