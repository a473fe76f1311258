// Package issuer keeps Plimsoll's own CA and certificates in Secrets, and rotates them.
//
// Every replica runs it, one pass at a time, and needs only the API server. All state is in the Secrets and each write
// is conditional on what was read, so replicas can race, and die at any point. A Secret that someone else supplies
// is checked but never written.
package issuer

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/time/rate"

	"github.com/plimsoll-io/plimsoll/shared/backoff"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/pki"
)

const (
	// pollInterval is how often the Secrets are read while the store cannot vouch for them.
	pollInterval = 10 * time.Second
	firstRetry   = 500 * time.Millisecond
	// The rate bounds a fight with another writer.
	passesPerSecond = 5
	passBurst       = 10
	callsAtOnce     = 8
)

// Client is the part of kube.Client that an Issuer needs.
type Client interface {
	Get(ctx context.Context, ref kube.Ref, into any) error
	Create(ctx context.Context, ref kube.Ref, object, into any) error
	Update(ctx context.Context, ref kube.Ref, object, into any) error
}

// Policy says what to issue. RenewBefore must leave room for three propagation delays, and both lifetimes must be
// longer than it.
type Policy struct {
	CASecret                 string
	Leaves                   []Leaf
	Algorithm                Algorithm
	CALifetime, LeafLifetime time.Duration
	RenewBefore              time.Duration
	// Propagation is the longest that a changed Secret takes to come into use in a Pod.
	Propagation time.Duration
}

// Secrets lists the names of all the Secrets.
func (p Policy) Secrets() []string {
	names := []string{p.CASecret}
	for _, leaf := range p.Leaves {
		names = append(names, leaf.Secret)
	}
	return names
}

// Config is what an Issuer needs.
type Config struct {
	Policy

	Client    Client
	Namespace string
	// Observe is given the content of each leaf's Secret after each pass.
	Observe func(leaf Leaf, cert, key, ca []byte)
	Record  func(kube.Event)
	Log     *slog.Logger
	Metrics prometheus.Registerer
}

// Watch tells of changes to the Secrets, so that they need not be polled.
type Watch interface {
	// Version is empty for a Secret that does not exist. If fresh is false, it means nothing.
	Version(name string) (version string, fresh bool)
	Changed() <-chan struct{}
}

// Issuer maintains the Secrets.
type Issuer struct {
	config      Config
	concurrency int // how many leaves are read or written at once
	confirmed   confirmation
	reported    map[string]string // problems by Secret
	passed      atomic.Bool

	expiry, broken *prometheus.GaugeVec
	rotation       prometheus.Gauge
}

// New returns an Issuer that does nothing until it is run.
func New(config Config) *Issuer {
	factory := promauto.With(config.Metrics)
	return &Issuer{
		config:      config,
		concurrency: callsAtOnce,
		expiry: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "plimsoll_cert_injector_secret_expiry_timestamp_seconds", Help: "When the certificate in one of Plimsoll's Secrets expires.",
		}, []string{"secret", "supplied"}),
		broken: factory.NewGaugeVec(prometheus.GaugeOpts{
			Name: "plimsoll_cert_injector_secret_problem", Help: "1 if one of Plimsoll's Secrets needs attention. An Event on it says why.",
		}, []string{"secret"}),
		rotation: factory.NewGauge(prometheus.GaugeOpts{
			Name: "plimsoll_cert_injector_rotating", Help: "1 from when a new CA is published until the old one is dropped.",
		}),
	}
}

// Ready fails until the Secrets have once been looked after without a failed call.
func (i *Issuer) Ready() error {
	if !i.passed.Load() {
		return errors.New("the Secrets have not all been read and written yet; the log says why")
	}
	return nil
}

// Run works until ctx ends.
func (i *Issuer) Run(ctx context.Context, watch Watch) {
	var retry backoff.Retry
	for limiter := rate.NewLimiter(passesPerSecond, passBurst); limiter.Wait(ctx) == nil; {
		p := i.reconcile(ctx)
		if ctx.Err() != nil {
			return
		}
		p.publish()
		if p.failed {
			retry.Fail(firstRetry, pollInterval)
			p.next = earlier(p.next, retry.Due)
		} else {
			retry.Reset()
		}
		p.wait(ctx, watch)
	}
}

// wait returns when the next pass is due, or the Secrets may no longer be as this one left them.
func (p *pass) wait(ctx context.Context, watch Watch) {
	for time.Now().Before(p.next) {
		polled := false
		select {
		case <-ctx.Done():
			return
		case <-watch.Changed():
		case <-time.After(min(time.Until(p.next), pollInterval)):
			polled = true
		}
		for name, s := range p.secrets {
			if version, fresh := watch.Version(name); fresh && version != s.ResourceVersion || !fresh && polled {
				return
			}
		}
	}
}

// publish tells the rest of the process, and people, what the pass has found.
func (p *pass) publish() {
	for _, leaf := range p.config.Leaves {
		if s := p.secrets[leaf.Secret]; s != nil && s.exists() {
			p.config.Observe(leaf, s.Data[pki.CertFile], s.Data[pki.KeyFile], s.Data[pki.CAFile])
		}
	}
	for _, name := range p.config.Secrets() {
		p.report(name)
		if s := p.secrets[name]; s != nil {
			p.exportExpiry(s)
		}
	}
	p.reported = p.problems
	p.rotation.Set(gauge(p.rotating))
	if !p.failed && p.next.After(p.now) {
		p.passed.Store(true)
	}
}

func (p *pass) report(name string) {
	problem := p.problems[name]
	p.broken.WithLabelValues(name).Set(gauge(problem != ""))
	if problem == "" || problem == p.reported[name] {
		return
	}
	p.config.Log.Error("a certificate needs attention", "secret", name, "cause", problem)
	subject := kube.ObjectRef{APIVersion: "v1", Kind: "Secret", Namespace: p.config.Namespace, Name: name}
	if s := p.secrets[name]; s != nil {
		subject.UID = string(s.UID)
	}
	p.config.Record(kube.Event{Object: subject, Warning: true, Reason: "CertificateProblem", Message: problem})
}

func (p *pass) exportExpiry(s *secret) {
	supplied := s.supplied(p.now)
	p.expiry.DeleteLabelValues(s.Name, strconv.FormatBool(!supplied))
	for _, key := range []string{pki.CertFile, kyvernoRoot, pki.CAFile} {
		if chain := s.certificates(key); len(chain) > 0 {
			p.expiry.WithLabelValues(s.Name, strconv.FormatBool(supplied)).Set(float64(chain.Expiry().Unix()))
			return
		}
	}
	p.expiry.DeleteLabelValues(s.Name, strconv.FormatBool(supplied))
}

func gauge(on bool) float64 {
	if on {
		return 1
	}
	return 0
}
