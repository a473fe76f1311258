package pattern

import "strings"

// Anchor is a mark around a key that changes what the key asks for.
type Anchor uint8

// The anchors.
const (
	None        Anchor = iota
	Condition          // (key): the siblings apply only if this matches
	Equality           // =(key): must match if it is present
	Negation           // X(key): must be absent
	Existence          // ^(key): some element of the list must match
	Global             // <(key): the whole pattern applies only if this matches
	AddIfAbsent        // +(key): for mutation only
)

// anchors is keyed by what stands before the parenthesis. It is never modified.
var anchors = map[string]Anchor{"": Condition, "=": Equality, "X": Negation, "^": Existence, "<": Global, "+": AddIfAbsent}

// ParseKey splits a pattern's key into its anchor and the key in the object.
func ParseKey(key string) (Anchor, string) {
	trimmed := strings.TrimSpace(key)
	mark, rest, opened := strings.Cut(trimmed, "(")
	name, closed := strings.CutSuffix(rest, ")")
	if !opened || !closed || name == "" || anchors[mark] == None {
		return None, key
	}
	return anchors[mark], name
}
