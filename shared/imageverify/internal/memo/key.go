package memo

import (
	"crypto/sha256"
	"encoding/binary"
	"slices"
)

// Key is the hash of everything that a value depends on.
type Key [sha256.Size]byte

// Parts collects what goes into a Key. Different sequences of parts give different keys.
type Parts []byte

// Text adds strings.
func (p Parts) Text(texts ...string) Parts {
	for _, text := range texts {
		p = append(p.Number(len(text)), text...)
	}
	return p
}

// Number adds a number.
func (p Parts) Number(n int) Parts { return binary.AppendVarint(p, int64(n)) }

// Flag adds booleans.
func (p Parts) Flag(flags ...bool) Parts {
	for _, flag := range flags {
		if flag {
			p = append(p, 1)
		} else {
			p = append(p, 0)
		}
	}
	return p
}

// Map adds a map, in the order of its keys.
func (p Parts) Map(pairs map[string]string) Parts {
	names := make([]string, 0, 8)
	for name := range pairs {
		names = append(names, name)
	}
	slices.Sort(names)
	p = p.Number(len(names))
	for _, name := range names {
		p = p.Text(name, pairs[name])
	}
	return p
}

// With adds another key.
func (p Parts) With(key Key) Parts { return append(p, key[:]...) }

// Key returns the key.
func (p Parts) Key() Key { return sha256.Sum256(p) }

// KeyOf returns the key of some strings.
func KeyOf(texts ...string) Key { return make(Parts, 0, 256).Text(texts...).Key() }
