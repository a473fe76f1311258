package inject

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/backoff"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// The annotations by which a Secret consents.
const (
	allowDirect     = "cert-manager.io/allow-direct-injection"
	certificateName = "cert-manager.io/certificate-name"
)

// secret is all that is kept of one version of a Secret.
type secret struct {
	version     string
	allowed     bool
	certificate string
	ca          *authority // nil without a ca.crt
}

func (s *secret) direct(key storeclient.Key) (*authority, error) {
	if !s.allowed {
		return nil, fmt.Errorf(`the Secret %s lacks the annotation %s: "true"`, key, allowDirect)
	}
	return s.authority(key)
}

func (s *secret) ownedBy(key storeclient.Key, certificate string) (*authority, error) {
	if s.certificate != certificate {
		return nil, fmt.Errorf("the Secret %s does not belong to the Certificate %s: its annotation %s is %.260q", key, certificate, certificateName, s.certificate)
	}
	return s.authority(key)
}

func (s *secret) authority(key storeclient.Key) (*authority, error) {
	if s.ca == nil {
		return nil, fmt.Errorf("the Secret %s has no ca.crt", key)
	}
	return s.ca, nil
}

// secretContent is the outcome of the last read of a Secret.
type secretContent struct {
	asked   string // the version that the store showed when the read began
	reading bool
	secret  *secret
	err     error
	retry   backoff.Retry
}

// covers counts the version that was read too, as it may be ahead of the store's.
func (c *secretContent) covers(version string, now time.Time) bool {
	if c.secret != nil {
		return version == c.asked || version == c.secret.version
	}
	return version == c.asked && now.Before(c.retry.Due)
}

// secret returns the current version of a Secret, and starts to read it if that has not been done.
func (t *term) secret(ctx context.Context, key storeclient.Key) (*secret, error) {
	f, err := t.follow(ctx, t.sources.secrets, "Secret", key, storeclient.Subscription{
		Resource: "secrets", Fields: [][]string{{"metadata", "resourceVersion"}},
	})
	if err != nil {
		return nil, err
	}
	version, err := f.value(t.now)
	if err != nil {
		return nil, err
	}
	c := &f.content
	if c.covers(version, t.now) {
		if c.err != nil {
			t.wakeBy(c.retry.Due)
		}
		return c.secret, c.err
	}
	if !c.reading && t.reads.free() {
		c.reading = true
		t.start(&t.reads, func() func() {
			read, err := t.readSecret(ctx, key)
			return func() { c.finish(version, read, err) }
		})
	}
	if c.err != nil && version == c.asked {
		return nil, c.err
	}
	return nil, errPending
}

func (c *secretContent) finish(asked string, read *secret, err error) {
	c.asked, c.reading, c.secret, c.err = asked, false, read, err
	if err == nil {
		c.retry = backoff.Retry{}
	} else {
		c.retry.Fail(firstRetry, longestRetry)
	}
}

func (in *Injector) readSecret(ctx context.Context, key storeclient.Key) (*secret, error) {
	// Neither the private key nor a last-applied annotation is decoded.
	var object struct {
		Metadata struct {
			ResourceVersion string `json:"resourceVersion"`
			Annotations     struct {
				Allowed     string `json:"cert-manager.io/allow-direct-injection"`
				Certificate string `json:"cert-manager.io/certificate-name"`
			} `json:"annotations"`
		} `json:"metadata"`
		Data struct {
			CA []byte `json:"ca.crt"`
		} `json:"data"`
	}
	in.metrics.reads.Inc()
	ref := kube.Ref{Resource: schema.GroupVersionResource{Version: "v1", Resource: "secrets"}, Namespace: key.Namespace, Name: key.Name}
	switch err := in.config.Client.Get(ctx, ref, &object); {
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("the Secret %s does not exist", key)
	case err != nil:
		return nil, fmt.Errorf("cannot read the Secret %s: %w", key, err)
	}
	annotations := object.Metadata.Annotations
	s := &secret{version: object.Metadata.ResourceVersion, allowed: annotations.Allowed == "true", certificate: annotations.Certificate}
	if len(object.Data.CA) > 0 {
		s.ca = newAuthority("ca.crt of the Secret "+key.String(), object.Data.CA)
	}
	return s, nil
}
