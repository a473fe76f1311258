package cleanupplan

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// unlessNamed decides about a candidate that the policy selects. An exception that is not honoured can still keep it.
func (s *Selector) unlessNamed(ctx context.Context, request *policy.Request) Verdict {
	// Its author is not trusted with the service's rights, so it reads only the candidate and its Namespace.
	env := policy.Env{Objects: s.config.Env.Objects, Namespace: s.config.Env.Namespace, Now: s.config.Env.Now}.Intercept(onlyNamespaces)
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

func onlyNamespaces(ctx context.Context, lookup policy.Lookup, next policy.Next) (policy.Answer, error) {
	if lookup.Query.Resource.GroupResource() != (schema.GroupResource{Resource: "namespaces"}) {
		return policy.Answer{}, errors.New("such an exception cannot read cluster data")
	}
	return next(ctx, lookup)
}
