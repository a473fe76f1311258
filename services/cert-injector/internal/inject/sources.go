package inject

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

const (
	// maxSources bounds the subscriptions to Secrets, and those to Certificates.
	maxSources = 1000
	// sourceTimeout is how long a source may be out of the store's reach before its targets are told.
	sourceTimeout = 30 * time.Second
)

// errPending means that the source is still being read, so nothing is reported.
var errPending = errors.New("the source is not known yet")

// followed is a subscription to one object, of which one string is kept.
type followed struct {
	what    string
	key     storeclient.Key
	view    *storeclient.View[string]
	stop    context.CancelFunc
	current time.Time // when it began or was last fresh
	used    bool      // in this pass

	content secretContent // of a Secret only
}

// value returns the last known value even when it also returns an error.
func (f *followed) value(now time.Time) (string, error) {
	value, found, fresh := f.view.Get(f.key)
	status := f.view.Status()
	if fresh {
		f.current = now
	}
	switch {
	case fresh && found:
		return value, nil
	case fresh && status.State == storeclient.Absent:
		return "", fmt.Errorf("%s does not exist: its CRD is not installed", f.what)
	case fresh:
		return "", fmt.Errorf("%s does not exist", f.what)
	case status.State == storeclient.Forbidden || status.State == storeclient.Invalid || now.Sub(f.current) > sourceTimeout:
		return value, fmt.Errorf("cannot follow %s (%s): %s", f.what, status.State, status.Message)
	}
	return value, errPending
}

// sources follows exactly the Secrets and Certificates that targets name.
type sources struct {
	secrets, certificates map[storeclient.Key]*followed

	serverPEM []byte
	server    *authority
}

// sweep ends the subscriptions that no target has used since the last sweep.
func (s *sources) sweep() {
	for _, all := range []map[storeclient.Key]*followed{s.secrets, s.certificates} {
		maps.DeleteFunc(all, func(_ storeclient.Key, f *followed) bool {
			unused := !f.used
			f.used = false
			if unused {
				f.stop()
			}
			return unused
		})
	}
}

// resolve returns a target's CA, errPending, or the cause of a refusal.
func (t *term) resolve(ctx context.Context, r reference) (*authority, error) {
	if err := t.config.Limits.check(r); err != nil {
		return nil, err
	}
	switch r.annotation {
	case fromSecret:
		secret, err := t.secret(ctx, r.key)
		if err != nil {
			return nil, err
		}
		return secret.direct(r.key)
	case fromCertificate:
		return t.certificateCA(ctx, r.key)
	default:
		return t.serverCA()
	}
}

func (t *term) certificateCA(ctx context.Context, key storeclient.Key) (*authority, error) {
	certificate, err := t.follow(ctx, t.sources.certificates, "Certificate", key, storeclient.Subscription{
		Group: "cert-manager.io", Resource: "certificates", Fields: [][]string{{"spec", "secretName"}},
	})
	if err != nil {
		return nil, err
	}
	name, certificateErr := certificate.value(t.now)
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		if certificateErr != nil {
			return nil, certificateErr
		}
		return nil, fmt.Errorf("%s has no valid spec.secretName", certificate.what)
	}
	// The Secret stays followed while the Certificate is stale, so that an outage costs no second read.
	secretKey := storeclient.Key{Namespace: key.Namespace, Name: name}
	secret, err := t.secret(ctx, secretKey)
	if err := cmp.Or(certificateErr, err); err != nil {
		return nil, err
	}
	return secret.ownedBy(secretKey, key.Name)
}

func (t *term) serverCA() (*authority, error) {
	pem := t.config.APIServerCA()
	if len(pem) == 0 {
		return nil, errors.New("the API server's CA is not known: cert-injector's kubeconfig names no certificate authority")
	}
	if !bytes.Equal(pem, t.sources.serverPEM) {
		t.sources.serverPEM, t.sources.server = pem, newAuthority("the API server's CA", pem)
	}
	return t.sources.server, nil
}

func (t *term) follow(ctx context.Context, all map[storeclient.Key]*followed, kind string, key storeclient.Key, s storeclient.Subscription) (*followed, error) {
	f := all[key]
	if f == nil {
		if len(all) >= maxSources {
			return nil, fmt.Errorf("cannot follow the %s %s: targets already name %d others, which is the limit", kind, key, maxSources)
		}
		s.Version, s.Namespace, s.Names, s.Reason = "v1", key.Namespace, []string{key.Name}, "CA source"
		f = &followed{what: fmt.Sprintf("the %s %s", kind, key), key: key, current: t.now}
		ctx, f.stop = context.WithCancel(ctx)
		f.view = storeclient.Subscribe(ctx, t.config.Store, s, storeclient.Handler[string]{
			Decode: sourceValue,
			Notify: func(storeclient.Update[string]) { t.woken.Raise() },
		})
		all[key] = f
	}
	f.used = true
	return f, nil
}

// sourceValue returns a Secret's version or a Certificate's secretName: each subscription brings only its own.
func sourceValue(object storeclient.Object) string {
	var source struct {
		Metadata struct{ ResourceVersion string }
		Spec     struct{ SecretName string }
	}
	if err := json.Unmarshal(object.JSON, &source); err != nil {
		return ""
	}
	return source.Metadata.ResourceVersion + source.Spec.SecretName
}
