package admit

import (
	"cmp"
	"context"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/exempt"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
)

// newFinder honours every exception, as a Chain does.
func newFinder(documents []input.Policy) *engine.NearMissFinder {
	var (
		policies   []*engine.Policy
		exceptions []engine.StoredException
	)
	for _, d := range documents {
		switch {
		case d.Compiled == nil:
		case d.IsException():
			info := d.Compiled.Info()
			exceptions = append(exceptions, engine.StoredException{Namespace: info.Namespace, Name: info.Name, Document: d.JSON, Compiled: d.Compiled, Honoured: true})
		default:
			policies = append(policies, d.Compiled)
		}
	}
	return engine.NewNearMissFinder(engine.Builtin(), policies, exceptions)
}

// withNearMisses adds them to the results that fail, if an explanation was asked for.
func (c *Chain) withNearMisses(ctx context.Context, request *policy.Request, env *policy.Env, results []policy.Result) []policy.Result {
	for i, result := range results {
		if !env.Explain || !exempt.Fails(result) {
			continue
		}
		if misses := c.finder().Find(ctx, request, env, result); len(misses) > 0 {
			detail := *cmp.Or(result.Detail, &policy.Detail{})
			detail.NearMisses, results[i].Detail = misses, &detail
		}
	}
	return results
}
