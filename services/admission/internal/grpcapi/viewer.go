package grpcapi

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/callerauth"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/decision"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// viewer works out what one caller may see of records, during one call.
//
// Whoever may see a record is told who did what to which object, and which rules failed. A requester is told again
// what they were told then. Every other text can quote the object and the lookups, so it takes the right to read those.
type viewer struct {
	server *Server
	guard  Guard
	caller policy.User
}

func (s *Server) viewerOf(caller policy.User) viewer {
	return viewer{server: s, guard: widestFirst{s.config.Guard}, caller: caller}
}

// widestFirst asks for a right across the cluster before it asks in a namespace. An administrator who lists the
// decisions of a thousand namespaces then needs one access review, and not a thousand.
type widestFirst struct{ Guard }

func (w widestFirst) Check(ctx context.Context, who policy.User, right callerauth.Right) error {
	widest := right
	widest.Namespace, widest.Name = "", ""
	if allowed, err := w.Allows(ctx, who, widest); allowed || err != nil {
		return err
	}
	return w.Guard.Check(ctx, who, right)
}

func rightToDecisions(verb, namespace string) callerauth.Right {
	return callerauth.Right{Verb: verb, Group: group, Resource: "decisions", Namespace: namespace}
}

func (v viewer) made(record *decision.Record) bool { return record.Username == v.caller.Username }

// mayGet does not name the namespace in its refusal, since anyone can count through the IDs.
func (v viewer) mayGet(ctx context.Context, record *decision.Record) error {
	if v.made(record) {
		return nil
	}
	err := v.guard.Check(ctx, v.caller, rightToDecisions("get", record.Namespace))
	if errors.Is(err, callerauth.ErrForbidden) && record.Namespace != "" {
		return fmt.Errorf("%w: %q may not get decisions.%s in the namespace of %s, which is about someone else's request",
			callerauth.ErrForbidden, v.caller.Username, group, record.ID)
	}
	return err
}

// rightToObject is the right to read what a request sent. What is sent to a subresource, such as the command of an
// exec, cannot be read back, so that takes the right to send the same.
func rightToObject(record *decision.Record, details *decision.Details) callerauth.Right {
	right := callerauth.Right{Verb: "get", Group: details.Resource.Group, Resource: details.Resource.Resource, Namespace: record.Namespace}
	if details.Subresource != "" && details.Operation != policy.Update {
		right.Verb, right.Subresource = "create", details.Subresource
	}
	return right
}

// mayLookUp returns an error that wraps callerauth.ErrForbidden if the caller could not make a record's lookup.
func (v viewer) mayLookUp(ctx context.Context, record *decision.Record, need policy.Lookup) error {
	// Kubernetes itself binds the roles of its controllers, which are the same in every cluster.
	if need.Source == policy.FromRoles && (v.made(record) || need.User.IsController()) {
		return nil
	}
	return v.scopeIn(record.Namespace).check(ctx, need)
}

// scopeIn returns a scope in which a refusal ends only the lookup.
func (v viewer) scopeIn(namespace string) *callerScope {
	return &callerScope{guard: v.guard, caller: v.caller, namespace: namespace, refuse: func(error) {}}
}

// mayReadObject spares only a requester who sent all of it. An update or a deletion also has what was stored.
func (v viewer) mayReadObject(ctx context.Context, record *decision.Record, details *decision.Details) error {
	if v.made(record) && details.Operation != policy.Update && details.Operation != policy.Delete {
		return nil
	}
	return v.guard.Check(ctx, v.caller, rightToObject(record, details))
}

// mayReadAll is for the object and every lookup.
func (v viewer) mayReadAll(ctx context.Context, record *decision.Record, details *decision.Details) error {
	if err := v.mayReadObject(ctx, record, details); err != nil {
		return err
	}
	if details.ManyNeeds {
		if err := v.guard.Check(ctx, v.caller, callerauth.Right{Verb: "*", Group: "*", Resource: "*"}); err != nil {
			return err
		}
	}
	for _, need := range details.Needs {
		if err := v.mayLookUp(ctx, record, need); err != nil {
			return err
		}
	}
	return nil
}

// refusalOf tells a missing right, which only withholds something, from an error that ends the call.
func refusalOf(err error) (refusal string, _ error) {
	if errors.Is(err, callerauth.ErrForbidden) {
		return err.Error(), nil
	}
	return "", err
}

func (v viewer) listed(ctx context.Context, record *decision.Record, includeReview bool) (*policyv1.DecisionRecord, error) {
	details, err := record.Details()
	if err != nil {
		return nil, err
	}
	shown, refusal, err := v.show(ctx, record, details)
	if refusal != "" {
		addNote(shown, "messages are withheld: %s", refusal)
	}
	if err == nil && includeReview {
		err = v.addReview(ctx, record, details, shown)
	}
	return shown, err
}

// show has a result for each finding, in order. It returns the refusal for which it has left out a message, if it has.
func (v viewer) show(ctx context.Context, record *decision.Record, details *decision.Details) (_ *policyv1.DecisionRecord, refusal string, err error) {
	shown := &policyv1.DecisionRecord{
		Id: record.ID, Time: timestamppb.New(record.Time), Verdict: verdictOf(record.Verdict), Phase: string(details.Phase), Operation: string(details.Operation),
		Subject: &policyv1.Subject{
			Group: details.Resource.Group, Version: details.Resource.Version, Resource: details.Resource.Resource,
			Kind: text(record.Object.Kind), Namespace: text(record.Namespace), Name: text(record.Object.Name),
		},
		Subresource: details.Subresource, Owner: &policyv1.Owner{Kind: text(record.Owner.Kind), Name: text(record.Owner.Name)},
		User: &policyv1.User{Username: text(record.Username), Groups: details.Groups}, DryRun: details.DryRun, Shadow: details.Shadow,
		Revision: details.Revision, ReviewUid: details.Review, TraceId: details.TraceID, Notes: details.Omissions,
	}
	if len(details.Findings)+len(details.Warnings)+len(details.Message) == 0 {
		return shown, "", nil
	}
	if refusal, err = refusalOf(v.mayReadAll(ctx, record, details)); err != nil {
		return nil, "", err
	}
	// In shadow mode the requester was told nothing.
	wasTold := v.made(record) && !details.Shadow
	isWhole := refusal == "" || wasTold
	if isWhole {
		shown.Message, shown.Warnings = details.Message, details.Warnings
	}
	for _, finding := range details.Findings {
		result := finding.Result()
		wire := &policyv1.Result{Policy: refOf(result.Policy), Rule: ruleOf(result.Rule), Outcome: outcomeOf(result.Outcome), Effect: effectOf(result)}
		if refusal == "" || wasTold && isTold(wire) {
			wire.Message, wire.Path = finding.Message, finding.Path
		} else {
			isWhole = false
		}
		shown.Results = append(shown.Results, wire)
	}
	if isWhole {
		refusal = ""
	}
	return shown, refusal, nil
}

// addReview needs the right to read such objects even from the requester, who has not seen the old object or the mutations.
func (v viewer) addReview(ctx context.Context, record *decision.Record, details *decision.Details, shown *policyv1.DecisionRecord) error {
	if details.IsOutline {
		return nil
	}
	refusal, err := refusalOf(v.guard.Check(ctx, v.caller, rightToObject(record, details)))
	if refusal != "" {
		addNote(shown, "the request is withheld: %s", refusal)
	}
	if refusal != "" || err != nil {
		return err
	}
	body, err := record.Body()
	shown.ReviewJson = text(string(body))
	return err
}

func addNote(shown *policyv1.DecisionRecord, format string, args ...any) {
	if note := text(fmt.Sprintf(format, args...)); !slices.Contains(shown.GetNotes(), note) {
		shown.Notes = append(shown.Notes, note)
	}
}
