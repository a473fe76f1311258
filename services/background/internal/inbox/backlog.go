package inbox

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/shared/backoff"
	"github.com/plimsoll-io/plimsoll/shared/forwarded"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/secretmap"
)

// The backlog is read often after a change of leader or while it shrinks, and ever more rarely otherwise.
const (
	firstPause   = 500 * time.Millisecond
	longestPause = 30 * time.Second
)

// Expect says whether any rule needs requests. While none does, an empty backlog is not read again.
func (in *Inbox) Expect(expecting bool) {
	was := in.expecting.Swap(expecting)
	if was != expecting {
		in.backlogChanged.Raise()
	}
}

// IsCrowding reports whether a request takes up room in a part of the backlog that is running out of it.
func (in *Inbox) IsCrowding(r *Request) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return r.crowding
}

// FollowBacklog takes in the requests that admission has stored, and removes those that are done, until ctx ends.
func (in *Inbox) FollowBacklog(ctx context.Context) {
	backlog := forwarded.Backlog(in.config.Cluster, in.config.Namespace)
	var pauses backoff.Retry
	for ctx.Err() == nil {
		var errs error
		left := 0
		for index := range backlog.Shards {
			count, err := in.readShard(ctx, backlog, index)
			left, errs = left+count, errors.Join(errs, err)
		}
		if errs != nil && ctx.Err() == nil {
			in.config.Log.Warn("the requests that admission has stored are held up", "error", errs)
		}
		due := time.After(pauses.Fail(firstPause, longestPause))
		if left == 0 && !in.expecting.Load() {
			due = nil
		}
		select {
		case <-due:
		case <-in.backlogChanged:
			pauses.Reset()
			backoff.Sleep(ctx, pauses.Fail(firstPause, longestPause))
		case <-ctx.Done():
		}
	}
}

// readShard returns how many requests are left in it.
func (in *Inbox) readShard(ctx context.Context, backlog secretmap.Map, index int) (int, error) {
	shard, err := backlog.Read(ctx, index)
	if err != nil {
		return 0, err
	}
	byObject := map[string][]string{}
	for _, key := range slices.Sorted(maps.Keys(shard.Packed)) {
		object := forwarded.Key(key).Object()
		byObject[object] = append(byObject[object], key)
	}
	var finished []string
	for _, keys := range byObject {
		finished = append(finished, in.load(ctx, shard, keys)...)
	}
	err = shard.Delete(ctx, finished...)
	return len(shard.Packed), err
}

// load takes in the requests about one object, if there is room, and returns the keys that can be removed.
func (in *Inbox) load(ctx context.Context, shard *secretmap.Shard, keys []string) (finished []string) {
	var (
		fresh     []*Request
		witnesses []string
	)
	used, limit := shard.Share(forwarded.Key(keys[0]).Tenant())
	crowded := used > limit/2
	for _, key := range keys {
		switch pending, done := in.noteStored(forwarded.Key(key), crowded); {
		case pending:
			continue
		case done:
			finished = append(finished, key)
			continue
		case !in.hasRoom(forwarded.Key(key)):
			return finished
		}
		r, err := unpack(shard.Packed[key])
		if err != nil || string(r.Key) != key {
			in.config.Log.Error("removing a stored request that cannot be read", "from", shard.String(), "key", key, "error", err)
			finished = append(finished, key)
			continue
		}
		r.stored, r.crowding = true, crowded
		// Judge tries again, and its error reaches the policy's status.
		_ = in.verify(ctx, r)
		if len(r.Rules) == 0 {
			witnesses = append(witnesses, key)
		}
		fresh = append(fresh, r)
	}
	slices.SortStableFunc(fresh, func(a, b *Request) int { return cmp.Compare(a.From, b.From) })
	in.add(fresh...)
	if len(finished)+len(witnesses) == len(keys) {
		// Witnesses stay as long as a request with rules does, since the next leader would need them too.
		return keys
	}
	return finished
}

func (in *Inbox) noteStored(key forwarded.Key, crowded bool) (pending, done bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if r := in.pending[key]; r != nil {
		r.stored, r.crowding = true, crowded
		return true, false
	}
	return false, in.done[key] || in.olderDone[key]
}

func unpack(packed []byte) (*Request, error) {
	value, err := secretmap.Unpack(packed)
	if err != nil {
		return nil, err
	}
	var message backgroundv1.ForwardRequest
	if err := proto.Unmarshal(value, &message); err != nil {
		return nil, err
	}
	decoded, err := policy.DecodeReview(message.GetReview())
	if err != nil {
		return nil, err
	}
	return newRequest(&message, decoded), nil
}
