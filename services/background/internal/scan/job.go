package scan

import (
	"time"

	"github.com/plimsoll-io/plimsoll/shared/backoff"
)

const (
	firstRetry   = 2 * time.Second
	longestRetry = 5 * time.Minute
)

// job is something that is done when it is due, and again with back-off if it fails.
type job struct {
	// due is zero if there is nothing to do.
	due time.Time
	// err is why the last attempt failed.
	err   error
	retry backoff.Retry
}

func (j *job) isDue(now time.Time) bool { return !j.due.IsZero() && !j.due.After(now) }

// schedule can only make a job due sooner.
func (j *job) schedule(at time.Time) {
	if j.due.IsZero() || at.Before(j.due) {
		j.due = at
	}
}

// finish takes the outcome of an attempt, and reports whether it is a failure after a success.
func (j *job) finish(err error) (began bool) {
	began, j.err = err != nil && j.err == nil, err
	if err == nil {
		j.retry.Reset()
		return false
	}
	j.retry.Fail(firstRetry, longestRetry)
	j.schedule(j.retry.Due)
	return began
}
