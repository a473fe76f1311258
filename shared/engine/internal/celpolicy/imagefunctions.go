package celpolicy

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/imagecheck"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// This file implements library.Verifier.

// maxCauses keeps the message about an object with very many images short.
const maxCauses = 10

var (
	errSettled = errors.New("the update changes no image, so none is asked about")
	errNested  = errors.New("an attestor or an entry of matchImageReferences cannot itself verify images")
)

// question is about the image's signature if it has no attestation, and about its metadata if it has no attestor.
type question struct{ image, attestor, attestation string }

type answer struct {
	policy.ImageAnswer
	err error
}

type rejection struct {
	question
	reason string
}

// validationPass is what the expressions have asked in one pass over the validations.
type validationPass struct {
	// optimistic counts an attestor that could not be asked as one that verified.
	optimistic bool
	verified   map[string]policy.Outcome
	rejections []rejection
	unanswered []question
	// payloads has the last statement that verified. Its keys have no attestor.
	payloads map[question]json.RawMessage
	decoded  map[question]any
	// refused is set if a function gave an error that is the image's fault.
	refused bool
	// askedSettled and askedOther say which images were asked about while some are settled.
	askedSettled, askedOther bool
}

func (r *imageRun) begin(optimistic bool) {
	r.pass = validationPass{optimistic: optimistic, verified: map[string]policy.Outcome{}}
	r.scope = celenv.NewScope(r.run, r.variables, r.inputs)
}

// causes says why attestors did not verify, to go after a message.
func (p *validationPass) causes() string {
	var causes []string
	for _, r := range p.rejections {
		cause := fmt.Sprintf("image %s, attestor %s: %s", r.image, r.attestor, r.reason)
		if r.attestation != "" {
			cause = fmt.Sprintf("image %s, attestation %s, attestor %s: %s", r.image, r.attestation, r.attestor, r.reason)
		}
		if len(causes) < maxCauses && !slices.Contains(causes, cause) {
			causes = append(causes, cause)
		}
	}
	if len(causes) == 0 {
		return ""
	}
	return " (" + strings.Join(causes, "; ") + ")"
}

// argument returns the image that a function was given.
func (r *imageRun) argument(text string) (*knownImage, error) {
	image, err := r.image(text)
	r.pass.refused = r.pass.refused || errors.Is(err, errUnusable)
	return image, err
}

// mayAsk gives an error while an update that changes no image is judged.
func (r *imageRun) mayAsk(text string) error {
	switch {
	case r.settled == nil:
		return nil
	case r.settled[text]:
		r.pass.askedSettled = true
	default:
		r.pass.askedOther = true
	}
	return errSettled
}

// ask sends the queries until one verifies. An expression asks about one image after another, so the first time, its
// peers are asked too, in parallel. An error is forgotten if the try was cut short, and the answer may then be nil.
func (r *imageRun) ask(image *knownImage, q question, queries []policy.ImageQuery, try *imagecheck.Try) *answer {
	if r.answers == nil {
		r.answers = map[question]*answer{}
	}
	if known := r.answers[q]; known != nil {
		return known
	}
	var (
		images  []*knownImage
		answers []*answer
	)
	for _, next := range append([]*knownImage{image}, *cmp.Or(image.peers, new([]*knownImage))...) {
		if key := (question{next.Reference(), q.attestor, q.attestation}); r.answers[key] == nil {
			r.answers[key] = &answer{}
			images, answers = append(images, next), append(answers, r.answers[key])
		}
	}
	r.inspector.Each(len(images), func(i int) {
		for _, query := range queries {
			query.Attestation = r.attestations[q.attestation]
			reply, err := r.inspector.AskUntil(try.Deadline, images[i].Image, query)
			*answers[i] = answer{reply, cmp.Or(err, answers[i].err)}
			if reply.Verified {
				answers[i].err = nil
			}
			if reply.Verified || errors.Is(err, policy.ErrNotFound) {
				return
			}
		}
	})
	for i, a := range answers {
		if a.err != nil && try.IsCutShort() {
			delete(r.answers, question{images[i].Reference(), q.attestor, q.attestation})
		}
	}
	return r.answers[q]
}

func (r *imageRun) queriesOf(name string) ([]policy.ImageQuery, error) {
	if queries := r.queries[name]; queries != nil {
		return queries, nil
	}
	a := r.attestors[name]
	if a == nil {
		return nil, errors.New("expected a list of attestors, such as [attestors.name]")
	}
	r.nested = true
	queries, err := a.queries(r.scope)
	if r.nested = false; err != nil {
		r.pass.refused = r.pass.refused || errors.Is(err, errUnusable)
		return nil, err
	}
	if r.queries == nil {
		r.queries = map[string][]policy.ImageQuery{}
	}
	r.queries[name] = queries
	return queries, nil
}

// Count is 0 for an image that the policy does not select.
func (r *imageRun) Count(text, attestation string, attestors []string) (verified int, _ error) {
	if r.nested || r.pass.verified == nil {
		return 0, errNested
	}
	if _, found := r.attestations[attestation]; !found && attestation != "" {
		return 0, errors.New("expected one of attestations")
	}
	image, err := r.argument(text)
	if err != nil || !image.selected {
		return 0, err
	}
	if err := r.mayAsk(text); err != nil {
		return 0, err
	}
	for try := range r.inspector.Tries(len(attestors), time.Time{}) {
		name := attestors[try.Index]
		queries, err := r.queriesOf(name)
		if err != nil {
			return 0, err
		}
		q := question{image.Reference(), name, attestation}
		a := r.ask(image, q, queries, try)
		if a == nil && try.Later() {
			// Every question about a tag resolves it anew, so a slow registry would use up each try.
			_ = r.inspector.Resolve(image.Image, policy.ImageQuery{Credentials: r.run.Policy.Credentials}) // The next try has the error too.
		} else if r.pass.record(q, a) {
			r.pass.verified[q.image] = policy.Pass
			verified++
		}
	}
	return verified, r.run.Budget.Err()
}

func (p *validationPass) record(q question, a *answer) (verified bool) {
	switch {
	case errors.Is(a.err, policy.ErrNotFound):
		p.rejections = append(p.rejections, rejection{q, a.err.Error()})
	case a.err != nil:
		p.unanswered = append(p.unanswered, q)
		return p.optimistic
	case !a.Verified || q.attestation != "" && len(a.Statements) == 0:
		p.rejections = append(p.rejections, rejection{q, cmp.Or(a.Reason, "no signature verifies")})
	case q.attestation == "":
		return true
	default:
		if p.payloads == nil {
			p.payloads, p.decoded = map[question]json.RawMessage{}, map[question]any{}
		}
		q.attestor = ""
		p.payloads[q] = a.Statements[len(a.Statements)-1]
		delete(p.decoded, q)
		return true
	}
	return false
}

// Payload gives no statement that an attestor has not verified.
func (r *imageRun) Payload(text, attestation string) (any, error) {
	image, err := r.argument(text)
	if err = cmp.Or(err, r.mayAsk(text)); err != nil {
		return nil, err
	}
	q := question{image: image.Reference(), attestation: attestation}
	raw, found := r.pass.payloads[q]
	if !found {
		isOpen := func(other question) bool { return other.image == q.image && other.attestation == attestation }
		r.pass.refused = r.pass.refused || !slices.ContainsFunc(r.pass.unanswered, isOpen)
		return nil, fmt.Errorf("verifyAttestationSignatures has verified no statement of %.64q for image %s", attestation, q.image)
	}
	if r.pass.decoded[q] == nil {
		r.pass.decoded[q], err = imagecheck.Statement(r.run.Budget, raw)
	}
	return r.pass.decoded[q], err
}

// Metadata is about the same digest as the signatures.
func (r *imageRun) Metadata(text string) (map[string]any, error) {
	image := r.images[text]
	if image == nil {
		parsed, err := imagecheck.Parse(r.run, text)
		if err != nil {
			return nil, err
		}
		image = &knownImage{Image: parsed}
	}
	if err := r.mayAsk(text); err != nil {
		return nil, err
	}
	a := r.ask(image, question{image: image.Reference()}, []policy.ImageQuery{{Metadata: true, Credentials: r.run.Policy.Credentials}}, new(imagecheck.Try))
	r.pass.refused = r.pass.refused || errors.Is(a.err, policy.ErrNotFound)
	return a.Metadata, a.err
}
