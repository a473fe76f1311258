package generate

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"

	"github.com/plimsoll-io/plimsoll/services/background/internal/ledger"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/secretmap"
)

const memoryShards = 8

// requestMemory holds, for each synchronized rule that needs requests, the last one that it acted on for each trigger. They
// are in Secrets, since a request names a user and may hold the old content of a Secret.
type requestMemory struct {
	secrets secretmap.Map
	// shards is nil until a rule needs it. Only the leader writes, so it stays current.
	shards []*secretmap.Shard
	// forgotten holds the keys that have yet to be deleted.
	forgotten map[string]bool
}

func newMemory(client secretmap.Client, namespace string) *requestMemory {
	return &requestMemory{
		secrets:   secretmap.Map{Client: client, Namespace: namespace, Name: "plimsoll-trigger-requests", Shards: memoryShards},
		forgotten: map[string]bool{},
	}
}

// remembered is the part of a request that the stored trigger cannot tell.
type remembered struct {
	Trigger   ledger.Object    `json:"trigger"`
	Operation policy.Operation `json:"operation"`
	UID       string           `json:"uid,omitempty"`
	User      policy.User      `json:"user"`
	Options   map[string]any   `json:"options,omitempty"`
	OldObject map[string]any   `json:"oldObject,omitempty"`
	// From is the revision that the request started from.
	From uint64 `json:"from,omitempty"`
	// Policy is the UID and generation of the policy that it was made under.
	Policy string `json:"policy"`
	// Inferred is set if the request was worked out from its objects. It then says how much of the request is known.
	Inferred *policy.RequestUse `json:"inferred,omitempty"`
}

func (r *rule) policyVersion() string { return fmt.Sprint(r.entry.Object.UID, "/", r.entry.Generation) }

// remembers reports whether the rule needs a request to keep its objects in line.
func (r *rule) remembers() bool { return r.synchronizes() && r.Effect.NeedsRequest }

func memorySuffix(ruleKey string) string { return fmt.Sprintf(".%.8x", sha256.Sum256([]byte(ruleKey))) }

func (m *requestMemory) load(ctx context.Context) error {
	if m.shards != nil {
		return nil
	}
	shards := make([]*secretmap.Shard, m.secrets.Shards)
	for i := range shards {
		var err error
		shards[i], err = m.secrets.Read(ctx, i)
		if err != nil {
			return err
		}
	}
	m.shards = shards
	return nil
}

func (m *requestMemory) packed(key string) []byte {
	if m.shards == nil || m.forgotten[key] {
		return nil
	}
	return m.shards[m.secrets.IndexOf(key)].Packed[key]
}

func (m *requestMemory) has(r *rule, uid string) bool {
	return r.remembers() && m.packed(uid+memorySuffix(r.key)) != nil
}

// recall returns nil if there is no such request, or it cannot be read.
func (m *requestMemory) recall(r *rule, uid string) *remembered {
	if !m.has(r, uid) {
		return nil
	}
	var known remembered
	value, err := secretmap.Unpack(m.packed(uid + memorySuffix(r.key)))
	if err != nil || json.Unmarshal(value, &known) != nil {
		return nil
	}
	return &known
}

func (m *requestMemory) put(ctx context.Context, r *rule, known *remembered) error {
	value, err := json.Marshal(known)
	if err != nil {
		return err
	}
	key := known.Trigger.UID + memorySuffix(r.key)
	if err := m.shards[m.secrets.IndexOf(key)].Put(ctx, key, value); err != nil {
		return fmt.Errorf("the request is not kept, so its objects may not be restored or updated: %w", err)
	}
	delete(m.forgotten, key)
	return nil
}

// triggersOf returns the UIDs of the triggers that a rule has a request for.
func (m *requestMemory) triggersOf(ruleKey string) (uids []string) {
	suffix := memorySuffix(ruleKey)
	for _, shard := range m.shards {
		for key := range shard.Packed {
			if uid, found := strings.CutSuffix(key, suffix); found && !m.forgotten[key] {
				uids = append(uids, uid)
			}
		}
	}
	return uids
}

// forget takes effect at once, and is written by flush.
func (m *requestMemory) forget(ruleKey, uid string) {
	if key := uid + memorySuffix(ruleKey); m.packed(key) != nil {
		m.forgotten[key] = true
	}
}

// forgetRule deletes all the requests of a rule.
func (m *requestMemory) forgetRule(ctx context.Context, ruleKey string) error {
	if err := m.load(ctx); err != nil {
		return err
	}
	for _, uid := range m.triggersOf(ruleKey) {
		m.forget(ruleKey, uid)
	}
	return m.flush(ctx)
}

func (m *requestMemory) flush(ctx context.Context) error {
	byShard := map[int][]string{}
	for key := range m.forgotten {
		index := m.secrets.IndexOf(key)
		byShard[index] = append(byShard[index], key)
	}
	for index, keys := range byShard {
		if err := m.shards[index].Delete(ctx, keys...); err != nil {
			return err
		}
		for _, key := range keys {
			delete(m.forgotten, key)
		}
	}
	return nil
}

// openMemory loads the requests of a rule that needs them, and deletes those of one that no longer does.
func (s *session) openMemory(ctx context.Context, r *rule, record *ledger.Rule) error {
	var err error
	switch {
	case r.remembers():
		err = s.tracking.memory.load(ctx)
	case record.Remembers:
		err = s.tracking.memory.forgetRule(ctx, r.key)
	}
	if err == nil && record.Remembers != r.remembers() {
		record.Remembers, s.tracking.ledger.unsaved = r.remembers(), true
	}
	return err
}

// remember keeps the request that the rule is about to act on, without its object, which can be read again.
func (g *generation) remember(ctx context.Context, inferred *policy.RequestUse) error {
	known := &remembered{
		Trigger: ledger.ObjectAt(g.at, g.job.uid), Operation: g.request.Operation, UID: g.request.UID, User: g.request.User,
		Options: g.request.Options, Policy: g.rule.policyVersion(), Inferred: inferred,
	}
	if g.job.request != nil {
		known.From = g.job.request.From
	}
	if g.job.request != nil && g.request.OldObject != nil && g.rule.Effect.Uses == policy.UsesAnything {
		known.OldObject = runtime.DeepCopyJSON(g.request.OldObject)
		unstructured.RemoveNestedField(known.OldObject, "metadata", "managedFields")
	}
	if err := g.mayWrite(); err != nil {
		return err
	}
	return g.tracking.memory.put(ctx, g.rule, known)
}
