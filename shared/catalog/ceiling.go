package catalog

import (
	"log/slog"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// ceiling decides which namespaces of one kind are loaded. It goes only by what is stored, so all replicas agree.
// The store applies the same limit to the bytes of documents, and this adds what they take once compiled.
type ceiling struct {
	quota    Quota
	compiler *engine.Compiler
	// substitutes are the entries that were last put in the place of others.
	substitutes map[substitution]*Entry
}

type substitution struct {
	entry *Entry
	role  role
}

// role is why an entry has a substitute.
type role int

const (
	compiledLate role = iota
	unloaded
	// standingIn is unloaded, and carries the stand-in for the whole namespace.
	standingIn
)

// apply takes all the items of a kind, sorted by namespace, and returns those to use.
func (c *ceiling) apply(items []storeclient.Item[*Entry], log *slog.Logger) []storeclient.Item[*Entry] {
	if c.quota == (Quota{}) {
		return items
	}
	items, before := slices.Clone(items), c.substitutes
	c.substitutes = map[substitution]*Entry{}
	for rest := items; len(rest) > 0; {
		end := slices.IndexFunc(rest, func(item storeclient.Item[*Entry]) bool { return item.Namespace != rest[0].Namespace })
		if end < 0 {
			end = len(rest)
		}
		c.applyToNamespace(rest[:end], before, log)
		rest = rest[end:]
	}
	return items
}

func (c *ceiling) applyToNamespace(items []storeclient.Item[*Entry], before map[substitution]*Entry, log *slog.Logger) {
	size, withheld, first := 0, false, -1
	for i, item := range items {
		size, withheld = size+item.Value.Size, withheld || item.Value.withheld
		if first < 0 && !item.Value.Ignored {
			first = i
		}
	}
	// The store may have left out others, which need not be ignored as these are.
	if first < 0 && withheld && len(items) >= ceilingFactor*c.quota.Count {
		first = 0
	}
	over := withheld || size > ceilingFactor*c.quota.Bytes || len(items) > ceilingFactor*c.quota.Count
	for i, item := range items {
		key := substitution{entry: item.Value}
		switch {
		case over && i == first:
			key.role = standingIn
		case over && !item.Value.Ignored:
			key.role = unloaded
		case item.Value.compileLate == nil:
			continue
		}
		next := before[key]
		if next == nil {
			next = c.substitute(key, log)
		}
		c.substitutes[key], items[i].Value = next, next
	}
}

func (c *ceiling) substitute(s substitution, log *slog.Logger) *Entry {
	e := *s.entry
	if s.role == compiledLate {
		e.Policy = e.compileLate()
		return &e
	}
	e.Policy, e.Problem, e.Ignored, e.untrusted, e.findings = nil, c.quota.OverCeiling(e.Kind, e.Object.Namespace), false, false, nil
	if s.role == standingIn {
		e.Policy = c.compiler.StandInUnread(e.Kind, e.Object.Namespace, e.Object.Name, e.Problem)
		log.Error("a namespace is over its quota", "kind", e.Kind.Kind, "namespace", e.Object.Namespace, "error", e.Problem)
	}
	return &e
}
