package grpcapi

import (
	"context"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
)

const (
	// watchPace gathers a burst of edits into one message.
	watchPace = 100 * time.Millisecond
	// heartbeat is also how often a watcher's credentials and rights are checked.
	heartbeat = 5 * time.Second
)

// watcher is one WatchPolicies call. It queues nothing: a slow caller skips to the latest state.
type watcher struct {
	server  *Server
	request *policyv1.WatchPoliciesRequest
	stream  grpc.ServerStreamingServer[policyv1.WatchPoliciesResponse]
	// holds is what the caller has been sent, as of revision.
	holds    map[string]sentPolicy
	revision string
}

type sentPolicy struct {
	ref      *policyv1.PolicyRef
	revision string
}

// WatchPolicies implements the gRPC method.
func (s *Server) WatchPolicies(request *policyv1.WatchPoliciesRequest, stream grpc.ServerStreamingServer[policyv1.WatchPoliciesResponse]) error {
	ctx, w := stream.Context(), &watcher{server: s, request: request, stream: stream, holds: map[string]sentPolicy{}}
	pace := time.NewTicker(watchPace)
	defer pace.Stop()
	for due := time.Now(); ; {
		if beat := !time.Now().Before(due); beat || s.config.Policies.Current().Revision() != w.revision {
			if err := w.catchUp(ctx, beat); err != nil {
				return err
			}
			if beat {
				due = time.Now().Add(heartbeat)
			}
		}
		select {
		case <-pace.C:
		case <-s.stopping:
			return shuttingDown()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// catchUp sends what has changed for the caller, or else a heartbeat if one is due.
func (w *watcher) catchUp(ctx context.Context, beat bool) error {
	if _, err := w.server.authenticate(ctx); err != nil {
		return err
	}
	current, used, err := w.server.current()
	if err != nil {
		return err
	}
	entries, withheld, err := w.server.visible(ctx, current, w.request.GetFilter(), "watch")
	if err != nil {
		return err
	}
	w.revision = used.GetRevision()
	changed, removed := w.difference(entries)
	if !beat && len(changed)+len(removed) == 0 {
		return nil
	}
	for {
		message := &policyv1.WatchPoliciesResponse{WithheldKinds: withheld, Snapshot: used}
		message.Changed, changed = pageOf(changed, maxPageSize, w.request.GetIncludeDocuments())
		count := min(len(removed), maxPageSize)
		message.Removed, removed = removed[:count], removed[count:]
		message.Synced = len(changed)+len(removed) == 0
		if err := w.stream.Send(message); err != nil || message.GetSynced() {
			return err
		}
	}
}

func (w *watcher) difference(entries []listed) (changed []listed, removed []*policyv1.PolicyRef) {
	gone := maps.Clone(w.holds)
	for _, entry := range entries {
		delete(gone, entry.key)
		if revision := entry.Revision(); w.holds[entry.key].revision != revision {
			w.holds[entry.key] = sentPolicy{refTo(entry.Entry), revision}
			changed = append(changed, entry)
		}
	}
	for _, key := range slices.Sorted(maps.Keys(gone)) {
		delete(w.holds, key)
		removed = append(removed, gone[key].ref)
	}
	return changed, removed
}

func refTo(entry *catalog.Entry) *policyv1.PolicyRef {
	return &policyv1.PolicyRef{Group: entry.Kind.Group, Kind: entry.Kind.Kind, Namespace: entry.Object.Namespace, Name: entry.Object.Name}
}
