package mergeschema

import (
	_ "embed"
	"strings"
)

// nulls holds on each line a built-in type and one of its fields, for which KeepsNull is true.
//
//go:embed nulls.txt
var nulls string

// KeepsNull reports whether the API server writes a field of a built-in type as null when it is unset, as it
// does the rules of a Role. It leaves out nearly all others.
func KeepsNull(typeName, field string) bool {
	return strings.Contains(nulls, typeName+" "+field+"\n")
}
