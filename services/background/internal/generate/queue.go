package generate

import (
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/shared/backoff"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

const (
	firstRetry   = 50 * time.Millisecond
	longestRetry = 5 * time.Minute
	// longestRefusal is how long a permission that was granted may go unnoticed.
	longestRefusal = 30 * time.Second
)

// cause is the set of reasons for a job. The ledger stores it, so the values stay as they are.
type cause uint16

const (
	// created and updated happened to the trigger.
	created cause = 1 << iota
	updated
	// missed means that the trigger may have been created or updated while nobody watched.
	missed
	// existing treats the trigger as a new one, as generateExisting asks.
	existing
	// edited, drifted and sourceChanged are changes of the policy, of a generated object and of a source.
	edited
	drifted
	sourceChanged
	// rechecked is a routine look at a trigger of a synchronized rule, with no known change.
	rechecked
	// resynced is existing again, with no change of the policy.
	resynced
)

// trigger identifies a job. Only the UID is known of a trigger that no watch has.
type trigger struct {
	watch *objectwatch.Watch
	storeclient.Key
	uid string
	// request tells forwarded requests apart.
	request string
}

type job struct {
	trigger
	cause cause
	// again holds the causes that arose while it ran.
	again cause
	retry backoff.Retry
	// problem is why the last try failed.
	problem *problem
	// quietUntil is when status may name the problem.
	quietUntil time.Time
	request    *request
	// observed is set if a watch has shown a change of the trigger since the last try. Otherwise the job may be a repeat.
	observed bool
	// done holds the UIDs of the targets that an earlier try has mutated.
	done map[string]bool
	// unlabelled holds the UIDs of generated objects that have lost their labels.
	unlabelled []string
}

// isRepair is true of a job that only generated objects and sources have caused.
func (j *job) isRepair() bool { return j.cause&^(drifted|sourceChanged) == 0 }

// queue holds the jobs of one rule. Each is in at most one of the lists, and in none while it runs.
type queue struct {
	jobs    map[trigger]*job
	ready   []*job
	delayed []*job
	// soonest is when the first of delayed is due.
	soonest time.Time
	// refused lack a permission. They share one back-off, and are tried one at a time.
	refused []*job
	refusal backoff.Retry
}

func (q *queue) add(t trigger, why cause) *job {
	j := q.jobs[t]
	if j == nil {
		if q.jobs == nil {
			q.jobs = map[trigger]*job{}
		}
		j = &job{trigger: t}
		q.jobs[t], q.ready = j, append(q.ready, j)
	} else if why&^(rechecked|resynced) != 0 {
		// Retry now: this change may have fixed the failure.
		j.retry.Due, q.soonest = time.Time{}, time.Time{}
		// The change also applies to the targets that an earlier try has mutated.
		j.done = nil
	}
	j.cause, j.again = j.cause|why, j.again|why
	return j
}

func (q *queue) next() *job {
	if len(q.delayed) > 0 && !time.Now().Before(q.soonest) {
		waiting := q.delayed
		q.delayed = nil
		for _, j := range waiting {
			if j.retry.IsDue() {
				q.ready = append(q.ready, j)
			} else {
				q.delay(j)
			}
		}
	}
	list := &q.ready
	if len(q.ready) == 0 && q.refusal.IsDue() {
		list = &q.refused
	}
	if len(*list) == 0 {
		*list = nil
		return nil
	}
	j := (*list)[0]
	(*list)[0], *list = nil, (*list)[1:]
	return j
}

func (q *queue) delay(j *job) {
	if len(q.delayed) == 0 || j.retry.Due.Before(q.soonest) {
		q.soonest = j.retry.Due
	}
	q.delayed = append(q.delayed, j)
}

// fail puts a job back to be tried again.
func (q *queue) fail(j *job, p *problem) {
	if p.reason != reasonForbidden {
		j.problem = p
		if p.reason == reasonConflict {
			// No watch shows that the object in the way has gone.
			j.retry.Fail(firstRetry, longestRefusal)
		} else {
			j.retry.Fail(firstRetry, longestRetry)
		}
		q.delay(j)
		return
	}
	if j.problem != nil || len(q.refused) == 0 {
		q.refusal.Fail(firstRetry, longestRefusal)
	}
	j.problem, q.refused = p, append(q.refused, j)
}

func (q *queue) finish(j *job) {
	if j.problem != nil && j.problem.reason == reasonForbidden {
		q.refusal.Reset()
	}
	delete(q.jobs, j.trigger)
	if len(q.jobs) == 0 {
		// A map never shrinks, and this one may have held a job for every trigger.
		q.jobs = nil
	}
}

// drop removes a job that has failed.
func (q *queue) drop(j *job) {
	is := func(other *job) bool { return other == j }
	q.refused, q.delayed = slices.DeleteFunc(q.refused, is), slices.DeleteFunc(q.delayed, is)
	delete(q.jobs, j.trigger)
}

// retryNow makes the delayed jobs due.
func (q *queue) retryNow() {
	q.ready, q.delayed = append(q.ready, q.delayed...), nil
}
