package integration

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/pki"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

const (
	pkiCA        = "plimsoll-ca"
	pkiWebhook   = "plimsoll-admission-tls"
	pkiStore     = "plimsoll-store-identity"
	pkiAdmission = "plimsoll-admission-identity"
	pkiInjector  = "plimsoll-cert-injector-identity"
)

// pkiRig reads Plimsoll's own Secrets in one namespace.
type pkiRig struct {
	*harness.Cluster

	namespace string
}

type pkiSecret struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Data     map[string][]byte `json:"data"`
}

func newPKIRig(t *testing.T, cluster *harness.Cluster, namespace string) pkiRig {
	t.Cleanup(func() {
		cluster.MustKubectl(t, "", "delete", "secrets", "--all", "--wait=false", "--namespace="+namespace)
	})
	return pkiRig{cluster, namespace}
}

func (r pkiRig) ref(name string) kube.Ref { return injectorRef("", "secrets", r.namespace, name) }

func (r pkiRig) read(name string) (s pkiSecret, err error) {
	err = r.Client.Get(context.Background(), r.ref(name), &s)
	return s, err
}

// settled returns the CA if it is the only one that is trusted, and has signed every leaf, and all is valid now.
func (r pkiRig) settled() ([]byte, error) {
	ca, err := r.read(pkiCA)
	if err != nil {
		return nil, err
	}
	for _, name := range []string{pkiStore, pkiAdmission, pkiInjector, pkiWebhook} {
		s, err := r.read(name)
		if err != nil {
			return nil, err
		}
		if !bytes.Equal(s.Data[pki.CAFile], ca.Data[pki.CertFile]) {
			return nil, fmt.Errorf("%s does not trust exactly the CA", name)
		}
		if err := pkiVerify(s); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return ca.Data[pki.CertFile], nil
}

// awaitSettled waits for a CA other than the given one.
func (r pkiRig) awaitSettled(t *testing.T, previous []byte) (ca []byte) {
	t.Helper()
	harness.Eventually(t, "the certificates to settle", func() (err error) {
		if ca, err = r.settled(); err == nil && bytes.Equal(ca, previous) {
			err = errors.New("the CA is still the same")
		}
		if err != nil {
			time.Sleep(100 * time.Millisecond) // Five reads are a load of their own.
		}
		return err
	})
	return ca
}

func pkiVerify(s pkiSecret) error {
	pair, err := tls.X509KeyPair(s.Data[pki.CertFile], s.Data[pki.KeyFile])
	if err != nil {
		return err
	}
	options := x509.VerifyOptions{Roots: x509.NewCertPool()}
	options.Roots.AppendCertsFromPEM(s.Data[pki.CAFile])
	_, err = pair.Leaf.Verify(options)
	return err
}

// mount keeps a Secret in a folder as a kubelet does: late, and by swapping one link.
func (r pkiRig) mount(t *testing.T, name string, every time.Duration) string {
	t.Helper()
	dir, mounted := t.TempDir(), ""
	update := func() error {
		s, err := r.read(name)
		version := s.Metadata.ResourceVersion
		if err != nil || version == mounted {
			return err
		}
		mounted, err = version, os.Mkdir(filepath.Join(dir, version), 0o700)
		for key, value := range s.Data {
			err = errors.Join(err, os.WriteFile(filepath.Join(dir, version, key), value, 0o600))
		}
		return errors.Join(err, os.Symlink(version, filepath.Join(dir, "next")), os.Rename(filepath.Join(dir, "next"), filepath.Join(dir, "data")))
	}
	harness.Eventually(t, name+" to exist", update)
	t.Cleanup(pkiRepeat(every, func() { _ = update() })) // A deleted Secret stays mounted.
	return filepath.Join(dir, "data")
}

// pkiRepeat calls f again and again until stop is called.
func pkiRepeat(pause time.Duration, f func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(pause) {
			f()
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}

func TestCertificatesBootstrapWithoutAStore(t *testing.T) {
	r := newPKIRig(t, env.Cluster(t), harness.Namespace)
	t.Cleanup(func() { r.RemoveWebhooksAndLeases(t) })
	storeAddr := env.Addr(t)
	launch := func(args ...string) *harness.Service {
		return env.LaunchCertInjector(t, r.Cluster, storeAddr, append(args, "--identity-dir=", "--issue-certificates")...)
	}

	brief := launch("--ca-lifetime=6s", "--certificate-lifetime=6s", "--renewBefore=3s", "--propagation-delay=1s")
	expired := r.awaitSettled(t, nil)
	brief.Kill(t)
	harness.Eventually(t, "every certificate to expire", func() error {
		for _, name := range []string{pkiCA, pkiStore, pkiAdmission, pkiInjector, pkiWebhook} {
			s, err := r.read(name)
			harness.Check(t, err)
			s.Data[pki.CAFile] = s.Data[pki.CertFile]
			if pkiVerify(s) == nil {
				time.Sleep(250 * time.Millisecond)
				return errors.New(name + " is valid")
			}
		}
		return nil
	})

	began := time.Now()
	replicas := []*harness.Service{launch("--tlsKeyAlgorithm=rsa"), launch("--tlsKeyAlgorithm=rsa")}
	ca := r.awaitSettled(t, expired)
	if err := replicas[0].Ready(); err == nil {
		t.Error("it is ready without a store")
	}

	// The store starts from what was issued, and each replica dials it with an identity that it never mounted.
	env.StartStore(t, r.Cluster, "--addr="+storeAddr, "--identity-dir="+r.mount(t, pkiStore, time.Second))
	for _, replica := range replicas {
		replica.WaitReady(t)
	}
	harness.Check(t, r.Client.Delete(t.Context(), r.ref(pkiAdmission), metav1.DeleteOptions{}))
	if repaired := r.awaitSettled(t, nil); !bytes.Equal(repaired, ca) {
		t.Error("the CA has changed")
	}
	made := 0
	for _, event := range r.Audit(t, began) {
		if event.ObjectRef.Name == pkiCA && event.Verb != "get" && event.ResponseStatus.Code < http.StatusMultipleChoices {
			made++
		}
	}
	expiry := replicas[0].Metric(t, "plimsoll_cert_injector_secret_expiry_timestamp_seconds", `secret="`+pkiCA+`"`, `supplied="false"`)
	if days := time.Until(time.Unix(int64(expiry), 0)).Round(24*time.Hour) / (24 * time.Hour); made != 1 || days != 365 {
		t.Errorf("the CA's Secret was written %d times, and is said to last %d days", made, days)
	}

	// cert-manager takes a Secret over.
	cert, key, err := env.CA(t).Issue("other", time.Hour)
	harness.Check(t, err)
	inject := injectorRig{Cluster: r.Cluster}
	inject.patch(t, r.ref(pkiWebhook), `{"metadata": {"annotations": {"cert-manager.io/certificate-name": "hook"}}, "stringData": {"tls.crt": %q, "tls.key": %q}}`, cert, key)
	inject.awaitEvent(t, r.ref(pkiWebhook), "CertificateProblem", "is left as it is: the certificate is not valid for plimsoll-admission.plimsoll.svc")
	if s, err := r.read(pkiWebhook); err != nil || !bytes.Equal(s.Data[pki.CertFile], cert) {
		t.Errorf("a supplied certificate was overwritten (%v)", err)
	}
}

// The idle minute passes while another installation rotates, which saves the suite that minute.
func TestCertInjectorIdlesAndRotates(t *testing.T) {
	r := newInjectorRig(t, env.Cluster(t))
	newPKIRig(t, r.Cluster, harness.Namespace)
	ca := injectorCA(t, time.Hour)
	secret := r.secret(t, "ca", injectAllowed, ca)
	target, refused := r.target(t, injectCRDs, "idle", injectFromSecret, "/ca", nil), r.target(t, injectValidating, "idle", injectFromSecret, "/absent", nil)
	injector := env.LaunchCertInjector(t, r.Cluster, env.StartStore(t, r.Cluster).Addr, "--issue-certificates")
	injector.WaitReady(t)
	r.awaitBundle(t, target, ca)
	r.awaitEvent(t, refused, "CAInjectionFailed", "does not exist")
	var began time.Time
	harness.Eventually(t, "the start to be over", func() error {
		began = time.Now()
		time.Sleep(time.Second)
		if calls := r.calls(t, began.Add(-time.Second)); len(calls) > 0 {
			return fmt.Errorf("it called %q", calls)
		}
		return nil
	})

	t.Run("ten rotations under load", func(t *testing.T) { testRotations(t, r.Cluster) })

	time.Sleep(time.Until(began.Add(time.Minute)))
	if calls := r.calls(t, began); len(calls) > 0 {
		t.Errorf("in an idle minute it called %q", calls)
	}
	next := injectorCA(t, time.Hour)
	r.setCA(t, secret, next)
	r.awaitBundle(t, target, ca, next)
}

func testRotations(t *testing.T, cluster *harness.Cluster) {
	r := newPKIRig(t, cluster, cluster.NewNamespace(t))
	storeAddr := env.Addr(t)
	for range 2 {
		env.LaunchCertInjector(t, cluster, storeAddr, "--kubeconfig="+cluster.Kubeconfig, "--namespace="+r.namespace, "--identity-dir=",
			"--issue-certificates", "--identities=store,admission,cert-injector", "--webhook-hosts=127.0.0.1", "--propagation-delay=3s",
			"--enable-validatingwebhookconfigurations-injectable=false", "--enable-customresourcedefinitions-injectable=false")
	}
	ca := r.awaitSettled(t, nil)
	webhookDir, identityDir := r.mount(t, pkiWebhook, 200*time.Millisecond), r.mount(t, pkiAdmission, 100*time.Millisecond)
	store := env.StartStore(t, cluster, "--addr="+storeAddr, "--identity-dir="+r.mount(t, pkiStore, 300*time.Millisecond),
		"--kubeconfig="+cluster.Kubeconfig, "--shared-credentials")
	store.Addr = storeAddr
	admission := admissionRig{Cluster: cluster, namespace: cluster.NewNamespace(t), store: store}
	admission.admission = env.StartAdmission(t, cluster, []*harness.Service{store}, "--identity-dir="+identityDir,
		"--tls-cert-file="+filepath.Join(webhookDir, pki.CertFile), "--tls-private-key-file="+filepath.Join(webhookDir, pki.KeyFile),
		"--webhook-ca-file="+filepath.Join(webhookDir, pki.CAFile))
	admission.enforce(t, admissionNoHostPID("no-host-pid", "Enforce"))
	admission.awaitPod(t, "Host PID is not allowed", "hostPID")

	identity, err := pki.LoadIdentity(identityDir, slog.New(slog.DiscardHandler))
	harness.Check(t, err)
	breaks, startUp := pkiFollow(t, storeAddr, identity), admission.admission.Log(t)
	stop := pkiLoad(t, map[string]func() error{
		"review": func() error {
			return admissionRefusal(admission.createPod(admission.namespace, admissionPod("", "hostPID")), "Host PID is not allowed")
		},
		// The API server keeps its connections, so these two try the handshakes that it and a restarted Pod would make.
		"webhook handshake": func() error { return pkiDialWebhook(cluster, admission.admission.Addr) },
		"store handshake":   func() error { return pkiDialStore(storeAddr, identity) },
	})
	defer stop()

	for i := range 10 {
		if i%5 == 3 {
			harness.Check(t, r.Client.Delete(t.Context(), r.ref(pkiCA), metav1.DeleteOptions{}))
		} else {
			injectorRig{Cluster: cluster}.patch(t, r.ref(pkiCA), `{"metadata": {"annotations": {"plimsoll.io/rotate": "true"}}}`)
		}
		ca = r.awaitSettled(t, ca)
	}
	harness.Eventually(t, "the API server to trust only the last CA", func() error {
		registered, err := pkiRegisteredCA(cluster)
		if err == nil && !bytes.Equal(registered, ca) {
			err = fmt.Errorf("it trusts %s", registered)
		}
		return err
	})
	if logged := strings.TrimPrefix(admission.admission.Log(t), startUp); breaks.Load() > 0 || strings.Contains(logged, string(storeclient.Disconnected)) {
		t.Errorf("a stream from the store broke (the test's own: %d times)", breaks.Load())
	}
}

// pkiLoad repeats each request until stop is called, and fails the test if one fails.
func pkiLoad(t *testing.T, requests map[string]func() error) (stop func()) {
	var stops []func()
	for name, request := range requests {
		var count int
		var failures []error
		end := pkiRepeat(50*time.Millisecond, func() {
			count++
			if err := request(); err != nil {
				failures = append(failures, err)
			}
		})
		stops = append(stops, func() {
			end()
			t.Logf("%s: %d of %d failed", name, len(failures), count)
			if len(failures) > 0 || count < 10 {
				t.Errorf("%s: %v", name, errors.Join(failures[:min(len(failures), 3)]...))
			}
		})
	}
	return func() {
		for _, stop := range stops {
			stop()
		}
	}
}

// pkiFollow holds a stream open, and counts how often it breaks.
func pkiFollow(t *testing.T, addr string, identity *pki.Identity) *atomic.Int32 {
	t.Helper()
	client, err := storeclient.New(storeclient.Config{Addresses: []string{addr}, TLS: identity.ClientConfig("store")})
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, client.Close()) })
	var breaks atomic.Int32
	view := storeclient.Subscribe(t.Context(), client, storeclient.Subscription{Version: "v1", Resource: "namespaces", MetadataOnly: true}, storeclient.Handler[[]byte]{
		Decode: storeclient.JSON,
		Notify: func(update storeclient.Update[[]byte]) {
			if update.Status.Synced && update.Status.State == storeclient.Disconnected {
				breaks.Add(1)
			}
		},
	})
	harness.Check(t, view.WaitSynced(t.Context()))
	return &breaks
}

func pkiRegisteredCA(cluster *harness.Cluster) ([]byte, error) {
	var configuration struct {
		Webhooks []struct {
			ClientConfig struct {
				CABundle []byte `json:"caBundle"`
			} `json:"clientConfig"`
		} `json:"webhooks"`
	}
	err := cluster.Client.Get(context.Background(), injectorRef("admissionregistration.k8s.io", injectValidating, "", "plimsoll"), &configuration)
	if err != nil {
		return nil, err
	}
	return configuration.Webhooks[0].ClientConfig.CABundle, nil
}

func pkiDialWebhook(cluster *harness.Cluster, addr string) error {
	ca, err := pkiRegisteredCA(cluster)
	if err != nil {
		return err
	}
	config := &tls.Config{RootCAs: x509.NewCertPool(), MinVersion: tls.VersionTLS12}
	config.RootCAs.AppendCertsFromPEM(ca)
	conn, err := (&tls.Dialer{Config: config}).DialContext(context.Background(), "tcp", addr)
	if err != nil {
		return err
	}
	return conn.Close()
}

func pkiDialStore(addr string, identity *pki.Identity) error {
	config := identity.ClientConfig("store")
	config.NextProtos = []string{"h2"}
	conn, err := (&tls.Dialer{Config: config}).DialContext(context.Background(), "tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	// In TLS 1.3 a client learns that it was accepted only from the server's first bytes.
	_, err = conn.Read(make([]byte, 1))
	return err
}
