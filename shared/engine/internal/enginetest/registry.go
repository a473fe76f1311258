package enginetest

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Registry is a policy.Images in which a tag says who signed: app:alice-bob is signed by the keys hashivault://alice and
// hashivault://bob, and app:signed by every attestor. The tag gone does not exist, down gives an error and slow never answers.
// So do the keys of those last two names.
type Registry struct {
	// Statements are what each signer of an image has attested, by type.
	Statements map[string][]string
	// Resolve, if set, gives the tag whose content a tag has now.
	Resolve func(tag string) string
	// Down makes every answer an error. Delay comes before each.
	Down  bool
	Delay time.Duration

	mu           sync.Mutex // guards the rest
	Queries      []policy.ImageQuery
	active, Peak int
}

var (
	errDown = errors.New("the registry is down")
	// tagOf remembers what Digest was given.
	tagOf sync.Map
)

// Digest returns that of a tag's content.
func Digest(tag string) string {
	digest := fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(tag)))
	tagOf.Store(digest, tag)
	return digest
}

// Inspect implements policy.Images.
func (r *Registry) Inspect(ctx context.Context, query policy.ImageQuery) (policy.ImageAnswer, error) {
	name, digest, _ := strings.Cut(query.Reference, "@")
	_, tag, _ := strings.Cut(name[strings.LastIndex(name, "/")+1:], ":")
	r.mu.Lock()
	r.Queries, r.active = append(r.Queries, query), r.active+1
	r.Peak = max(r.Peak, r.active)
	if known, found := tagOf.Load(digest); found {
		tag = fmt.Sprint(known)
	} else if r.Resolve != nil {
		tag = r.Resolve(tag)
	}
	r.mu.Unlock()
	time.Sleep(r.Delay)
	r.mu.Lock()
	r.active--
	r.mu.Unlock()

	signer := ""
	if a := query.Attestor; a != nil && a.Key != nil {
		signer = strings.TrimPrefix(a.Key.KMS, "hashivault://")
	}
	switch {
	case tag == "slow" || signer == "slow":
		<-ctx.Done()
		return policy.ImageAnswer{}, ctx.Err()
	case r.Down || tag == "down" || signer == "down":
		return policy.ImageAnswer{}, errDown
	case tag == "gone":
		return policy.ImageAnswer{}, fmt.Errorf("the image is %w", policy.ErrNotFound)
	}
	answer := policy.ImageAnswer{Digest: Digest(tag), Reason: "no signatures found", Metadata: map[string]any{"configData": map[string]any{"os": "linux"}}}
	if answer.Verified = tag == "signed" || slices.Contains(strings.Split(tag, "-"), signer); answer.Verified && query.Attestation != "" {
		for _, statement := range r.Statements[query.Attestation] {
			answer.Statements = append(answer.Statements, json.RawMessage(statement))
		}
		answer.Verified = len(answer.Statements) > 0
	}
	return answer, nil
}

// Admit takes a request through all the phases, as one that admission has received.
func (r *Registry) Admit(t testing.TB, request *policy.Request, env *policy.Env, documents ...string) engine.Verdict {
	t.Helper()
	set, env := Set(t, documents...), cmp.Or(env, &policy.Env{})
	env.Images, request.Arrived = r, time.Now()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	return engine.Admit(request, engine.Phases{
		Mutate:    func(r *policy.Request) (map[string]any, []policy.Result) { return set.Mutate(ctx, r, env) },
		PinImages: func(r *policy.Request) (map[string]any, []policy.Result) { return set.PinImages(ctx, r, env, nil) },
		Validate:  func(r *policy.Request) []policy.Result { return set.Validate(ctx, r, env) },
	})
}
