package generate

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/plimsoll-io/plimsoll/services/background/internal/generated"
	"github.com/plimsoll-io/plimsoll/services/background/internal/ledger"
	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/services/background/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/backoff"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/hold"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// rule is one rule with an Effect, across the versions of its policy.
type rule struct {
	*policy.Rule
	key    string
	entry  *catalog.Entry
	id     generated.RuleID
	signer generated.Signer
	// selectors holds the ObjectSelector of each of Targets.
	selectors []labels.Selector
	// record is nil until the ledger has this version of the policy.
	record *ledger.Rule
	// problem is why the ledger could not be updated, and opening says when to try again.
	problem *problem
	opening backoff.Retry

	queue queue
	// triggers says of each watch whether the rule has caught up with it.
	triggers map[*objectwatch.Watch]bool
	// catchUpCause is the cause of the jobs for the triggers that it catches up with.
	catchUpCause       cause
	generated, sources map[*objectwatch.Watch]bool
	// reads holds, by its UID, what each trigger's objects were copied from. Most triggers share lastReads.
	reads     map[string]*[]source
	lastReads *[]source
	// changed holds the sources that have changed since.
	changed map[source]cause
	// unlocated holds the UIDs of triggers that need a job, and have yet to be found. unlabelled is for those jobs.
	unlocated    map[string]cause
	unlabelled   map[string][]string
	listings     map[*listing]context.CancelFunc
	confirmation confirmation
	// absent counts how many of the objects that it read last did not exist.
	absent       int
	repairs      map[string]*backoff.Retry
	repairsSwept time.Time
	progress     progress
	// results holds, by its UID, a digest of the result that was last reported on each trigger of a synchronized rule.
	results map[string]uint64
	// reported is the problem that status names.
	reported *problem
	// warned is when an Event last told of a problem that status does not name yet.
	warned time.Time
}

// ruleSet is the rules of one snapshot.
type ruleSet struct {
	snapshot *snapshot.Snapshot
	set      *engine.Set
	byKey    map[string]*rule
	byID     map[generated.RuleID][]*rule
}

func (r *rule) synchronizes() bool { return r.Effect.Synchronize }

// covers reports whether the rule's objects can be in a namespace. The labels of a CEL policy do not say.
func (r *rule) covers(namespace string) bool {
	return r.entry.Object.Namespace == "" || r.entry.Object.Namespace == namespace
}

func (r *rule) isCEL() bool { return r.Name == "" }

func keyOf(kind, namespace, name, rule string) string {
	return fmt.Sprintf("%s/%s/%s/%s", kind, namespace, name, rule)
}

// hasEffects reports whether an entry compiled, and has a rule for this controller.
func hasEffects(entry *catalog.Entry) bool {
	if entry.Problem != nil || entry.Policy == nil {
		return false
	}
	return slices.ContainsFunc(entry.Policy.Info().Rules, func(r policy.Rule) bool { return r.Effect != nil })
}

// holdOn returns nil unless a compiled policy was stored without passing the check on its author. The rules of such
// a policy do nothing, and what they generated earlier stays.
func holdOn(entry *catalog.Entry) *problem {
	if err := hold.Check(entry.Policy.Info().Annotations); err != nil {
		return &problem{hold.Reason, err.Error()}
	}
	return nil
}

// loadPolicies replaces the rules with those of a snapshot. No job may be running whose entry it lacks.
func (s *session) loadPolicies(ctx context.Context, current *snapshot.Snapshot) {
	before := s.rules.byKey
	s.rules.snapshot, s.rules.byKey, s.rules.byID = current, map[string]*rule{}, map[generated.RuleID][]*rule{}
	var policies []*engine.Policy
	for _, entry := range current.Entries {
		if entry.Problem == nil && entry.Policy != nil && (entry.Kind.Role != engine.RolePolicy || hasEffects(entry) && holdOn(entry) == nil) {
			policies = append(policies, entry.Policy)
			s.addRules(ctx, entry, before)
		}
	}
	s.rules.set = engine.NewSet(policies)
	for key, r := range before {
		if s.rules.byKey[key] == nil {
			s.tracking.ledger.unsaved = r.advance(true) || s.tracking.ledger.unsaved
			s.requests.forget(r)
			r.stopListings()
		}
	}
	for key := range s.tracking.ledger.Rules {
		if s.rules.byKey[key] == nil {
			s.deleted.retries[key] = &backoff.Retry{}
		} else {
			delete(s.deleted.retries, key)
		}
	}
	s.config.Inbox.Expect(slices.ContainsFunc(slices.Collect(maps.Values(s.rules.byKey)), func(r *rule) bool { return len(r.Forwarded()) > 0 }))
	s.tracking.watches.closeUnused(s.rules.byKey)
}

func (s *session) addRules(ctx context.Context, entry *catalog.Entry, before map[string]*rule) {
	info := entry.Policy.Info()
	for i := range info.Rules {
		if info.Rules[i].Effect == nil {
			continue
		}
		key := keyOf(info.Kind.Kind, info.Namespace, info.Name, info.Rules[i].Name)
		r := before[key]
		if r == nil {
			r = &rule{
				key: key, id: generated.RuleIDOf(info.Namespace, info.Name, info.Rules[i].Name),
				signer:    generated.Signer{Secret: string(s.tracking.ledger.Metadata().GetUID()), Rule: key},
				generated: map[*objectwatch.Watch]bool{}, changed: map[source]cause{}, repairs: map[string]*backoff.Retry{}, results: map[string]uint64{},
			}
		}
		if r.entry == nil || r.entry.Generation != entry.Generation || r.entry.Object.UID != entry.Object.UID {
			// Record the old version's progress first, or the new one would act on changes that the old one skipped.
			s.tracking.ledger.unsaved = r.advance(true) || s.tracking.ledger.unsaved
			if !info.Rules[i].Effect.Synchronize {
				r.endSynchronizing()
			}
			r.record, r.opening, r.triggers, r.sources, r.reads = nil, backoff.Retry{}, nil, map[*objectwatch.Watch]bool{}, map[string]*[]source{}
			r.confirmation = confirmation{}
			r.stopListings()
			r.queue.refusal.Reset()
			r.queue.retryNow()
		} else if r.entry != entry {
			// Its labels or annotations may have taken its results out of the reports.
			clear(r.results)
		}
		if r.entry != entry {
			// Running jobs read these without the turn.
			r.entry, r.Rule, r.selectors = entry, &info.Rules[i], nil
			for _, target := range r.Targets {
				r.selectors = append(r.selectors, selectorOf(target.ObjectSelector))
			}
		}
		s.rules.byKey[key], s.rules.byID[r.id] = r, append(s.rules.byID[r.id], r)
		s.tracking.watches.watchTriggers(ctx, s.rules.snapshot.APIs, r)
	}
}

// prepare reports whether a rule's jobs can run.
func (s *session) prepare(ctx context.Context, r *rule) bool {
	if s.deleted.current == r.key {
		// It has come back while its objects were being deleted, which stops at the next one.
		return false
	}
	if r.record == nil && r.opening.IsDue() {
		r.problem = nil
		if err := s.open(ctx, r); err != nil {
			r.problem = problemOf(err)
			r.opening.Fail(firstRetry, longestRefusal)
		}
	}
	if r.record == nil {
		return false
	}
	// Until then, what the rule has generated is not known.
	for watch := range r.generated {
		if isLoading(watch) {
			return false
		}
	}
	s.catchUp(r)
	return true
}

// resync has synchronized rules, and mutations of all existing objects, look at their triggers again, for what no watch shows.
func (s *session) resync() {
	for _, r := range s.rules.byKey {
		why := rechecked
		switch {
		case r.record == nil:
			continue
		case r.Type == policy.MutateExisting && r.Effect.Existing:
			why = resynced
		case r.synchronizes():
			s.addOwners(r, rechecked)
		default:
			continue
		}
		for watch := range r.triggers {
			for key, version := range watch.Objects {
				if s.mayTrigger(r, watch, key, version) && (why == resynced || s.mayHaveActedOn(r, version)) {
					r.queue.add(trigger{watch: watch, Key: key, uid: version.UID}, why)
				}
			}
		}
	}
}

func (r *rule) String() string {
	return path.Join(r.entry.Object.Namespace, r.entry.Object.Name, r.Name)
}
