package generate

import (
	"errors"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// objectErrorGrace is how long an objectError lasts before the policy's status names it.
const objectErrorGrace = time.Minute

// objectError is a rule's error on one trigger or target although every lookup was answered, as when the object
// lacks a field. The rule may work for all others, and the field or source may be about to arrive.
type objectError struct{ error }

// noteFailure holds a job's first objectError back from status, and reports it at once in an Event.
func (s *session) noteFailure(r *rule, j *job, err error, p *problem) {
	if _, isAboutObject := errors.AsType[objectError](err); !isAboutObject {
		j.quietUntil = time.Time{}
		return
	}
	if j.problem != nil {
		return
	}
	j.quietUntil = time.Now().Add(objectErrorGrace)
	if r.reported == nil && time.Since(r.warned) > objectErrorGrace {
		r.warned = time.Now()
		message := failing(p, r.Name).Message
		s.config.Log.Warn("a rule has failed on an object", "rule", r.String(), "cause", message)
		s.config.Record(kube.Event{Object: r.entry.Object, Warning: true, Reason: "PolicyError", Message: message})
	}
}
