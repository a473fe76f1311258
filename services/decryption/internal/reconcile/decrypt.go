package reconcile

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/plimsoll-io/plimsoll/services/decryption/internal/child"
	"github.com/plimsoll-io/plimsoll/services/decryption/internal/keyring"
	"github.com/plimsoll-io/plimsoll/services/decryption/internal/problem"
	"github.com/plimsoll-io/plimsoll/shared/encryption/envelope"
	"github.com/plimsoll-io/plimsoll/shared/encryption/razee"
	"github.com/plimsoll-io/plimsoll/shared/encryption/razee/plaintext"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/manifest"
)

// wanted is a child that the parent may have. It stays encoded until its turn.
type wanted struct {
	document  manifest.Document
	ref       kube.Ref
	path      string
	reconcile string
}

// allowance is what is left of a parent's limits.
type allowance struct{ bytes, documents int }

// decrypt returns the children in order. A message or document that fails does not stop the rest, but a limit does.
func (p *pass) decrypt(ctx context.Context) []wanted {
	key, failure := p.Keys.Open(ctx, p.parent.Spec.Auth, p.scope, p.marks)
	if failure != nil {
		p.fail(failure)
		return nil
	}
	messages := p.parent.Spec.Resources
	switch {
	case len(messages) == 0:
		p.fail(problem.New(problem.InvalidManifest, "spec.resources is empty"))
	case len(messages) > p.MaxDocuments:
		p.fail(p.tooMany())
		return nil
	}
	var children []wanted
	left, kinds, paths := allowance{p.MaxPlaintextBytes, p.MaxDocuments}, &child.Kinds{Client: p.Client}, map[string]bool{}
	for i := 0; i < len(messages) && ctx.Err() == nil; i++ {
		documents, failure := p.open(key, messages[i], &left)
		if failure != nil {
			p.fail(failure.While(`Failed to decrypt "spec.resources[%d]"`, i))
			if failure.Reason == problem.LimitExceeded {
				return nil
			}
		}
		for j, document := range documents {
			w, failure := p.locate(ctx, kinds, document)
			if failure == nil && paths[w.path] {
				failure = problem.New(problem.InvalidManifest, "an earlier document is the same object")
			}
			if failure != nil {
				p.fail(failure.While(`Failed to apply document %d of "spec.resources[%d]"`, j+1, i))
				continue
			}
			children, paths[w.path] = append(children, w), true
		}
	}
	return children
}

func (p *pass) tooMany() *problem.Error {
	return problem.New(problem.LimitExceeded, "there are more than %d documents; see --max-documents", p.MaxDocuments)
}

func (p *pass) tooLarge() *problem.Error {
	return problem.New(problem.LimitExceeded, "the plaintext is over the limit of %d bytes; see --max-plaintext-bytes", p.MaxPlaintextBytes)
}

func (p *pass) open(key keyring.Key, entry string, left *allowance) ([]manifest.Document, *problem.Error) {
	var text []byte
	message, err := razee.Decode(entry)
	if err == nil {
		text, err = key.Decrypt(message, left.bytes, key.Signers...)
	}
	switch {
	case errors.Is(err, envelope.ErrTooLarge):
		return nil, p.tooLarge()
	case errors.Is(err, envelope.ErrSignature):
		return nil, problem.New(problem.SignatureInvalid, "%v", err)
	case err != nil:
		return nil, problem.New(problem.DecryptionFailed, "%v", err)
	}
	p.parsing.Lock()
	documents, err := plaintext.Parse(text)
	p.parsing.Unlock()

	expanded := 0 // YAML aliases can outgrow their text.
	for i := range documents {
		expanded, documents[i].Source = expanded+len(documents[i].JSON), nil
	}
	left.bytes, left.documents = left.bytes-max(len(text), expanded), left.documents-len(documents)
	switch {
	case errors.Is(err, plaintext.ErrTooComplex):
		return nil, problem.New(problem.LimitExceeded, "%v", err)
	case err != nil:
		return nil, problem.New(problem.InvalidManifest, "%v", err)
	case left.bytes < 0:
		return nil, p.tooLarge()
	case left.documents < 0:
		return nil, p.tooMany()
	}
	return documents, nil
}

// locate is the one place where a document becomes a child that the parent may have.
func (p *pass) locate(ctx context.Context, kinds *child.Kinds, d manifest.Document) (wanted, *problem.Error) {
	object, failure := decode(d)
	if failure == nil {
		failure = p.scope.CheckKind(d.APIVersion, d.Kind)
	}
	if failure != nil {
		return wanted{}, failure
	}
	ref, failure := kinds.Locate(ctx, d.APIVersion, d.Kind, cmp.Or(d.Namespace, p.ref.Namespace), d.Name)
	if failure == nil {
		failure = p.scope.Check(ref)
	}
	return wanted{d, ref, child.Path(ref), child.Reconcile(object.GetLabels(), p.parent.Metadata.Labels)}, failure
}

func decode(d manifest.Document) (*unstructured.Unstructured, *problem.Error) {
	object, err := plaintext.Object(d)
	if err != nil {
		return nil, problem.New(problem.InvalidManifest, "%v", err)
	}
	return &unstructured.Unstructured{Object: object}, nil
}

// String names the child as razee does, with its namespace.
func (w wanted) String() string {
	name := w.ref.Name
	if w.ref.Namespace != "" {
		name = w.ref.Namespace + "/" + name
	}
	return fmt.Sprintf("%s.%s %s", w.document.Kind, w.document.APIVersion, name)
}
