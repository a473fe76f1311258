package impact

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/exempt"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/owners"
)

// Exceptions gathers those that admit today's offenders, in one cluster.
type Exceptions struct {
	Expires time.Time
	// Problems name the offenders that the exceptions do not admit.
	Problems []error

	documents []map[string]any
	byOwner   map[owners.Ref][]*engine.Policy
}

// Len counts the exceptions.
func (e *Exceptions) Len() int { return len(e.documents) }

// YAML writes them as documents for kubectl.
func (e *Exceptions) YAML(w io.Writer) error {
	for _, document := range e.documents {
		text, err := yaml.Marshal(document)
		if err == nil {
			_, err = fmt.Fprintf(w, "---\n%s", text)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// except adds exceptions until the part's requests get through. They are tried, so none is written on trust or twice.
func (r *runner) except(top owners.Ref, p part) {
	e := r.Exceptions
	if e.byOwner == nil {
		e.byOwner = map[owners.Ref][]*engine.Policy{}
	}
	// Each round deals with one request of a rollout, and an exception for a mutation can bring up more.
	const maxRounds = 10
	err := errors.New("the exceptions that were made for it do not admit it")
	for range maxRounds {
		policies := inForce{webhook: engine.NewSet(slices.Concat(r.change.after.documents, e.byOwner[top])), native: r.change.after.native}
		trial := &attempt{runner: r, policies: policies}
		p.send(trial)
		left := newlyRefused(p.before, trial)
		if len(left) == 0 {
			return
		}
		if left = slices.DeleteFunc(left, func(refused refusal) bool { return refused.request.Operation == policy.Delete }); len(left) == 0 {
			err = errors.New("its Pods may not be deleted, and an exception for a deletion would cover only one Pod and one user")
			break
		}
		// The last is usually the Pod's, which has the most containers and whose exception also covers its controllers.
		added, addErr := r.addExceptions(top, left[len(left)-1])
		if addErr != nil {
			err = addErr
		}
		if addErr != nil || !added {
			break
		}
	}
	e.Problems = append(e.Problems, fmt.Errorf("%s is still refused: %w", p.Ref, err))
}

func (r *runner) addExceptions(top owners.Ref, refused refusal) (added bool, _ error) {
	e := r.Exceptions
	documents, err := exempt.For(refused.request, refused.results, exempt.Options{Namespace: r.namespaceForException(refOf(refused.request).Namespace), Expires: e.Expires})
	if err != nil {
		return false, err
	}
	for _, document := range documents {
		encoded, _ := json.Marshal(document) // It holds only JSON values.
		compiled, err := engine.Builtin().Compile(encoded)
		if err != nil {
			return added, err
		}
		isSame := func(other *engine.Policy) bool { return other.Info().Key() == compiled.Info().Key() }
		if !slices.ContainsFunc(e.byOwner[top], isSame) {
			e.byOwner[top], e.documents, added = append(e.byOwner[top], compiled), append(e.documents, document), true
		}
	}
	return added, nil
}

// namespaceForException prefers the object's own namespace, if exceptions are honoured there or nowhere.
func (r *runner) namespaceForException(own string) string {
	switch honoured := r.installation.ExceptionNamespaces; {
	case own != "" && (honoured.Has(own) || len(honoured) == 0):
		return own
	case len(honoured) > 0 && !slices.Contains(honoured, "*"):
		return honoured[0]
	}
	return r.installation.Namespace
}
