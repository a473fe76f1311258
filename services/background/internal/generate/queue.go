package generate

import (
	"cmp"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/backoff"
)

const (
	firstRetry   = 50 * time.Millisecond
	longestRetry = 5 * time.Minute
	// longestRefusal is how long a permission that was granted may go unnoticed.
	longestRefusal = 30 * time.Second

	// maxPassedOver is how many more urgent jobs may start before a lane has its turn.
	maxPassedOver = 7
	// jobsAfterCollision is how many jobs run one at a time once two have got in each other's way.
	jobsAfterCollision = 100
)

// moment orders one rule's causes and reads. Later ones are higher.
type moment uint64

// queue holds the jobs of one rule.
type queue struct {
	jobs map[jobID]*job
	// lanes hold the ready jobs. An entry is void once its job has left that state or that lane.
	lanes      [laneCount][]*job
	passedOver [laneCount]int
	running    []*job
	delayed    []*job
	// soonest is when the first of delayed is due.
	soonest time.Time
	// refused lack a permission. They share one back-off, and are tried one at a time, as the probe.
	refused []*job
	refusal backoff.Retry
	probe   *job
	// reserved are requests that wait for another try, which no later job of their trigger may pass.
	reserved []*job

	now moment
	// alone is how many more jobs must run with no other beside them.
	alone int
	// unlisted counts the bulk jobs that have come since a listing was last considered.
	unlisted int
}

// tick returns a moment that is later than every cause and read so far.
func (q *queue) tick() moment {
	q.now++
	return q.now
}

func (q *queue) add(t trigger, why cause) *job { return q.addIn(laneOf(t, why), t, why) }

// addIn gives a trigger's job another cause, and makes it at least so urgent.
func (q *queue) addIn(l lane, t trigger, why cause) *job {
	j := q.jobs[t.id()]
	switch {
	case j == nil:
		if q.jobs == nil {
			q.jobs = map[jobID]*job{}
		}
		j = &job{trigger: t, lane: l}
		q.jobs[t.id()] = j
		q.enter(j)
	case j.state == running && !j.isWriting:
		j.later = cmp.Or(j.later, &job{lane: l})
		j.later.cause, j.later.lane = j.later.cause|why, min(j.later.lane, l)
		return j.later
	case j.state == running:
		j.again |= why
	case l < j.lane:
		j.lane = l
		if j.state != delayed {
			j.leaveListing()
			q.enter(j)
		}
	}
	if j.tries != nil && why&^(rechecked|resynced) != 0 {
		// Retry now: this change may have fixed the failure.
		j.retry.Due, q.soonest, j.mustRead = time.Time{}, time.Time{}, false
		// The change also applies to the targets that an earlier try has mutated.
		j.done = nil
	}
	j.cause, j.since = j.cause|why, q.now
	return j
}

// enter makes a job ready, and lets a listing read its trigger.
func (q *queue) enter(j *job) {
	if j.lane >= bulkLane {
		q.unlisted++
	}
	q.push(j)
}

func (q *queue) push(j *job) { j.state, q.lanes[j.lane] = ready, append(q.lanes[j.lane], j) }

// next starts the most urgent job of the lanes up to last. The caller ends it with finish, fail, postpone or resume.
func (q *queue) next(last lane) *job {
	q.releaseDue()
	if q.alone > 0 && len(q.running) > 0 {
		return nil
	}
	for _, least := range []int{maxPassedOver, 0} {
		for l := range last + 1 {
			if q.passedOver[l] < least {
				continue
			}
			if j := q.take(l); j != nil {
				q.start(j)
				return j
			}
		}
	}
	return nil
}

func (q *queue) releaseDue() {
	if len(q.delayed) > 0 && !time.Now().Before(q.soonest) {
		waiting := q.delayed
		q.delayed = nil
		for _, j := range waiting {
			if j.retry.IsDue() {
				q.enter(j)
			} else {
				q.delay(j)
			}
		}
	}
	if q.probe == nil && len(q.refused) > 0 && q.refusal.IsDue() {
		q.probe, q.refused[0], q.refused = q.refused[0], nil, q.refused[1:]
		q.push(q.probe)
	}
}

// take removes a lane's first job that waits for no other job of its trigger.
func (q *queue) take(l lane) *job {
	for i := 0; i < len(q.lanes[l]); {
		jobs := q.lanes[l]
		j := jobs[i]
		isVoid := j.state != ready || j.lane != l
		if !isVoid && q.mustWait(j) {
			i++
			continue
		}
		copy(jobs[1:], jobs[:i])
		jobs[0], q.lanes[l] = nil, jobs[1:]
		if !isVoid {
			return j
		}
	}
	if len(q.lanes[l]) == 0 {
		q.lanes[l], q.passedOver[l] = nil, 0
	}
	return nil
}

func (q *queue) mustWait(j *job) bool {
	ahead := q.reserved
	if at := slices.Index(ahead, j); at >= 0 {
		ahead = ahead[:at]
	}
	return slices.ContainsFunc(q.running, j.sharesTriggerWith) || slices.ContainsFunc(ahead, j.sharesTriggerWith)
}

// reserve is for a running job that has to start again.
func (q *queue) reserve(j *job) { q.reserved = slices.Insert(q.reserved, 0, j) }

// reserveAheadOf gives the requests that were waiting to be stored one more try before a new job of their trigger.
func (q *queue) reserveAheadOf(next *job) {
	for _, j := range q.delayed {
		if j.request != nil && j.problem == nil && j.sharesTriggerWith(next) && !slices.Contains(q.reserved, j) {
			q.reserved = append(q.reserved, j)
		}
	}
}

func (q *queue) unreserve(j *job) {
	q.reserved = slices.DeleteFunc(q.reserved, func(other *job) bool { return other == j })
}

func (q *queue) start(j *job) {
	q.unreserve(j)
	q.passedOver[j.lane] = 0
	for l := j.lane + 1; l < laneCount; l++ {
		if len(q.lanes[l]) > 0 {
			q.passedOver[l]++
		}
	}
	j.withTries().leaveListing()
	j.state, j.again, q.running, q.alone = running, 0, append(q.running, j), max(q.alone-1, 0)
}

// stop takes a job off the running ones.
func (q *queue) stop(j *job) {
	q.running = slices.DeleteFunc(q.running, func(other *job) bool { return other == j })
	j.state, j.since, j.listed = delayed, q.now, nil
	if q.probe == j {
		q.probe = nil
	}
}

// addLater makes the causes count that arrived while a job ran.
func (q *queue) addLater(j *job) {
	if later := j.later; later != nil {
		j.later = nil
		next := q.addIn(later.lane, j.trigger, later.cause)
		next.observed = next.observed || later.observed
		if later.tries != nil {
			next.noteUnlabelled(later.unlabelled)
		}
	}
}

func (q *queue) isRunning(uid string) bool {
	return slices.ContainsFunc(q.running, func(j *job) bool { return j.uid == uid })
}

// resume puts back a job that was interrupted.
func (q *queue) resume(j *job) {
	q.stop(j)
	q.push(j)
}

// postpone puts back a job until its retry is due.
func (q *queue) postpone(j *job) {
	q.stop(j)
	j.mustRead = true
	q.delay(j)
}

func (q *queue) delay(j *job) {
	if len(q.delayed) == 0 || j.retry.Due.Before(q.soonest) {
		q.soonest = j.retry.Due
	}
	q.delayed = append(q.delayed, j)
}

// fail puts a job back to be tried again, behind new triggers.
func (q *queue) fail(j *job, p *problem) {
	j.lane = max(j.lane, changeLane)
	if p.reason != reasonForbidden {
		j.problem = p
		if p.reason == reasonConflict {
			// No watch shows that the object in the way has gone.
			j.retry.Fail(firstRetry, longestRefusal)
		} else {
			j.retry.Fail(firstRetry, longestRetry)
		}
		q.postpone(j)
		return
	}
	q.stop(j)
	if j.problem != nil || len(q.refused) == 0 {
		q.refusal.Fail(firstRetry, longestRefusal)
	}
	j.problem, j.mustRead, q.refused = p, true, append(q.refused, j)
}

func (q *queue) finish(j *job) {
	q.stop(j)
	if j.problem != nil && j.problem.reason == reasonForbidden {
		q.refusal.Reset()
	}
	j.state = finished
	delete(q.jobs, j.id())
	if len(q.jobs) == 0 {
		// A map never shrinks, and this one may have held a job for every trigger.
		q.jobs = nil
	}
}

// drop removes a job that has failed.
func (q *queue) drop(j *job) {
	is := func(other *job) bool { return other == j }
	q.refused, q.delayed = slices.DeleteFunc(q.refused, is), slices.DeleteFunc(q.delayed, is)
	q.unreserve(j)
	j.state = finished
	delete(q.jobs, j.id())
}

// retryNow makes the delayed jobs due.
func (q *queue) retryNow() {
	for _, j := range q.delayed {
		q.enter(j)
	}
	q.delayed = nil
}

// hasTriedAll reports whether every job that is left waits for another try.
func (q *queue) hasTriedAll() bool { return len(q.jobs) == len(q.delayed)+len(q.refused) }
