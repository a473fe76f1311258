package grpcapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/callerauth"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/decision"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/exempt"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// maxExplained bounds the findings of one record that are judged again.
const maxExplained = 30

// inquiry is one GetDecision.
type inquiry struct {
	viewer
	record  *decision.Record
	current *snapshot.Snapshot
	*decision.Case
	response *policyv1.GetDecisionResponse
}

func (v viewer) why(ctx context.Context, record *decision.Record, request *policyv1.GetDecisionRequest) (*policyv1.GetDecisionResponse, error) {
	lifetime := request.GetExceptionLifetime()
	if lifetime != nil && lifetime.AsDuration() <= 0 {
		return nil, invalid("exception_lifetime is not positive")
	}
	if err := v.mayGet(ctx, record); err != nil {
		return nil, err
	}
	current, used, err := v.server.current()
	if err != nil {
		return nil, err
	}
	q := &inquiry{viewer: v, record: record, current: current, response: &policyv1.GetDecisionResponse{CurrentRevision: used.GetRevision()}}
	if q.Case, err = record.Open(current); err != nil {
		return nil, err
	}
	if q.response.Decision, _, err = v.show(ctx, record, q.Details); err != nil {
		return nil, err
	}
	if refusal, err := refusalOf(v.mayReadObject(ctx, record, q.Details)); refusal != "" || err != nil {
		q.note("what could quote the object is withheld: %s", refusal)
		q.response.ExceptionError = refusal
		return q.response, err
	}
	if err := q.explain(ctx); err != nil {
		return nil, err
	}
	if lifetime != nil {
		q.addExceptions(ctx, time.Now().Add(lifetime.AsDuration()))
	}
	if request.GetIncludeInput() {
		err = errors.Join(v.addReview(ctx, record, q.Details, q.response.GetDecision()), q.addLookups(ctx))
	}
	return q.response, cmp.Or(ctx.Err(), err)
}

func (q *inquiry) note(format string, args ...any) {
	addNote(q.response.GetDecision(), format, args...)
}

// explain judges each policy that has a finding on its own, so that one whose lookups the caller may not read hides no other.
func (q *inquiry) explain(ctx context.Context) error {
	room := explanationBudget(maxExplanationBytes)
	for i, finding := range q.Findings[:min(len(q.Findings), maxExplained)] {
		wire := q.response.GetDecision().GetResults()[i]
		if err := q.addNearMisses(ctx, finding, wire); err != nil {
			return err
		}
		if q.IsOutline || finding.IsTainted {
			continue
		}
		how := decision.Replay{Explain: true, Check: func(need policy.Lookup) error { return q.mayLookUp(ctx, q.record, need) }}
		// A mutation works on what those before it have made.
		if q.Phase == policy.Validate {
			how.Only = finding.IsOf
		}
		replayed, err := q.Judge(ctx, how)
		refusal, err := refusalOf(err)
		if err != nil {
			return err
		}
		results := slices.Concat(replayed.Mutations, replayed.Validations)
		at := slices.IndexFunc(results, finding.IsRepeatedBy)
		switch {
		case refusal != "":
			q.note("the values that %s used are withheld: %s", finding.Name, refusal)
		case slices.ContainsFunc(replayed.Unanswered, func(rule *policy.Rule) bool { return rule == nil || rule.Name == finding.Rule }):
			q.note("the values that %s used were not recorded, because a lookup's answer was too large or came from OPA", finding.Name)
		case at < 0:
			q.note("%s does not give the same result again, so its values cannot be shown", finding.Name)
		default:
			wire.Message, wire.Path = finding.Message, finding.Path
			if detail := results[at].Detail; detail != nil && len(detail.Mismatches) > 0 {
				wire.Explanation = room.explain(&policy.Detail{Mismatches: detail.Mismatches})
			}
		}
	}
	return nil
}

// addNearMisses goes by the exceptions that are stored now, since those are what the caller can mend.
func (q *inquiry) addNearMisses(ctx context.Context, finding decision.Finding, wire *policyv1.Result) error {
	if q.Request == nil || finding.Outcome != policy.Fail {
		return nil
	}
	env := q.scopeIn(q.record.Namespace).env(q.current.Env, false)
	for _, miss := range q.current.NearMisses(ctx, q.Request, &env, finding.Result()) {
		namespace, _, _ := strings.Cut(miss.Exception, "/")
		right := callerauth.Right{Verb: "list", Group: finding.Kind.Group, Resource: "policyexceptions", Namespace: namespace}
		mayList, err := q.guard.Allows(ctx, q.caller, right)
		if err != nil {
			return err
		}
		shown := &policyv1.NearMiss{Reason: text(miss.Reason)}
		if mayList {
			shown.Exception, shown.Detail = text(miss.Exception), text(miss.Detail)
		}
		wire.NearMisses = append(wire.NearMisses, shown)
	}
	return nil
}

func (q *inquiry) addLookups(ctx context.Context) error {
	for _, answer := range q.Answers {
		var (
			names   []string
			refused error
		)
		for _, at := range answer.Needs {
			names, refused = append(names, describeLookup(q.Needs[at])), cmp.Or(refused, q.mayLookUp(ctx, q.record, q.Needs[at]))
		}
		switch refusal, err := refusalOf(refused); {
		case err != nil:
			return err
		case refusal != "":
			q.note("a lookup is withheld: %s", refusal)
		default:
			q.response.Lookups = append(q.response.Lookups, &policyv1.Value{Expression: text(strings.Join(names, ", ")), Json: answer.JSON()})
		}
	}
	return nil
}

func describeLookup(lookup policy.Lookup) string {
	switch lookup.Source {
	case policy.FromObjects:
		return rightToRead(lookup.Query).String()
	case policy.FromRoles:
		return "the roles of " + lookup.User.Username
	}
	return strings.TrimSpace(lookup.Method + " " + lookup.Target)
}

func (q *inquiry) addExceptions(ctx context.Context, expires time.Time) {
	if q.Request == nil {
		q.response.ExceptionError = decision.ErrNoInput.Error()
		return
	}
	honoured, options := q.server.config.Exceptions, exempt.Options{Namespace: cmp.Or(q.record.Namespace, q.server.config.Namespace), Expires: expires}
	if !honoured.Has(options.Namespace) && len(honoured) > 0 {
		options.Namespace = honoured[0]
	}
	q.response.ExceptionsNotHonoured = len(honoured) == 0
	exceptions, err := exempt.For(q.Request, q.obstacles(ctx), options)
	for _, exception := range exceptions {
		encoded, _ := json.Marshal(exception) // It holds only JSON values.
		q.response.ExceptionsJson = append(q.response.ExceptionsJson, string(encoded))
	}
	switch {
	case err != nil:
		q.response.ExceptionError = text(err.Error())
	case len(exceptions) == 0:
		q.response.ExceptionError = "no policy in force fails this request now"
	}
}

// obstacles are the results that an exception must cover. The record has only those of one webhook, and by the policies
// of its time, so the request is judged anew by all that are in force. The caller learns no more than by sending it again.
func (q *inquiry) obstacles(ctx context.Context) (results []policy.Result) {
	if q.IsOutline {
		for _, finding := range q.Findings {
			results = append(results, q.current.WithRules(finding.Result()))
		}
	} else {
		request, env := *q.Request, q.current.Env
		env.DryRun = true
		phases := phasesOf(ctx, q.current, &request, &env)
		if phases.KeepGoing = true; q.Phase == policy.Validate {
			phases.Mutate = nil
		}
		verdict := engine.Admit(&request, phases)
		results = slices.Concat(verdict.Mutations, verdict.Validations)
	}
	return slices.DeleteFunc(results, func(result policy.Result) bool {
		return q.record.Verdict == decision.Denied && !result.Blocks()
	})
}
