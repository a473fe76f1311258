package track

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/backoff"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

const (
	// maxNames is the store's limit. Parents that read other names are not watched.
	maxNames = 10000
	// New names cost the store a list, so they are gathered while one runs.
	listPatience = 3 * time.Second
	listPause    = 100 * time.Millisecond
)

// Run keeps the subscriptions in step with the marks until ctx ends. Children are those with the label.
func (t *Tracker) Run(ctx context.Context, store *storeclient.Client, label string) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-t.changed:
		}
		replaced, started := t.resubscribe(ctx, store, label)
		listing, cancel := context.WithTimeout(ctx, listPatience)
		for _, view := range started {
			_ = view.WaitSynced(listing) // One that cannot sync leaves its parents unwatched.
		}
		cancel()
		for _, view := range replaced {
			view.Close()
		}
		backoff.Sleep(ctx, listPause)
	}
}

func (t *Tracker) resubscribe(ctx context.Context, store *storeclient.Client, label string) (replaced, started []*storeclient.View[uint64]) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for from, w := range t.watches {
		unused := len(w.marks) == 0
		if (unused || w.stale) && w.view != nil {
			replaced = append(replaced, w.view)
		}
		if unused {
			delete(t.watches, from)
		}
		if unused || !w.stale {
			continue
		}
		subscription := storeclient.Subscription{
			Group: from.resource.Group, Version: from.resource.Version, Resource: from.resource.Resource,
			Fields: [][]string{{"metadata", "resourceVersion"}}, LabelSelector: label, Reason: "children",
		}
		if from.byName {
			w.names = namesOf(w)
			subscription.Names, subscription.LabelSelector, subscription.Reason = w.names, "", "keys and lock"
		}
		w.stale = false
		w.view = storeclient.Subscribe(ctx, store, subscription, storeclient.Handler[uint64]{
			Decode: versionOf,
			Notify: func(update storeclient.Update[uint64]) { t.notice(w, subscription.Names, update) },
		})
		started = append(started, w.view)
	}
	return replaced, started
}

func namesOf(w *watch) []string {
	names := map[string]bool{}
	for key := range w.marks {
		names[key.Name] = true
	}
	return slices.Sorted(maps.Keys(names))[:min(len(names), maxNames)]
}

// versionOf is zero for a resourceVersion that is not a number.
func versionOf(object storeclient.Object) uint64 {
	var head struct {
		Metadata struct {
			ResourceVersion uint64 `json:"resourceVersion,string"`
		} `json:"metadata"`
	}
	_ = json.Unmarshal(object.JSON, &head)
	return head.Metadata.ResourceVersion
}
