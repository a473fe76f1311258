package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/services/decryption/internal/child"
	"github.com/plimsoll-io/plimsoll/services/decryption/internal/problem"
	"github.com/plimsoll-io/plimsoll/shared/encryption/razee"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// reachable checks a path from the status, which others may have written, as a document would be.
func (p *pass) reachable(path string) (kube.Ref, bool) {
	ref, ok := child.ParsePath(path)
	return ref, ok && p.scope.Check(ref) == nil
}

// takeOver comes before the key is read, so that razee's plaintext annotations go even if that fails.
func (p *pass) takeOver(ctx context.Context) {
	for _, path := range slices.Sorted(maps.Keys(p.inventory)) {
		entry := p.inventory[path]
		ref, ok := p.reachable(path)
		if !ok || !entry.FromRazee() {
			continue
		}
		switch result, err := p.writer.TakeOver(p.scope.Acting(ctx), ref, entry); {
		case err != nil:
			p.fail(problem.Of(err).While("Failed to take over %q", path))
		case result.Action != child.NotOwned && result.Action != child.Absent:
			entry.UID = result.UID
			p.inventory[path] = entry
		}
	}
}

// repairsFirst moves deleted and edited children to the front, so that they do not wait for the others. Otherwise the order stays.
func (p *pass) repairsFirst(children []wanted) []wanted {
	var first, rest []wanted
	for _, w := range children {
		if p.marks.Disturbed(w.ref) {
			first = append(first, w)
		} else {
			rest = append(rest, w)
		}
	}
	return append(first, rest...)
}

// apply returns the UIDs of the children, or an error if the pass must stop.
func (p *pass) apply(ctx context.Context, children []wanted) (inUse map[string]bool, _ error) {
	inUse = make(map[string]bool, len(children))
	before := maps.Clone(p.inventory)
	for i, w := range children {
		var entry *razee.Entry
		if known, listed := before[w.path]; listed {
			entry = &known
		}
		var announceErr error
		announce := func() error {
			announceErr = p.announce(ctx, children[i:])
			if announceErr != nil {
				return errParentChanged
			}
			return nil
		}
		object, failure := decode(w.document)
		if failure != nil {
			return nil, failure
		}
		mark := p.marks.Child(w.ref)
		result, err := p.writer.Apply(p.scope.Acting(ctx), w.ref, object, entry, announce)
		switch {
		case errors.Is(announceErr, errParentChanged) || ctx.Err() != nil:
			return nil, errParentChanged
		case announceErr != nil:
			p.fail(problem.Of(announceErr).While("Failed to list the children in the status"))
			return nil, nil
		}
		if result.Action == child.NotOwned {
			mark.Unwatched()
		} else if result.Version != "" {
			mark.Saw(result.Version)
		}
		if entry == nil && result == (child.Result{}) {
			// It could not even be read. An entry that was announced for it could never be pruned.
			delete(p.inventory, w.path)
		}
		p.note(w, result, err)
		inUse[result.UID] = true
	}
	return inUse, nil
}

// announce stores that the first of the children is about to be written. It includes the rest, to save writes.
func (p *pass) announce(ctx context.Context, children []wanted) error {
	if p.parent.Status.Children[children[0].path].Pending {
		return nil
	}
	status := p.parent.Status
	status.Children = maps.Clone(p.inventory)
	for i, w := range children {
		if entry, listed := p.inventory[w.path]; i == 0 || !listed || !entry.FromRazee() {
			status.Children[w.path] = p.entry(w, entry.UID, true)
		}
	}
	err := p.store(ctx, status)
	if err == nil {
		maps.Copy(p.inventory, status.Children)
	}
	return err
}

func (p *pass) entry(w wanted, uid string, pending bool) razee.Entry {
	return razee.Entry{Reconcile: w.reconcile, User: cmp.Or(p.scope.User, razee.OwnIdentity), UID: uid, Pending: pending}
}

// note leaves the entry of a child that failed as it is: a write that timed out may yet have happened.
func (p *pass) note(w wanted, result child.Result, err error) {
	switch {
	case result.Action == child.NotOwned:
		delete(p.inventory, w.path)
	case result.UID != "":
		p.inventory[w.path] = p.entry(w, result.UID, false)
	}
	if err != nil {
		p.fail(problem.Of(err).While("Failed to apply child %q", w))
		return
	}
	p.counts[result.Action]++
	if result.Action == child.Paused {
		p.paused = append(p.paused, w.String())
	}
}

// prune deletes what the inventory has beyond the children. It acts as the parent's present user, whom the author
// was checked for, and never as the one in an entry.
func (p *pass) prune(ctx context.Context, children []wanted, inUse map[string]bool) {
	dropped := maps.Clone(p.inventory)
	for _, w := range children {
		delete(dropped, w.path)
	}
	for _, path := range slices.Sorted(maps.Keys(dropped)) {
		entry, result := dropped[path], child.Result{Action: child.NotOwned}
		var err error
		ref, ok := p.reachable(path)
		if !strings.EqualFold(cmp.Or(entry.Reconcile, "true"), "true") {
			result.Action = child.Kept
		} else if ok {
			result, err = p.writer.Delete(p.scope.Acting(ctx), ref, entry, inUse)
		}
		if err != nil {
			failure := problem.Of(err)
			entry.Action, entry.State, entry.Error = "delete", "fail", razee.Text(failure.Message)
			p.inventory[path] = entry
			p.fail(failure.While("Failed to delete child %q", path))
			continue
		}
		delete(p.inventory, path)
		switch result.Action {
		case child.Deleted:
			p.counts[child.Deleted]++
		case child.NotOwned:
			p.event(true, "NotDeleted", fmt.Sprintf("%q was left in place: it is not marked as this EncryptedResource's, or is out of its reach", path))
		}
	}
}
