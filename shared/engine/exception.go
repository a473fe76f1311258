package engine

import (
	"context"
	"fmt"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Matches reports whether a PolicyException matches a stored object, given as for Select. The exception need not
// be attached to any policy. It may match an object in any namespace.
func (p *Policy) Matches(ctx context.Context, request *policy.Request, env *policy.Env) (named bool, err error) {
	exception, isException := p.program.Attachment.(eval.Exception)
	if !isException {
		return false, fmt.Errorf("%s is not a PolicyException", p.program.Key())
	}
	defer func() {
		// A defect must neither stop the process nor let the object be deleted.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	return exception.Names(&eval.Run{
		Context: withoutSpans(ctx), Env: env, Request: request, Budget: budget.New(ctx),
		Policy: p.program, Rule: &policy.Rule{Type: policy.Cleanup},
	})
}
