package generate

import (
	"cmp"
	"time"

	"github.com/plimsoll-io/plimsoll/services/background/internal/objectwatch"
	"github.com/plimsoll-io/plimsoll/shared/backoff"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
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

// jobID is a trigger in fewer bytes, since a rule can have a job for every object.
type jobID struct {
	watch *objectwatch.Watch
	id    string
}

func (t trigger) id() jobID {
	if id := cmp.Or(t.request, t.uid); id != "" {
		return jobID{t.watch, id}
	}
	return jobID{t.watch, t.String()}
}

// lane is how urgent a job is.
type lane uint8

const (
	// newLane is for new triggers and forwarded requests, which someone is likely to be waiting for.
	newLane lane = iota
	// changeLane is for a change of one trigger or generated object.
	changeLane
	// bulkLane is for one change that concerns many triggers.
	bulkLane
	// routineLane is for looks that will most likely find nothing to do.
	routineLane
	laneCount
)

func laneOf(t trigger, why cause) lane {
	switch {
	case t.request != "" || why&created != 0:
		return newLane
	case why&(updated|drifted) != 0:
		return changeLane
	case why&(missed|existing|edited|sourceChanged) != 0:
		return bulkLane
	}
	return routineLane
}

type jobState uint8

const (
	// delayed jobs wait to be tried again.
	delayed jobState = iota
	// awaitingList jobs wait until a listing has come to their trigger.
	awaitingList
	ready
	running
	finished
)

type job struct {
	trigger
	// tries is nil until it is needed, which keeps a long queue small.
	*tries

	request *request
	// listing is the one that reads the trigger, until the job starts.
	listing *listing
	// since is when the job got its latest cause. An answer from before then is too old for it.
	since moment
	cause cause
	lane  lane
	state jobState
	// observed is set if a watch has shown a change of the trigger since the last try. Otherwise the job may be a repeat.
	observed bool
}

// tries is what a job keeps during and between its tries.
type tries struct {
	// again holds the causes that the job's own writes have given it, which is while isWriting is set.
	again     cause
	isWriting bool
	// later gathers the causes that others give it while it runs. They count from the end of the try.
	later *job
	// mustRead is set after a try that did not succeed. The next one then reads everything for itself.
	mustRead bool
	retry    backoff.Retry
	// problem is why the last try failed.
	problem *problem
	// quietUntil is when status may name the problem.
	quietUntil time.Time
	// done holds the UIDs of the targets that an earlier try has mutated.
	done map[string]bool
	// unlabelled holds the UIDs of generated objects that have lost their labels.
	unlabelled []string
	// listed is the trigger as a listing has read it.
	listed []byte
}

func (j *job) withTries() *job {
	if j.tries == nil {
		j.tries = &tries{}
	}
	return j
}

func (j *job) noteUnlabelled(uids []string) {
	if len(uids) > 0 {
		j.withTries()
		j.unlabelled = append(j.unlabelled, uids...)
	}
}

// causes includes those that have yet to count.
func (j *job) causes() cause {
	if j.tries != nil && j.later != nil {
		return j.cause | j.later.cause
	}
	return j.cause
}

// isRepair is true of a job that only generated objects and sources have caused.
func (j *job) isRepair() bool { return j.cause&^(drifted|sourceChanged) == 0 }

// sharesTriggerWith is also true of an object and the one that has replaced it, whose jobs must keep their order.
func (j *job) sharesTriggerWith(other *job) bool {
	return j.uid != "" && j.uid == other.uid || j.subject().Name != "" && j.subject() == other.subject()
}

func (j *job) subject() storeclient.Key {
	if j.request != nil {
		return j.request.subject
	}
	return j.Key
}
