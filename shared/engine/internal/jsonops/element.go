package jsonops

// ElementKey says which element of a list this is, in a way that outlasts a change of order: an object's name, or a
// scalar's own text. Objects without a name all have the key "*", so they can only be counted.
func ElementKey(element any) string {
	if object, ok := element.(map[string]any); ok {
		element = object["name"]
	}
	if key := ScalarText(element); key != "" {
		return key
	}
	return "*"
}
