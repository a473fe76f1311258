package celpolicy

import (
	"errors"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/imagecheck"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/mismatch"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// This file says what is wrong with the object once a policy has failed. It runs only under Env.Explain.

// explain adds the mismatches of the validation that the result is from, if any.
func (v *validations) explain(result policy.Result, scope *celenv.Scope, origins celenv.Origins) policy.Result {
	for _, check := range v.checks {
		if result.Detail != nil && result.Detail.Path == check.expression.Path {
			return eval.WithMismatches(result, check.expression.Mismatches(scope, origins, result.Outcome == policy.Error))
		}
	}
	return result
}

// explain is given what the validations found. It returns the mismatches of that, and of the digests.
func (r *imageRun) explain(judged policy.Result, due []*imagecheck.Site) []policy.Mismatch {
	var (
		object = r.run.Request.Object
		found  []mismatch.Finding
	)
	for _, site := range due {
		switch {
		case mismatch.Enough(found):
		case judged.Detail != nil && slices.Contains(judged.Detail.Unverified, site.Image.Reference()):
			found = append(found, mismatch.Want(site.Field(object), imagecheck.WantVerified)...)
		case r.lacksDigest(site, judged):
			found = append(found, mismatch.Want(site.Field(object), imagecheck.WantDigest)...)
		}
	}
	if judged.Outcome != policy.Fail || judged.Detail == nil {
		return mismatch.List(found)
	}
	return append(r.explainValidation(judged).Detail.Mismatches, mismatch.List(found)...)
}

func (r *imageRun) explainValidation(failure policy.Result) policy.Result {
	fields := func(group string) (fields []*mismatch.Field) {
		for _, site := range r.listed {
			if site.Group == group || group == imagecheck.Containers && slices.Contains(r.amongContainers, site.Group) {
				fields = append(fields, site.Field(r.run.Request.Object))
			}
		}
		return fields
	}
	return r.validations.explain(failure, r.scope, celenv.Origins{Template: r.template, Images: fields, Verifier: answered{r}})
}

var errNotAsked = errors.New("the registry was not asked, or did not answer")

// answered is a library.Verifier that only repeats what the registry has said.
type answered struct{ *imageRun }

func (a answered) Count(text, attestation string, attestors []string) (verified int, _ error) {
	image := a.images[text]
	if image == nil {
		return 0, errNotAsked
	}
	for i := 0; i < len(attestors) && image.selected; i++ {
		reply := a.answers[question{image.Reference(), attestors[i], attestation}]
		switch {
		case reply == nil || reply.err != nil && !errors.Is(reply.err, policy.ErrNotFound):
			return 0, errNotAsked
		case reply.err == nil && reply.Verified && (attestation == "" || len(reply.Statements) > 0):
			verified++
		}
	}
	return verified, nil
}

func (a answered) Payload(text, attestation string) (any, error) {
	if image := a.images[text]; image != nil {
		if statement := a.pass.decoded[question{image: image.Reference(), attestation: attestation}]; statement != nil {
			return statement, nil
		}
	}
	return nil, errNotAsked
}

func (a answered) Metadata(text string) (map[string]any, error) {
	if image := a.images[text]; image != nil {
		if reply := a.answers[question{image: image.Reference()}]; reply != nil {
			return reply.Metadata, reply.err
		}
	}
	return nil, errNotAsked
}
