package issuer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/services/cert-injector/internal/bundle"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/pki"
	"github.com/plimsoll-io/plimsoll/shared/textfile"
)

const (
	managedByLabel = "app.kubernetes.io/managed-by"
	managedByValue = "plimsoll"
	// certManagerAnnotation is on every Secret that cert-manager writes. It keeps the labels that it finds there.
	certManagerAnnotation = "cert-manager.io/certificate-name"
)

var errConflict = errors.New("the Secret has changed since it was read")

// secret is declared here so that the service need not link the whole core API group.
type secret struct {
	metav1.ObjectMeta `json:"metadata"`

	Type      string            `json:"type,omitempty"`
	Immutable *bool             `json:"immutable,omitempty"`
	Data      map[string][]byte `json:"data,omitempty"`
}

func (s *secret) exists() bool { return s.ResourceVersion != "" }

func (s *secret) certificates(key string) bundle.Bundle {
	return bundle.Parse(textfile.DecodeJoined(s.Data[key]))
}

// supplied reports whether the Secret is someone else's to write. That includes one of ours into which a
// certificate has been put, for as long as that lasts.
func (s *secret) supplied(now time.Time) bool {
	if !s.exists() {
		return false
	}
	if s.Labels[managedByLabel] != managedByValue || s.Annotations[certManagerAnnotation] != "" {
		return true
	}
	chain := s.certificates(pki.CertFile)
	return len(chain) > 0 && !issuedHere(chain) && !now.After(chain[0].NotAfter)
}

func issuedHere(chain bundle.Bundle) bool {
	return len(chain) > 0 && slices.Contains(chain[0].Subject.OrganizationalUnit, mark)
}

// damaged reports whether a file has a certificate block that does not parse. Services refuse such a file whole.
func (s *secret) damaged(key string) bool {
	data := textfile.DecodeJoined(s.Data[key])
	return bytes.Count(data, []byte("-----BEGIN CERTIFICATE")) != len(bundle.Parse(data))
}

// time reads an annotation. One that is missing is long ago.
func (s *secret) time(annotation string) time.Time {
	at, _ := time.Parse(time.RFC3339Nano, s.Annotations[annotation])
	return at
}

func (s *secret) stamp(annotation string) {
	metav1.SetMetaDataAnnotation(&s.ObjectMeta, annotation, time.Now().UTC().Format(time.RFC3339Nano))
}

// draft returns a copy to change, with whatever others have added.
func (s *secret) draft() *secret {
	draft := &secret{ObjectMeta: *s.DeepCopy(), Type: s.Type, Immutable: s.Immutable, Data: map[string][]byte{}}
	maps.Copy(draft.Data, s.Data)
	if !s.exists() {
		draft.Type, draft.Labels = "kubernetes.io/tls", map[string]string{managedByLabel: managedByValue}
	}
	return draft
}

func (i *Issuer) ref(name string) kube.Ref {
	return kube.Ref{Resource: schema.GroupVersionResource{Version: "v1", Resource: "secrets"}, Namespace: i.config.Namespace, Name: name}
}

// read returns a Secret that is missing as one that does not exist yet.
func (i *Issuer) read(ctx context.Context, name string) (*secret, error) {
	s := &secret{ObjectMeta: metav1.ObjectMeta{Namespace: i.config.Namespace, Name: name}}
	if err := i.config.Client.Get(ctx, i.ref(name), s); err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("cannot read the Secret %s: %w", name, err)
	}
	return s, nil
}

// write replaces s by draft, on condition that nobody has changed it since it was read.
func (p *pass) write(ctx context.Context, s, draft *secret, change string) error {
	send := p.config.Client.Update
	if !s.exists() {
		send = p.config.Client.Create
	}
	var stored secret
	switch err := send(ctx, p.ref(s.Name), draft, &stored); {
	case apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) && s.exists():
		return errConflict
	case err != nil:
		return fmt.Errorf("cannot write the Secret %s: %w", s.Name, err)
	}
	*s = stored
	p.config.Log.Info(change, "secret", s.Name)
	p.wrote.Store(true)
	return nil
}
