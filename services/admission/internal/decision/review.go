package decision

import (
	"cmp"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/trace"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Review is what a webhook knows once it has its answer.
type Review struct {
	// Phase is policy.Mutate or policy.Validate, and Path that of the webhook.
	Phase policy.RuleType
	Path  string
	// Body is copied if it is recorded.
	Body     []byte
	Request  *policy.Request
	Snapshot *snapshot.Snapshot
	Trail    *Trail
	Results  []policy.Result

	Allowed  bool
	Message  string
	Warnings []string

	Shadow bool
	Trace  trace.TraceID
}

// Verdict is the gravest thing that can be said of an answer.
type Verdict uint8

// The verdicts. Only a sample of the first is kept.
const (
	Allowed Verdict = iota + 1
	Warned
	// Errored is allowed, though a rule gave an error.
	Errored
	Denied
)

func (r *Review) verdict() Verdict {
	switch {
	case !r.Allowed:
		return Denied
	case r.has(policy.Error):
		return Errored
	case len(r.Warnings) > 0:
		return Warned
	}
	return Allowed
}

func (r *Review) has(outcome policy.Outcome) bool {
	return slices.ContainsFunc(r.Results, func(result policy.Result) bool { return result.Outcome == outcome })
}

// sampleKey is the same for requests of which one is sample enough, such as those for the Pods of one Deployment.
type sampleKey struct {
	phase                                           policy.RuleType
	operation                                       policy.Operation
	resource, subresource, namespace, username, api string
	owner                                           Owner
	// hasFailed keeps a webhook at which all passes from hiding one at which a rule that audits fails.
	hasFailed bool
}

func (r *Review) sampleKey() sampleKey {
	request := r.Request
	return sampleKey{
		phase: r.Phase, operation: request.Operation, api: request.Resource.Group, resource: request.Resource.Resource, subresource: request.Subresource,
		namespace: request.Namespace, username: request.User.Username, owner: ownerOf(request), hasFailed: r.has(policy.Fail),
	}
}

// Owner is an object's workload.
type Owner struct{ Kind, Name string }

func ownerOf(request *policy.Request) Owner {
	metadata := jsonvalue.Object(request.Subject(), "metadata")
	for _, reference := range jsonvalue.List(metadata, "ownerReferences") {
		if isController, _ := jsonvalue.Get(reference, "controller").(bool); !isController {
			continue
		}
		owner := Owner{jsonvalue.String(reference, "kind"), jsonvalue.String(reference, "name")}
		// A Deployment names each ReplicaSet after itself and the template's hash.
		if name, isHashed := strings.CutSuffix(owner.Name, "-"+jsonvalue.String(metadata, "labels", "pod-template-hash")); isHashed && owner.Kind == "ReplicaSet" {
			return Owner{"Deployment", name}
		}
		return owner
	}
	return Owner{kindOf(request), snapshot.NameOf(request)}
}

func kindOf(request *policy.Request) string { return cmp.Or(request.ParentKind, request.Kind.Kind) }
