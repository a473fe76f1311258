package issuer

import (
	"context"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"errors"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/plimsoll-io/plimsoll/services/cert-injector/internal/bundle"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

const day = 24 * time.Hour

func testPolicy() Policy {
	return Policy{
		CASecret: "ca", Algorithm: ECDSA,
		Leaves:     []Leaf{Identity("store", "store"), Identity("admission", "admission"), {Secret: "webhook", Hosts: []string{"hook.ns.svc", "127.0.0.1"}}},
		CALifetime: 365 * day, LeafLifetime: 150 * day, RenewBefore: 15 * day, Propagation: 10 * time.Minute,
	}
}

// cluster is an API server with Secrets and admission's webhook configurations.
type cluster struct {
	t *testing.T
	// before runs ahead of each call, and may fail it. after runs when a Secret has been written.
	before func(verb, name string) error
	after  func(name string)

	mu            sync.Mutex // guards the fields below
	secrets       map[string][]byte
	caBundle      []byte
	version       int
	reads, writes int
	events        []string
	stale         bool
	changed       chan struct{}
}

func newCluster(t *testing.T) *cluster {
	return &cluster{
		t: t, secrets: map[string][]byte{}, changed: make(chan struct{}, 1),
		before: func(string, string) error { return nil }, after: func(string) {},
	}
}

func (c *cluster) locked(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

// issuer makes one call at a time, so that a seed or a count fixes where a fault strikes.
func (c *cluster) issuer(policy Policy) *Issuer {
	i := c.releasedIssuer(policy)
	i.concurrency = 1
	return i
}

func (c *cluster) releasedIssuer(policy Policy) *Issuer {
	return New(Config{
		Policy: policy, Client: c, Namespace: "ns", Log: slog.New(slog.DiscardHandler),
		Observe: func(Leaf, []byte, []byte, []byte) {},
		Record:  func(e kube.Event) { c.locked(func() { c.events = append(c.events, e.Object.Name+": "+e.Message) }) },
	})
}

func (c *cluster) Get(_ context.Context, ref kube.Ref, into any) error {
	if err := c.before("get", ref.Name); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if ref.Resource.Resource != "secrets" {
		encoded, _ := json.Marshal(c.caBundle)
		return json.Unmarshal([]byte(`{"webhooks": [{"clientConfig": {"caBundle": `+string(encoded)+`}}]}`), into)
	}
	c.reads++
	if c.secrets[ref.Name] == nil {
		return apierrors.NewNotFound(ref.Resource.GroupResource(), ref.Name)
	}
	return json.Unmarshal(c.secrets[ref.Name], into)
}

func (c *cluster) Create(ctx context.Context, ref kube.Ref, object, into any) error {
	return c.Update(ctx, ref, object, into)
}

func (c *cluster) Update(_ context.Context, ref kube.Ref, object, into any) error {
	if err := c.before("write", ref.Name); err != nil {
		return err
	}
	s := *object.(*secret)
	switch stored := c.get(ref.Name); {
	case s.exists() && !stored.exists():
		return apierrors.NewNotFound(ref.Resource.GroupResource(), ref.Name)
	case stored.ResourceVersion != s.ResourceVersion:
		return apierrors.NewConflict(ref.Resource.GroupResource(), ref.Name, errors.New("it has changed"))
	}
	c.locked(func() { c.writes++ })
	c.put(&s)
	*into.(*secret) = *c.get(ref.Name)
	return nil
}

func (c *cluster) get(name string) *secret {
	s := &secret{}
	s.Name = name
	c.locked(func() { _ = json.Unmarshal(c.secrets[name], s) })
	return s
}

func (c *cluster) put(s *secret) {
	c.locked(func() {
		c.version++
		s.ResourceVersion = strconv.Itoa(c.version)
		c.secrets[s.Name], _ = json.Marshal(s)
	})
	c.notify()
	c.after(s.Name)
}

func (c *cluster) edit(name string, change func(*secret)) {
	s := c.get(name)
	change(s)
	c.put(s)
}

func (c *cluster) remove(name string) {
	c.locked(func() { delete(c.secrets, name) })
	c.notify()
}

func (c *cluster) notify() {
	select {
	case c.changed <- struct{}{}:
	default:
	}
}

func (c *cluster) Changed() <-chan struct{} { return c.changed }

func (c *cluster) Version(name string) (version string, fresh bool) {
	c.locked(func() { fresh = !c.stale })
	return c.get(name).ResourceVersion, fresh
}

func (c *cluster) requestRotation() {
	c.edit("ca", func(s *secret) { s.Annotations = map[string]string{rotateAnnotation: "true"} })
}

// supply puts a Secret without Plimsoll's label.
func (c *cluster) supply(name string, data map[string][]byte) {
	s := &secret{Data: data}
	s.Name = name
	c.put(s)
}

// settle runs passes until none is due now.
func (c *cluster) settle(i *Issuer) *pass {
	c.t.Helper()
	for range 10 {
		p := i.reconcile(c.t.Context())
		p.publish()
		if p.next.After(time.Now()) {
			return p
		}
	}
	c.t.Fatal("the issuer does not come to rest")
	return nil
}

// run makes the passes that come due within a time.
func (c *cluster) run(i *Issuer, d time.Duration) *pass {
	c.t.Helper()
	for end := time.Now().Add(d); ; {
		p := c.settle(i)
		if !time.Now().Before(end) {
			return p
		}
		time.Sleep(time.Until(earlier(p.next, end)))
	}
}

// requireWorking checks every leaf against every ca.crt.
func (c *cluster) requireWorking(policy Policy) {
	c.t.Helper()
	for _, leaf := range policy.Leaves {
		for _, peer := range policy.Leaves {
			if err := handshake(leaf, c.get(leaf.Secret), c.get(peer.Secret).Data["ca.crt"]); err != nil {
				c.t.Fatalf("%s does not trust %s: %v", peer.Secret, leaf.Secret, err)
			}
		}
	}
}

func (c *cluster) requireEvents(want ...string) {
	c.t.Helper()
	if got := strings.Join(c.events, "\n"); got != strings.Join(want, "\n") {
		c.t.Fatalf("got the Events\n%s\nwant\n%s", got, strings.Join(want, "\n"))
	}
	c.events = nil
}

// handshake verifies as a peer would, and also that the leaf does not outlive its CAs.
func handshake(leaf Leaf, s *secret, ca []byte) error {
	own, err := parsePair(s.Data["tls.crt"], s.Data["tls.key"])
	if err != nil {
		return err
	}
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: own.chain[1:].Pool(), DNSName: leaf.Hosts[0]}
	options.Roots.AppendCertsFromPEM(ca)
	paths, err := own.chain[0].Verify(options)
	if err == nil && bundle.Bundle(paths[0]).Expiry().Before(own.chain[0].NotAfter) {
		return errors.New("the leaf outlives its CA")
	}
	return err
}

// foreign is a certificate from someone else.
type foreign struct {
	*pair

	cert, keyPEM []byte
}

func newForeign(t *testing.T, template *x509.Certificate, parent *foreign) *foreign {
	t.Helper()
	key, _ := ECDSA.generate()
	signer := &pair{bundle.Bundle{template}, key}
	if parent != nil {
		signer = parent.pair
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.chain[0], key.Public(), signer.key)
	if err != nil {
		t.Fatal(err)
	}
	keyDER, _ := x509.MarshalPKCS8PrivateKey(key)
	f := &foreign{cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), keyPEM: pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})}
	f.pair = &pair{bundle.Parse(f.cert), key}
	return f
}

func foreignCA(t *testing.T, name string, lifetime time.Duration, parent *foreign) *foreign {
	t.Helper()
	return newForeign(t, &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: time.Now(), NotAfter: time.Now().Add(lifetime),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, parent)
}

// data is the content of a Secret: the certificate with its chain, its key, and a root.
func (f *foreign) data(root *foreign, chain ...*foreign) map[string][]byte {
	cert := string(f.cert)
	for _, link := range chain {
		cert += string(link.cert)
	}
	data := map[string][]byte{"tls.crt": []byte(cert), "tls.key": f.keyPEM}
	if root != nil {
		data["ca.crt"] = root.cert
	}
	return data
}
