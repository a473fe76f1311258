package admitted

import (
	"maps"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// masked returns an object that can hold secrets with its fields, but without their values. A checksum has no key, so
// a short value could be guessed from it. Annotations go too, because kubectl copies the whole object into one.
func masked(object map[string]any) map[string]any {
	metadata := map[string]any{}
	maps.Copy(metadata, jsonvalue.Object(object, "metadata"))
	metadata["annotations"] = mask(metadata["annotations"])
	shown := jsonvalue.Object(mask(object))
	shown["metadata"] = metadata
	return shown
}

func mask(value any) any {
	switch value := value.(type) {
	case nil, bool:
		return value
	case map[string]any:
		shown := make(map[string]any, len(value))
		for key, inner := range value {
			shown[key] = mask(inner)
		}
		return shown
	case []any:
		shown := make([]any, len(value))
		for i, item := range value {
			shown[i] = mask(item)
		}
		return shown
	}
	if value == "" {
		// The API server may drop it.
		return value
	}
	return "*"
}
