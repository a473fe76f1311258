package cleanupplan

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Exception is a PolicyException that may name a policy that deletes, whether or not it compiles.
type Exception struct {
	key      string
	honoured bool
	// unread is set if nobody knows which policies it names.
	unread bool
	// refs are those of policies.kyverno.io. An exception of kyverno.io has policyKeys instead, which name no kind.
	refs       []policyRef
	policyKeys []string
	compile    func() (*engine.Policy, error)
}

type policyRef struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

// NewException reads a document of either group. It is nil if the exception names no policy that deletes.
// trusted says whether its namespace is one of --exception-namespaces.
func NewException(compiler *engine.Compiler, key string, document []byte, trusted bool) *Exception {
	var written struct {
		Spec struct {
			PolicyRefs []policyRef `json:"policyRefs"`
			Exceptions []struct {
				PolicyName string `json:"policyName"`
			} `json:"exceptions"`
		} `json:"spec"`
	}
	_ = json.Unmarshal(document, &written) // The engine judges the document.
	e := &Exception{key: key, refs: slices.DeleteFunc(written.Spec.PolicyRefs, func(ref policyRef) bool {
		return !strings.HasSuffix(ref.Kind, "DeletingPolicy") && !strings.HasSuffix(ref.Kind, "CleanupPolicy")
	})}
	for _, excepted := range written.Spec.Exceptions {
		e.policyKeys = append(e.policyKeys, excepted.PolicyName)
	}
	if len(e.refs)+len(e.policyKeys) == 0 {
		return nil
	}
	e.honoured = trusted && len(e.policyKeys) == 0
	// Most exceptions of kyverno.io are for admission's policies, and are never compiled here.
	e.compile = sync.OnceValues(func() (*engine.Policy, error) { return compiler.Compile(document) })
	return e
}

// UnreadException stands for one whose content is not known. It may name any policy, and so stops them all.
func UnreadException(key string, cause error) *Exception {
	return &Exception{key: key, unread: true, compile: func() (*engine.Policy, error) { return nil, cause }}
}

func (e *Exception) isFor(info *policy.Info) bool {
	return e.unread || slices.Contains(e.refs, policyRef{info.Kind.Kind, info.Name}) || slices.Contains(e.policyKeys, info.Key())
}

// Exceptions are those that name one policy.
type Exceptions struct {
	// Honoured ones take part in the policy.
	Honoured []*engine.Policy
	// Unhonoured ones are from other namespaces, or of a group that deleting takes no exceptions from. They only keep
	// the objects that they name, since a deletion cannot be undone.
	Unhonoured []*engine.Policy
}

// ExceptionsFor returns the exceptions that name a policy. One that does not compile is an error:
// nobody knows what it was meant to spare.
func ExceptionsFor(info *policy.Info, all []*Exception) (found Exceptions, err error) {
	for _, e := range all {
		if e == nil || !e.isFor(info) {
			continue
		}
		switch compiled, err := e.compile(); {
		case err != nil:
			return Exceptions{}, fmt.Errorf("the PolicyException %s is invalid: %w", e.key, err)
		case e.honoured:
			found.Honoured = append(found.Honoured, compiled)
		default:
			found.Unhonoured = append(found.Unhonoured, compiled)
		}
	}
	return found, nil
}

// Equal reports whether both hold the same versions of the same exceptions.
func (e Exceptions) Equal(other Exceptions) bool {
	return slices.Equal(e.Honoured, other.Honoured) && slices.Equal(e.Unhonoured, other.Unhonoured)
}

// Warnings name the exceptions that are not honoured.
func (e Exceptions) Warnings() (warnings []string) {
	for _, exception := range e.Unhonoured {
		warnings = append(warnings, unhonoured(exception)+", but what it names is kept")
	}
	return warnings
}

func unhonoured(exception *engine.Policy) string {
	return "the PolicyException " + exception.Info().Key() + " is not honoured"
}

// MayUseGlobals reports whether a document has one of the words that reach a GlobalContextEntry.
func MayUseGlobals(document []byte) bool {
	return bytes.Contains(document, []byte("globalReference")) || bytes.Contains(document, []byte("globalContext"))
}
