package generate

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// Jobs that run side by side have to give what they would one after the other. So an attempt notes what it looks up,
// and starts again if another job writes that before its own first write. Jobs of one rule also share answers: one that
// was asked for after a job got its cause is as good as the job's own.

const (
	// shareTime is how long an answer serves other jobs, unless a watch or a write shows a change before then.
	shareTime      = 2 * time.Second
	maxSharedReads = 32
	maxSharedBytes = 4 << 20
	// maxNotedReads is for one attempt. Past it, any write of its rule counts as one that it has read.
	maxNotedReads = 1024
)

// attemptReads is what an attempt has looked up.
type attemptReads struct {
	// changes has a key for each object or list, with what has happened to it since.
	changes map[source]cause
	// isOpaque is set after a lookup of which it is not known what it covers.
	isOpaque bool
	// overtaken holds the objects that another job has written since this one may have read them.
	overtaken map[source]bool
	// since is what a shared answer has to be later than, and latest is when the newest answer was asked for.
	since, latest moment
	// areSecondHand is set if the trigger or an answer was not read by this attempt.
	areSecondHand bool
}

// queriesCovering returns the object itself, and the lists that may hold it.
func queriesCovering(object source) [4]source {
	return [4]source{
		object, {object.resource, storeclient.Key{Namespace: object.Namespace}}, {object.resource, storeclient.Key{Name: object.Name}}, {resource: object.resource},
	}
}

// isOvertakenBy leaves out other rules' writes to a list, or one rule's bulk work could hold up another for long.
func (a *attempt) isOvertakenBy(w *write) bool {
	if w.by == a {
		return false
	}
	isSameRule := w.by != nil && w.by.rule == a.rule
	for _, query := range queriesCovering(w.target()) {
		if _, hasRead := a.reads.changes[query]; hasRead && (isSameRule || query.Name != "") {
			return true
		}
	}
	return isSameRule && a.reads.isOpaque
}

// checkReads returns errLater if the attempt must not write, because another job has changed what it read.
func (a *attempt) checkReads() error {
	if len(a.reads.overtaken) == 0 && !slices.ContainsFunc(a.api.inFlight.writes, a.isOvertakenBy) {
		return nil
	}
	a.rule.queue.alone = jobsAfterCollision
	return errLater
}

// checkReadsFor lets an attempt that has written go on, unless it would undo another job's write. Its own writes may
// have changed what the rule decides, so a new try could leave the rest undone.
func (a *attempt) checkReadsFor(ref kube.Ref) error {
	err := a.checkReads()
	if a.hasWritten && !a.reads.overtaken[sourceAt(ref)] {
		return nil
	}
	return err
}

func (s *session) noteOvertaken(w *write) {
	s.shared.forget(w.target())
	for _, a := range s.running {
		if !a.isOvertakenBy(w) {
			continue
		}
		if a.reads.overtaken == nil {
			a.reads.overtaken = map[source]bool{}
		}
		a.reads.overtaken[w.target()] = true
	}
}

// noteChange is for the jobs that have read an object, and have yet to ask for it to be watched.
func (s *session) noteChange(object source) {
	s.shared.forget(object)
	for _, a := range s.running {
		for _, query := range queriesCovering(object) {
			if _, hasRead := a.reads.changes[query]; hasRead {
				a.reads.changes[query] |= sourceChanged
			}
		}
	}
}

// noteSnapshot is noteChange for the first snapshot of a watch, which does not say what has changed.
func (s *session) noteSnapshot(resource schema.GroupResource) {
	s.shared.forgetIf(func(read *sharedRead) bool { return read.key.source.resource == resource })
	for _, a := range s.running {
		for query := range a.reads.changes {
			if query.resource == resource {
				a.reads.changes[query] |= rechecked
			}
		}
	}
}

// sharedReads holds the latest answers, oldest first.
type sharedReads struct {
	reads []*sharedRead
}

// sharedRead is an answer, or with no objects yet a query that is under way. Nobody may modify the objects.
type sharedRead struct {
	key        readKey
	moment     moment
	asked      time.Time
	isAnswered bool
	objects    []map[string]any
	bytes      int
}

type readKey struct {
	rule              *rule
	source            source
	version, selector string
	// isSource tells the objects that a rule clones from a lookup, whose answer is one object or one list.
	isSource bool
}

func (s *sharedReads) forgetIf(isOutdated func(*sharedRead) bool) {
	s.reads = slices.DeleteFunc(s.reads, isOutdated)
}

func (s *sharedReads) forget(object source) {
	queries := queriesCovering(object)
	s.forgetIf(func(read *sharedRead) bool { return slices.Contains(queries[:], read.key.source) })
}

func (s *sharedReads) expire() {
	s.forgetIf(func(read *sharedRead) bool { return time.Since(read.asked) > shareTime })
}

// beginRead notes a query. It returns another job's answer if that will do, and otherwise a read to pass to endRead.
func (a *attempt) beginRead(query policy.Query, isSource bool) *sharedRead {
	key := readKey{a.rule, sourceOf(query), query.Resource.Version, query.LabelSelector, isSource}
	switch _, isNoted := a.reads.changes[key.source]; {
	case isNoted:
	case a.reads.changes == nil:
		a.reads.changes = map[source]cause{key.source: 0}
	case len(a.reads.changes) < maxNotedReads || a.rule.synchronizes():
		// A synchronized rule keeps all its sources anyway.
		a.reads.changes[key.source] = 0
	default:
		a.reads.isOpaque = true
	}
	a.shared.expire()
	for _, read := range slices.Backward(a.shared.reads) {
		if read.key == key && read.isAnswered && read.moment > a.reads.since && a.job.later == nil && !a.job.mustRead {
			a.reads.latest, a.reads.areSecondHand = max(a.reads.latest, read.moment), true
			return read
		}
	}
	a.reads.latest = a.rule.queue.tick()
	read := &sharedRead{key: key, moment: a.reads.latest, asked: time.Now()}
	if len(a.rule.queue.jobs) > 1 {
		if len(a.shared.reads) == maxSharedReads {
			a.shared.reads = slices.Delete(a.shared.reads, 0, 1)
		}
		a.shared.reads = append(a.shared.reads, read)
	}
	return read
}

// endRead offers an answer to other jobs. They never see it if its objects have changed while it was read.
func (a *attempt) endRead(read *sharedRead, objects []map[string]any, bytes int) {
	a.shared.forgetIf(func(other *sharedRead) bool { return other.key == read.key && other.moment < read.moment })
	total := bytes
	for _, other := range a.shared.reads {
		total += other.bytes
	}
	if total <= maxSharedBytes {
		read.objects, read.bytes, read.isAnswered = objects, bytes, true
	}
}

// weigh is about what a JSON value takes in memory.
func weigh(value any) int {
	const perValue = 48
	bytes := perValue
	switch value := value.(type) {
	case string:
		bytes += len(value)
	case []any:
		for _, item := range value {
			bytes += weigh(item)
		}
	case map[string]any:
		for key, item := range value {
			bytes += len(key) + weigh(item)
		}
	}
	return bytes
}

// confirmation is when the API server last said that a rule is its policy's latest version.
type confirmation struct {
	moment moment
	asked  time.Time
	// drift is when someone last changed one of the rule's objects.
	drift moment
}

// confirmPolicy asks the API server whether the rule is still its policy's latest version. People turn synchronize
// off and edit the object at once, and the two changes can arrive here in either order.
func (g *generation) confirmPolicy(ctx context.Context) error {
	if g.confirmed {
		return nil
	}
	began, asked := g.rule.queue.tick(), time.Now()
	live, err := g.api.get(ctx, g.rule.entry.Ref())
	if err != nil {
		return err
	}
	g.confirmed = isVersionOf(live, g.rule.entry)
	if !g.confirmed {
		return errLater
	}
	if c := &g.rule.confirmation; began > c.moment {
		c.moment, c.asked = began, asked
	}
	return nil
}

// confirmPolicyLately also takes another job's word, if that job asked after all that this one acts on had happened.
func (g *generation) confirmPolicyLately(ctx context.Context) error {
	c := g.rule.confirmation
	if c.moment > max(g.reads.since, g.reads.latest, c.drift) && time.Since(c.asked) <= shareTime && g.job.later == nil && !g.job.mustRead {
		return nil
	}
	return g.confirmPolicy(ctx)
}
