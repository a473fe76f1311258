// Package admitted is what admission and the background service share about the results that no scan can give.
//
// A webhook does not learn whether its request is stored, and one that mutates a new object knows neither its UID nor a
// generated name. So a Review holds evidence beside its results, which the background service compares with what it finds
// stored. Evidence is checksums, so a Review stays small. None is of the values of a Secret.
package admitted

import (
	"cmp"
	"math/rand/v2"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/truncate"
)

// maxTextBytes is below the limit of a report, so that a message which is read from one is not cut again.
const maxTextBytes = 4000

// IsReportable is true of a request that may store an object which can have a report.
func IsReportable(request *policy.Request) bool {
	return !request.DryRun && request.Subresource == "" && request.Object != nil &&
		(request.Operation == policy.Create || request.Operation == policy.Update) && !objectscan.IsWrittenByScans(request.Resource.GroupResource())
}

// Validated returns the review of a request that a validating webhook has allowed, or nil if there is nothing to report.
func Validated(request *policy.Request, results []policy.Result) *backgroundv1.Review {
	if jsonvalue.String(request.Object, "metadata", "uid") == "" {
		return nil
	}
	return reviewOf(backgroundv1.Stage_STAGE_VALIDATION, request, request.Object, results)
}

// Mutated is Validated for a mutating webhook, which answers with the given object.
func Mutated(request *policy.Request, object map[string]any, results []policy.Result) *backgroundv1.Review {
	return reviewOf(backgroundv1.Stage_STAGE_MUTATION, request, object, results)
}

func reviewOf(stage backgroundv1.Stage, request *policy.Request, object map[string]any, results []policy.Result) *backgroundv1.Review {
	diff := func(r reading, before, after map[string]any) *backgroundv1.Evidence {
		if request.IsSensitive() {
			before, after = masked(before), masked(after)
		}
		return r.diff(before, after)
	}
	var encoded []*backgroundv1.Result
	for _, result := range results {
		if !objectscan.IsUnscanned(result.Policy, result.Rule) || result.Detail != nil && result.Detail.Unchanged {
			continue
		}
		next := resultOf(result, request, object)
		if next.GetOutcome() == "" && request.Operation == policy.Create {
			continue
		}
		if detail := result.Detail; detail != nil && detail.After != nil {
			next.Change = diff(lenient, detail.Before, detail.After)
		}
		encoded = append(encoded, next)
	}
	if len(encoded) == 0 {
		return nil
	}
	review := newReview(stage, object, encoded)
	review.Group, review.Version, review.Kind, review.Namespace = request.Kind.Group, request.Kind.Version, request.Kind.Kind, ""
	if request.IsNamespaced() {
		review.Namespace = request.Namespace
	}
	switch {
	case request.Operation == policy.Update:
		old := unstructured.Unstructured{Object: request.OldObject}
		review.Uid, review.ResourceVersion, review.Evidence = string(old.GetUID()), old.GetResourceVersion(), diff(readingAt(stage), old.Object, object)
		// An update that changes nothing is not stored. One that changes only masked values is, and has no evidence.
		changes := !isEmpty(review.GetEvidence()) || request.IsSensitive() && !isEmpty(readingAt(stage).diff(old.Object, object))
		if !changes || review.GetUid() == "" || review.GetResourceVersion() == "" {
			return nil
		}
	case stage == backgroundv1.Stage_STAGE_MUTATION:
		// The API server replaces a UID that the requester has written.
		review.Uid, review.Evidence = "", diff(lenient, nil, object)
	}
	// The API server has yet to check the names, and refuses a request that has none or a very long one.
	if name := cmp.Or(review.GetName(), review.GetGenerateName()); name == "" || len(name) > maxTextBytes {
		return nil
	}
	return review
}

// Caused returns the review of a stored object for a rule that has an Effect. The requests hold what must not be quoted.
func Caused(object map[string]any, result policy.Result, keepsPass bool, requests ...*policy.Request) *backgroundv1.Review {
	shown := []objectscan.Result{objectscan.ResultOf(result)}
	for _, request := range requests {
		objectscan.Redact(request, shown)
	}
	encoded := encode(shown[0])
	encoded.KeepsPass = keepsPass
	return newReview(backgroundv1.Stage_STAGE_EFFECT, object, []*backgroundv1.Result{encoded})
}

func newReview(stage backgroundv1.Stage, content map[string]any, results []*backgroundv1.Result) *backgroundv1.Review {
	object := unstructured.Unstructured{Object: content}
	kind := object.GroupVersionKind()
	review := &backgroundv1.Review{
		Id:    rand.Uint64(), //nolint:gosec // It only tells reviews apart.
		Stage: stage, Time: time.Now().UnixNano(), Results: results,
		Group: kind.Group, Version: kind.Version, Kind: kind.Kind,
		Namespace: object.GetNamespace(), Name: valid(object.GetName()), Uid: string(object.GetUID()),
	}
	if review.GetName() == "" {
		review.GenerateName = valid(object.GetGenerateName())
	}
	return review
}

// Weight is about what a review takes in memory.
func Weight(review *backgroundv1.Review) int {
	const perMessage = 512
	return proto.Size(review) + perMessage*(1+len(review.GetResults()))
}

// IsExcepted reports whether a PolicyException has decided a result.
func IsExcepted(result policy.Result) bool {
	return result.Detail != nil && len(result.Detail.Exceptions) > 0
}

func resultOf(result policy.Result, request *policy.Request, object map[string]any) *backgroundv1.Result {
	if detail := result.Detail; detail != nil && detail.Tolerated != nil {
		// The update was allowed, but a report is about the object, which still fails.
		result.Outcome, result.Message, result.Detail = policy.Fail, detail.Tolerated.Message, detail.Tolerated.Detail
	}
	isIdle := result.Outcome == policy.Skip && !IsExcepted(result)
	if isIdle && !result.Policy.Traits.NamedRules {
		// Its match conditions do not hold. The API server keeps most such requests from the webhook.
		result = policy.Result{Policy: result.Policy, Rule: result.Rule}
	}
	shown := []objectscan.Result{objectscan.ResultOf(result)}
	objectscan.Redact(request, shown, object)
	encoded := encode(shown[0])
	encoded.KeepsPass = isIdle && result.Rule.Type == policy.Mutate
	return encoded
}

func encode(result objectscan.Result) *backgroundv1.Result {
	properties := make(map[string]string, len(result.Properties))
	for key, value := range result.Properties {
		properties[valid(key)] = valid(truncate.Bytes(value, maxTextBytes))
	}
	return &backgroundv1.Result{
		Source: result.Source, Policy: result.Policy, Rule: result.Rule, Outcome: string(result.Result),
		Message: valid(truncate.Bytes(result.Message, maxTextBytes)), Properties: properties,
	}
}

// valid keeps one text that is not UTF-8 from failing its whole batch.
func valid(text string) string { return strings.ToValidUTF8(text, "?") }

// UpdateOf returns one of a review's results for the report of the object with the given name.
func UpdateOf(review *backgroundv1.Review, result *backgroundv1.Result, name string) objectscan.Update {
	message := result.GetMessage()
	// The message of a mutation names its object, which had no name yet.
	if start := "mutated " + review.GetKind() + "/"; review.GetName() == "" && strings.HasPrefix(message, start) {
		message = start + name + strings.TrimPrefix(message, start)
	}
	return objectscan.Update{
		Result: objectscan.Result{
			Source: result.GetSource(), Policy: result.GetPolicy(), Rule: result.GetRule(),
			Result: policy.Outcome(result.GetOutcome()), Message: message, Properties: result.GetProperties(),
		},
		KeepsPass: result.GetKeepsPass(),
		First:     review.GetStage() != backgroundv1.Stage_STAGE_EFFECT && review.GetResourceVersion() == "",
	}
}
