// Package jsonvalue reads decoded JSON by path. A missing key, or a value of another type, gives the zero value.
package jsonvalue

// Get follows keys through nested objects, and returns nil where one is missing.
func Get(value any, keys ...string) any {
	for _, key := range keys {
		object, _ := value.(map[string]any)
		value = object[key]
	}
	return value
}

// Object returns the object at keys, or nil.
func Object(value any, keys ...string) map[string]any {
	object, _ := Get(value, keys...).(map[string]any)
	return object
}

// List returns the list at keys, or nil.
func List(value any, keys ...string) []any {
	list, _ := Get(value, keys...).([]any)
	return list
}

// String returns the string at keys, or "".
func String(value any, keys ...string) string {
	s, _ := Get(value, keys...).(string)
	return s
}
