package cleanupplan

import (
	"context"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Config is what decides about a candidate.
type Config struct {
	Policy     *engine.Policy
	Exceptions Exceptions
	Globals    []*engine.Policy
	Env        policy.Env
	Protection Protection
}

// Decision is what becomes of a candidate. Only Delete deletes.
type Decision int

// The decisions.
const (
	// Keep means that the policy does not select the object, or that it is being deleted already.
	Keep Decision = iota
	// Protected means that the policy selects the object, but it must not be deleted.
	Protected
	// Undecided means that the policy gave an error, or lacked data.
	Undecided
	Delete
)

// Verdict is a Decision and its cause.
type Verdict struct {
	Decision Decision
	// Reason is set for Protected and Undecided.
	Reason string
	// Unanswered is the error of a lookup that left the candidate Undecided.
	Unanswered error
}

// Selector applies one policy to candidates.
type Selector struct {
	config  Config
	set     *engine.Set
	lookups *lookups
	// listed is where the last candidate came from.
	listed *Listing
}

// NewSelector returns a Selector for one run.
func NewSelector(config Config) *Selector {
	s := &Selector{config: config, set: engine.NewSet(slices.Concat([]*engine.Policy{config.Policy}, config.Exceptions.Honoured, config.Globals))}
	s.lookups = watchLookups(&s.config.Env)
	return s
}

// MetadataOnly reports whether metadata is all that Judge needs of a candidate.
func (s *Selector) MetadataOnly() bool {
	return s.config.Policy.Info().Deletion.MetadataOnly && len(s.config.Exceptions.Honoured)+len(s.config.Exceptions.Unhonoured) == 0
}

// Judge decides about one candidate.
func (s *Selector) Judge(ctx context.Context, c *Candidate) Verdict {
	if c.GetDeletionTimestamp() != nil {
		return Verdict{}
	}
	if c.listing != s.listed {
		// A lookup made before this list may miss the candidate's owner, and make it look orphaned.
		s.listed = c.listing
		s.lookups.answers.Clear()
	}
	request := c.Request()
	s.lookups.err = nil
	results := s.set.Select(ctx, request, &s.config.Env)
	err := s.lookups.err
	// The policy has one rule, and so one result at most.
	outcome := policy.NoMatch
	if len(results) > 0 {
		outcome = results[0].Outcome
	}
	if outcome != policy.Pass && outcome != policy.Error && err == nil {
		return Verdict{}
	}
	switch reason := s.config.Protection.Reason(request); {
	case reason != "" && outcome == policy.Pass:
		return Verdict{Decision: Protected, Reason: reason}
	case reason != "":
		return Verdict{}
	case outcome == policy.Error:
		return Verdict{Decision: Undecided, Reason: results[0].ErrorText(request), Unanswered: err}
	case err != nil:
		// A default, or an || in CEL, has stood in for an answer that never came.
		return Verdict{Decision: Undecided, Reason: err.Error(), Unanswered: err}
	}
	return s.unlessNamed(ctx, request)
}
