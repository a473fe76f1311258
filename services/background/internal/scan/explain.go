package scan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// listError is a failure to read objects, as opposed to judging them or writing their reports.
type listError struct {
	listing cleanupplan.Listing
	err     error
}

func (e listError) Error() string { return fmt.Sprintf("cannot list %s: %v", e.listing, e.err) }
func (e listError) Unwrap() error { return e.err }

// cause is a job's failure apart from its wording, which can differ at each attempt. The zero value is none.
type cause struct {
	job     *job
	listing bool
	reason  metav1.StatusReason
}

func causeOf(j *job) cause {
	_, listing := errors.AsType[listError](j.err)
	return cause{j, listing, apierrors.ReasonForError(j.err)}
}

// standing is all that explain takes from a resource, so that an idle tick need not look at every policy.
type standing struct {
	evaluator *objectscan.Evaluator
	cause     cause
	failing   bool
	untried   bool
	loss      *loss
	lostRules int
}

func (s *scanner) standings() []standing {
	all := []standing{{evaluator: s.evaluator, cause: causeOf(&s.loading), failing: s.loading.err != nil}}
	for _, resource := range s.evaluator.Resources {
		t := s.targets[resource.GroupKind()]
		if t == nil {
			continue
		}
		next := standing{cause: causeOf(&t.job), failing: t.err != nil, untried: !t.isTried(), loss: s.losses[resource.GroupKind()]}
		if next.loss != nil {
			next.lostRules = len(next.loss.rules)
		}
		all = append(all, next)
	}
	return all
}

// explain tells each policy what is in the way of its reports, when the policy or the cause changes.
func (s *scanner) explain() {
	standings := s.standings()
	if slices.Equal(standings, s.explainedFor) {
		return
	}
	s.explainedFor = standings
	causes, untried := s.causes()
	explained := make(map[*catalog.Entry]cause, len(s.explained))
	for _, entry := range s.snapshot.Entries {
		if entry.Kind.Role != engine.RolePolicy || entry.Problem != nil {
			continue
		}
		info := entry.Policy.Info()
		now := causes[info]
		if s.loading.err != nil && objectscan.Uses(info) && !info.Unreported {
			now = causeOf(&s.loading)
		}
		// Keep the condition that an earlier leader wrote until this one has scanned the policy's resources.
		if now.job == nil && untried[info] {
			continue
		}
		explained[entry] = now
		switch was, told := s.explained[entry]; {
		case told && was == now:
		case now.job == nil:
			s.Explain(entry, nil)
		default:
			s.Explain(entry, now.job.err)
		}
	}
	s.explained = explained
}

// causes returns each policy's first resource that fails, and the policies that still wait for a first scan.
func (s *scanner) causes() (causes map[*policy.Info]cause, untried map[*policy.Info]bool) {
	causes, untried = map[*policy.Info]cause{}, map[*policy.Info]bool{}
	failing := 0
	for _, resource := range s.evaluator.Resources {
		t := s.targets[resource.GroupKind()]
		if t == nil {
			continue
		}
		why := causeOf(&t.job)
		var concerned []*policy.Info
		switch {
		case t.err == nil && !t.isTried():
			for _, info := range resource.Policies {
				untried[info] = true
			}
		case t.err == nil:
		case why.listing && why.reason == metav1.StatusReasonForbidden:
			// A wildcard covers only what the service may list, so only policies that name the resource are affected.
			concerned = resource.Named
		default:
			concerned = resource.Policies
		}
		for _, info := range concerned {
			causes[info] = cmp.Or(causes[info], why)
		}
		losers := s.losers(resource)
		for _, info := range losers {
			causes[info] = cmp.Or(causes[info], causeOf(&s.losses[resource.GroupKind()].job))
		}
		if len(concerned)+len(losers) > 0 {
			failing++
		}
	}
	s.Metrics.failing.Set(float64(failing))
	return causes, untried
}
