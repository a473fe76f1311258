package generate

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll-io/plimsoll/services/background/internal/generated"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// A trigger can have objects and no remembered request: they are older than the Secrets that hold requests, or did not
// fit there. Their records still prove that the rule matched the user, and hold a digest of what it asked for.

const (
	maxUsernames     = 64
	maxUsernameBytes = 512
	// usernameProbe is changed by whatever splits a name, changes its case, replaces its punctuation or cuts it short.
	usernameProbe = "@Probe:of/a.Name-that_is+longer|than#any=label%value,which is 63 bytes"
)

// resume carries on with the objects of a trigger whose request is not known, if a request can be worked out.
// The given ones have no user.
func (g *generation) resume(ctx context.Context, requests []*policy.Request) error {
	var made []*generatedObject
	unsigned, err := g.eachOwned(ctx, nil, func(object *generatedObject) error {
		made = append(made, object)
		return nil
	})
	if err != nil || len(made) == 0 && unsigned == "" {
		return err
	}
	if len(made) == 0 {
		return &problem{reasonUnknownRequest, fmt.Sprintf("%s was generated for a request that this installation has not seen, so it is not restored or updated; "+
			"remove its label %s to keep it as it is", unsigned, generated.PolicyLabel)}
	}
	g.request = g.infer(ctx, requests, made)
	if g.request == nil {
		unknown := &problem{reasonUnknownRequest, fmt.Sprintf("the request that %s was generated for is not known, so it is not restored or updated; "+
			"repeat the request, or remove its label %s to keep it as it is", nameOf(made[0].ref), generated.PolicyLabel)}
		return cmp.Or(g.pruneUnwanted(ctx, nil, false), error(unknown))
	}
	known := policy.UsesNothing
	if g.hasExactUsername(ctx) {
		known = policy.UsesUsername
	}
	rememberErr := g.remember(ctx, &known)
	g.lacksRequest = false
	return cmp.Or((&generation{attempt: g.attempt, tracking: g.tracking}).run(ctx, []*policy.Request{g.request}), rememberErr)
}

func nameOf(ref kube.Ref) string {
	if ref.Namespace == "" {
		return fmt.Sprintf("%s %q", ref.Resource.Resource, ref.Name)
	}
	return fmt.Sprintf("%s %q in %q", ref.Resource.Resource, ref.Name, ref.Namespace)
}

// infer returns a request for which the rule asks for what it made, or nil.
func (g *generation) infer(ctx context.Context, requests []*policy.Request, made []*generatedObject) *policy.Request {
	if g.rule.Effect.Uses == policy.UsesNothing {
		// The rule only matches on the user.
		request := *g.request
		request.UserMatched = true
		return &request
	}
	usernames := []string{""}
	if known := g.tracking.memory.recall(g.rule, g.job.uid); known != nil {
		usernames = appendTexts(usernames, known.User.Username)
	}
	for _, object := range made {
		if live, ok := object.Object.(*unstructured.Unstructured); ok {
			content := maps.Clone(live.Object)
			content["metadata"] = []any{live.GetName(), live.GetAnnotations(), live.GetLabels()}
			usernames = appendTexts(usernames, content)
		}
	}
	for _, username := range usernames {
		for _, blind := range requests {
			request := *blind
			request.User.Username, request.UserMatched = username, true
			if result := g.evaluate(ctx, &request, g.newEvaluation().env()); result.Outcome == policy.Pass && g.isOriginOf(result, made) {
				return &request
			}
		}
	}
	return nil
}

// appendTexts adds the strings of a value that could be a username.
func appendTexts(texts []string, value any) []string {
	switch value := value.(type) {
	case string:
		if len(texts) < maxUsernames && len(value) <= maxUsernameBytes && !slices.Contains(texts, value) {
			texts = append(texts, value)
		}
	case []any:
		for _, item := range value {
			texts = appendTexts(texts, item)
		}
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			texts = appendTexts(texts, value[key])
		}
	case map[string]string:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			texts = appendTexts(texts, value[key])
		}
	}
	return texts
}

// isOriginOf reports whether a result asks for exactly what the records of the objects say was asked for.
func (g *generation) isOriginOf(result policy.Result, made []*generatedObject) bool {
	if result.Detail == nil {
		return false
	}
	byName := map[storeclient.Key][]*unstructured.Unstructured{}
	for _, asked := range result.Detail.Generated {
		wanted, err := generated.Labelled(asked, g.rule.id, g.trigger.Object)
		if err != nil {
			return false
		}
		key := storeclient.Key{Namespace: wanted.GetNamespace(), Name: wanted.GetName()}
		byName[key] = append(byName[key], wanted)
	}
	return !slices.ContainsFunc(made, func(object *generatedObject) bool {
		return !slices.ContainsFunc(byName[sourceAt(object.ref).Key], func(wanted *unstructured.Unstructured) bool {
			return g.rule.signer.Content(g.rule.signer.AsRecorded(wanted, object.Record)) == object.Content
		})
	})
}

// hasExactUsername reports whether the rule copies the username unchanged. Otherwise the inferred one may be only a
// part of the real one, which does for this version of the policy and for no other.
func (g *generation) hasExactUsername(ctx context.Context) bool {
	if g.request.User.Username == "" {
		return false
	}
	probe := *g.request
	probe.User.Username += usernameProbe
	result := g.evaluate(ctx, &probe, g.newEvaluation().env())
	if result.Outcome != policy.Pass || result.Detail == nil {
		return false
	}
	name, err := json.Marshal(probe.User.Username)
	return err == nil && slices.ContainsFunc(result.Detail.Generated, func(asked policy.Generated) bool {
		text, err := json.Marshal(asked.Object)
		return err == nil && bytes.Contains(text, name)
	})
}
