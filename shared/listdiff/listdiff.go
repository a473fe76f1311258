// Package listdiff finds what differs between two versions of a long list.
package listdiff

// Diff returns the items that only one of the lists has. It is quickest if the rest are in the same order.
func Diff[T comparable](old, next []T) (removed, added []T) {
	for len(old) > 0 && len(next) > 0 && old[0] == next[0] {
		old, next = old[1:], next[1:]
	}
	for len(old) > 0 && len(next) > 0 && old[len(old)-1] == next[len(next)-1] {
		old, next = old[:len(old)-1], next[:len(next)-1]
	}
	return without(old, next), without(next, old)
}

func without[T comparable](list, other []T) (rest []T) {
	excluded := make(map[T]bool, len(other))
	for _, item := range other {
		excluded[item] = true
	}
	for _, item := range list {
		if !excluded[item] {
			rest = append(rest, item)
		}
	}
	return rest
}
