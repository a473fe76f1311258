package cleanupplan

import (
	"context"
	"fmt"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// unlessNamed decides about a candidate that the policy selects. An exception that is not honoured can still keep it.
func (s *Selector) unlessNamed(ctx context.Context, request *policy.Request) Verdict {
	env := s.config.Env.ForUntrustedException()
	for _, exception := range s.config.Exceptions.Unhonoured {
		switch named, err := exception.Matches(ctx, request, &env); {
		case err != nil:
			return Verdict{Decision: Undecided, Reason: fmt.Sprintf("%s, and may name it: %v", unhonoured(exception), err), Unanswered: s.lookups.err}
		case named:
			return Verdict{Decision: Protected, Reason: unhonoured(exception) + ", but names it"}
		}
	}
	return Verdict{Decision: Delete}
}
