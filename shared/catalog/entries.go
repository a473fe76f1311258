package catalog

import (
	"cmp"
	"fmt"
	"log/slog"
	"path"
	"slices"
	"sync/atomic"

	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// kindEntries is what is in force of one kind.
type kindEntries struct {
	*KindView[*Entry]

	ceiling ceiling
	// changed is set when the view has news. readWith is the discovery of the last read, if that succeeded.
	changed  atomic.Bool
	readWith *discovery.Index

	// parent is the document that defines the kind, if one does.
	parent *Entry
	// seen is nil until the first complete set.
	seen    map[*Entry]bool
	inForce []*Entry
}

func keyOf(e *Entry) storeclient.Key {
	return storeclient.Key{Namespace: e.Object.Namespace, Name: e.Object.Name}
}

// update takes a complete set, and reports each version that is new and cannot run as written.
func (k *kindEntries) update(items []storeclient.Item[*Entry], log *slog.Logger) {
	items = k.ceiling.apply(items, log)
	// Only a file's earlier version can stay in force.
	previous := map[storeclient.Key]*Entry{}
	for _, e := range k.inForce {
		if e.file != "" {
			previous[keyOf(e)] = e
		}
	}
	seen, refusedFiles := make(map[*Entry]bool, len(items)), map[string]bool{}
	inForce := make([]*Entry, 0, len(items))
	for _, item := range items {
		e := item.Value
		chosen, verdict := k.choose(e, previous[keyOf(e)])
		if !k.seen[e] {
			report(log, e, verdict)
		}
		seen[e] = true
		delete(previous, keyOf(e))
		if chosen == nil {
			refusedFiles[e.file] = true
		} else {
			inForce = append(inForce, chosen)
		}
	}
	// An edit that both renames and breaks a policy must not drop it.
	for _, e := range previous {
		if refusedFiles[e.file] {
			inForce = append(inForce, e)
		}
	}
	slices.SortStableFunc(inForce, func(a, b *Entry) int {
		return cmp.Or(cmp.Compare(a.Object.Namespace, b.Object.Namespace), cmp.Compare(a.Object.Name, b.Object.Name))
	})
	k.seen, k.inForce = seen, inForce
}

// choose picks the version to run, if any. It refuses a bad change to a file, as the policy webhook does in a cluster.
func (k *kindEntries) choose(e, previous *Entry) (chosen *Entry, verdict string) {
	switch {
	case e.Problem == nil:
		return e, ""
	case !IsRun(k.Kind):
		return e, "a document is not in force"
	case e.file != "" && previous != nil && previous.Problem == nil:
		return previous, "refused an invalid edit; the previous version stays in force"
	case e.file != "" && previous == nil && k.seen != nil:
		return nil, "refused an invalid document"
	case k.Kind.Role == engine.RolePolicy || k.Kind.Role == engine.RoleAuthorization:
		return e, "a policy is invalid; where it would enforce, its failurePolicy applies"
	}
	return e, "an invalid document is not in force"
}

func report(log *slog.Logger, e *Entry, verdict string) {
	about := []any{"kind", e.Kind.Kind, "name", path.Join(e.Object.Namespace, e.Object.Name)}
	if e.Ignored {
		log.Info("a document is left to another engine", append(about, "label", policy.IgnoreLabel)...)
	}
	if e.untrusted {
		log.Warn("an exception is not honoured, because its namespace is not in --exception-namespaces", about...)
	}
	for _, f := range e.findings {
		attrs := slices.Concat(about, []any{"field", f.field, "error", f.detail})
		if e.file != "" {
			attrs = append(attrs, "at", fmt.Sprintf("%s:%d", e.file, f.line))
		}
		log.Error(verdict, attrs...)
	}
	if e.Problem == nil && e.Policy != nil && e.file != "" {
		for _, warning := range e.Policy.Info().Warnings {
			log.Warn("a policy may not do what was meant", slices.Concat(about, []any{"warning", warning, "at", e.file})...)
		}
	}
}
