package grpcapi

import (
	"context"
	"errors"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/callerauth"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// A value may be a whole list from the cluster, and a rule may use hundreds.
const (
	maxValueBytes       = 16 << 10
	maxExplanationBytes = 1 << 20
)

// visibility is what a caller may read about one policy.
type visibility struct{ policy, exceptions bool }

// disclose returns what the caller may see of the results. Any user of the API server is told what denies or warns.
// The rest shows what a policy or exception says, so it takes the right to list those.
func (c *callerScope) disclose(ctx context.Context, results []policy.Result) (shown []*policyv1.Result, withheld bool, err error) {
	visibilities, room := map[*policy.Info]visibility{}, explanationBudget(maxExplanationBytes)
	for _, result := range results {
		if own := result.Policy.Namespace; result.Outcome == policy.NoMatch && own != "" && own != c.namespace {
			continue
		}
		sees, known := visibilities[result.Policy]
		if !known {
			sees, err = c.visibilityOf(ctx, result.Policy)
			if err != nil {
				return nil, false, err
			}
			visibilities[result.Policy] = sees
		}
		wire := &policyv1.Result{
			Policy: refOf(result.Policy), Rule: ruleOf(result.Rule), Outcome: outcomeOf(result.Outcome), Effect: effectOf(result), Message: text(result.Message),
		}
		told := isTold(wire)
		if told || sees.policy {
			shown = append(shown, wire)
		}
		if !sees.policy {
			// The authorizer, unlike admission, keeps the text of errors from users.
			if result.Rule.Type == policy.Authorize && result.Outcome == policy.Error {
				wire.Message = notEvaluated
			}
			withheld = true
			continue
		}
		wire.Annotations = reportAnnotations(result.Policy)
		switch detail := result.Detail; {
		case detail == nil:
		case sees.exceptions:
			wire.Path, wire.Properties, wire.Exceptions = text(detail.Path), textMap(detail.Properties), detail.Exceptions
			if c.snapshot.Env.Explain {
				wire.Explanation = room.explain(detail)
			}
		case len(detail.Exceptions) > 0 && !told:
			wire.Message, withheld = "a policy exception applies", true
		default:
			wire.Path, wire.Properties = text(detail.Path), textMap(detail.Properties)
			withheld = withheld || c.snapshot.Env.Explain || len(detail.Exceptions) > 0
		}
	}
	return shown, withheld, nil
}

// isTold reports whether a webhook would tell the requester of a result.
func isTold(result *policyv1.Result) bool {
	return result.GetEffect() == policyv1.Effect_EFFECT_DENY || result.GetEffect() == policyv1.Effect_EFFECT_WARN
}

func (c *callerScope) visibilityOf(ctx context.Context, info *policy.Info) (sees visibility, err error) {
	sees.policy, err = c.guard.Allows(ctx, c.caller, rightToList(c.snapshot.Member(info).Entry))
	if !sees.policy {
		return visibility{}, err
	}
	for _, entry := range c.snapshot.Entries {
		if entry.Kind.Role == engine.RoleException && entry.Runs() && entry.Policy.AttachesTo(info) {
			if allowed, err := c.guard.Allows(ctx, c.caller, rightToList(entry)); !allowed {
				return sees, err
			}
		}
	}
	return visibility{policy: true, exceptions: true}, nil
}

func rightToList(entry *catalog.Entry) callerauth.Right {
	return callerauth.Right{Verb: "list", Group: entry.Kind.Group, Resource: entry.Kind.Resource, Namespace: entry.Object.Namespace}
}

func refOf(info *policy.Info) *policyv1.PolicyRef {
	return &policyv1.PolicyRef{Group: info.Kind.Group, Kind: info.Kind.Kind, Namespace: info.Namespace, Name: info.Name}
}

func ruleOf(rule *policy.Rule) *policyv1.Rule {
	return &policyv1.Rule{Name: rule.Name, Type: string(rule.Type), Autogen: rule.Autogen}
}

func outcomeOf(outcome policy.Outcome) policyv1.Outcome {
	switch outcome {
	case policy.Pass:
		return policyv1.Outcome_OUTCOME_PASS
	case policy.Fail:
		return policyv1.Outcome_OUTCOME_FAIL
	case policy.Skip:
		return policyv1.Outcome_OUTCOME_SKIP
	case policy.NoMatch:
		return policyv1.Outcome_OUTCOME_NO_MATCH
	}
	return policyv1.Outcome_OUTCOME_ERROR
}

func effectOf(result policy.Result) policyv1.Effect {
	switch {
	case result.Blocks():
		return policyv1.Effect_EFFECT_DENY
	case result.Detail != nil && result.Detail.After != nil:
		return policyv1.Effect_EFFECT_MUTATE
	case result.Outcome != policy.Fail && result.Outcome != policy.Error:
		return policyv1.Effect_EFFECT_NONE
	case result.Actions.Has(policy.Warn):
		return policyv1.Effect_EFFECT_WARN
	case result.Actions.Has(policy.Deny):
		return policyv1.Effect_EFFECT_NONE
	}
	return policyv1.Effect_EFFECT_AUDIT
}

func reportAnnotations(info *policy.Info) map[string]string {
	kept := map[string]string{}
	for _, key := range []string{"policies.kyverno.io/category", "policies.kyverno.io/severity", "policies.kyverno.io/scored"} {
		if value, found := info.Annotations[key]; found {
			kept[key] = value
		}
	}
	return kept
}

func texts(all []string) (valid []string) {
	for _, one := range all {
		valid = append(valid, text(one))
	}
	return valid
}

func textMap(all map[string]string) map[string]string {
	valid := make(map[string]string, len(all))
	for key, value := range all {
		valid[text(key)] = text(value)
	}
	return valid
}

// explanationBudget is the bytes that an answer's explanations may still take.
type explanationBudget int

func (room *explanationBudget) explain(detail *policy.Detail) *policyv1.Explanation {
	explanation := &policyv1.Explanation{}
	if detail.After != nil {
		patch, err := engine.Patch(detail.Before, detail.After)
		fits := err == nil && room.take(len(patch))
		if fits {
			explanation.PatchJson = string(patch)
		} else {
			explanation.Truncated = true
		}
	}
	for _, m := range detail.Mismatches {
		if fits := room.take(len(m.Container) + len(m.Field) + len(m.Wanted) + len(m.Found)); !fits {
			explanation.Truncated = true
			break
		}
		explanation.Mismatches = append(explanation.Mismatches,
			&policyv1.Mismatch{Container: text(m.Container), Field: text(m.Field), Wanted: text(m.Wanted), Found: text(m.Found)})
	}
	for _, used := range detail.Values {
		encoded := &cappedBuffer{}
		if err := json.MarshalWrite(encoded, used.Value, json.Deterministic(true), jsontext.AllowInvalidUTF8(true)); err != nil {
			encoded.Reset()
			explanation.Truncated = true
		}
		if fits := room.take(len(used.Expression) + encoded.Len()); !fits {
			explanation.Truncated = true
			break
		}
		explanation.Values = append(explanation.Values, &policyv1.Value{Expression: text(used.Expression), Json: encoded.String()})
	}
	return explanation
}

func (room *explanationBudget) take(bytes int) bool {
	fits := bytes <= int(*room)
	if fits {
		*room -= explanationBudget(bytes)
	}
	return fits
}

// cappedBuffer stops the encoding of a large value early.
type cappedBuffer struct{ strings.Builder }

func (c *cappedBuffer) Write(p []byte) (int, error) {
	if c.Len()+len(p) > maxValueBytes {
		return 0, errors.New("the value is too large")
	}
	return c.Builder.Write(p)
}
