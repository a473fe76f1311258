// Package webhookconfig keeps the two webhook configurations in step with the policies.
//
// One goroutine of the leader runs it. It reads before it writes, writes only a difference, and
// makes each write conditional on what it read, so a second leader can do no harm.
package webhookconfig

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/pathsecret"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/wakeup"
)

const (
	// breakGlassAnnotation, set to "true" on the owner, removes the configurations until it is taken off.
	breakGlassAnnotation = "plimsoll.io/break-glass"

	// resyncInterval is how soon the break-glass annotation is noticed, with or without a store.
	resyncInterval = 10 * time.Second
	retryInterval  = time.Second
	caInterval     = 250 * time.Millisecond
	// propagationTime lets API servers load a configuration before policies are called ready.
	propagationTime = 250 * time.Millisecond
	// The rate bounds a fight with another writer.
	writesPerSecond = 2
	writeBurst      = 20
)

// ErrNoWebhooks is wrapped by an Outcome in which no policy is intercepted, not even an older one.
var ErrNoWebhooks = errors.New("no webhook is registered")

// Client is the part of kube.Client that a Registrar needs.
type Client interface {
	Get(ctx context.Context, ref kube.Ref, into any) error
	Create(ctx context.Context, ref kube.Ref, object, into any) error
	Update(ctx context.Context, ref kube.Ref, object, into any) error
	Delete(ctx context.Context, ref kube.Ref, options metav1.DeleteOptions) error
}

// Policies is the part of snapshot.Holder that a Registrar needs.
type Policies interface {
	Current() *snapshot.Snapshot
	Listen(context.Context) wakeup.Signal
	Fresh() bool
}

// Config is what a Registrar needs.
type Config struct {
	Client   Client
	Policies Policies
	// Address is nil if no webhooks are to be registered.
	Address *Address
	CA      func() []byte
	// CleanupProtected are the namespaces in which the cleanup service deletes nothing, or nil if its checks are off.
	CleanupProtected []string
	// Guards is nil if there are to be none.
	Guards *Guards
	// Shadow makes every webhook fail open, but for the guards.
	Shadow bool
	// Owner is the name of a ClusterRole, or empty.
	Owner string
	// BreakGlass, if set, is told whether the owner has the annotation each time that it is read.
	BreakGlass func(broken bool)
	Log        *slog.Logger
}

// Outcome says whether the webhooks for a snapshot are in place.
type Outcome struct {
	Snapshot *snapshot.Snapshot
	Err      error
}

// Writer writes the configurations.
type Writer struct {
	config  Config
	edited  wakeup.Signal
	limiter *rate.Limiter
	secrets pathsecret.Issuer
	// last holds what was wanted at the last pass, and the version that it led to. A server that
	// alters what it stores, as some clouds do, is then not written to again and again.
	last, lastGuards map[phase]pass
	wrote            bool
	failure          string
}

type pass struct {
	desired         *configuration
	resourceVersion string
}

// New returns a Registrar for one term of leadership.
func New(config Config) *Writer {
	return &Writer{config: config, edited: wakeup.New(), limiter: rate.NewLimiter(writesPerSecond, writeBurst), last: map[phase]pass{}, lastGuards: map[phase]pass{}}
}

// Edited makes Run look at the configurations at once. It does not block.
func (r *Writer) Edited() { r.edited.Raise() }

// Run works until ctx ends, and tells report the outcome of each pass that was made on fresh policies.
func (r *Writer) Run(ctx context.Context, report func(Outcome)) {
	swapped := r.config.Policies.Listen(ctx)
	for ctx.Err() == nil {
		wait, ca := resyncInterval, r.ca()
		if !r.pass(ctx, report) {
			wait = retryInterval
		}
		r.rest(ctx, swapped, wait, ca)
	}
}

// rest also ends when the CA changes, since a rotation waits for the new one to be registered.
func (r *Writer) rest(ctx context.Context, swapped wakeup.Signal, wait time.Duration, ca []byte) {
	for due := time.After(wait); bytes.Equal(ca, r.ca()); {
		select {
		case <-time.After(caInterval):
			continue
		case <-ctx.Done():
		case <-swapped:
		case <-r.edited:
		case <-due:
		}
		return
	}
}

func (r *Writer) ca() []byte {
	if r.config.Address == nil {
		return nil
	}
	return r.config.CA()
}

func (r *Writer) pass(ctx context.Context, report func(Outcome)) (settled bool) {
	fresh := r.config.Policies.Fresh()
	s := r.config.Policies.Current()
	if s == nil {
		return false
	}
	if r.config.Address == nil {
		report(Outcome{Snapshot: s})
		return true
	}
	err := r.reconcile(ctx, s, fresh)
	if ctx.Err() != nil || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return false
	}
	r.logOnce(err)
	if r.wrote {
		r.wrote = false
		select {
		case <-time.After(propagationTime):
		case <-ctx.Done():
		}
	}
	if fresh {
		report(Outcome{s, err})
	}
	return fresh && err == nil
}

func (r *Writer) logOnce(err error) {
	switch {
	case err == nil:
		r.failure = ""
	case err.Error() != r.failure:
		r.failure = err.Error()
		r.config.Log.Error("the webhooks are not in place", "error", err)
	}
}

func (r *Writer) reconcile(ctx context.Context, s *snapshot.Snapshot, fresh bool) error {
	r.secrets.Renew()
	w := desired{
		secrets: &r.secrets, snapshot: s, conditions: s.Settings.MatchConditions, address: *r.config.Address, ca: r.config.CA(),
		protected: r.config.CleanupProtected, failOpen: r.config.Shadow,
	}
	if r.config.Owner != "" {
		var err error
		w.owner, err = r.owner(ctx)
		switch {
		case w.owner == nil:
			return err
		case err != nil: // The guards stay on break-glass.
			return errors.Join(err, r.ensureGuards(ctx, w))
		}
	}
	return errors.Join(r.ensureGuards(ctx, w), r.ensure(ctx, validating, w, fresh), r.ensure(ctx, mutating, w, fresh))
}

// owner fails if the configurations must not be written: during an uninstall, or on break-glass, when it also returns the owner.
func (r *Writer) owner(ctx context.Context) (*metav1.OwnerReference, error) {
	roles := schema.GroupVersionResource{Group: "rbac.authorization.k8s.io", Version: "v1", Resource: "clusterroles"}
	var role metav1.PartialObjectMetadata
	switch err := r.config.Client.Get(ctx, kube.Ref{Resource: roles, Name: r.config.Owner}, &role); {
	case apierrors.IsNotFound(err) || err == nil && role.DeletionTimestamp != nil:
		return nil, fmt.Errorf("%w: their owner, the ClusterRole %s, is gone", ErrNoWebhooks, r.config.Owner)
	case err != nil:
		return nil, fmt.Errorf("reading the webhooks' owner: %w", err)
	}
	owner := &metav1.OwnerReference{APIVersion: roles.GroupVersion().String(), Kind: "ClusterRole", Name: role.Name, UID: role.UID}
	broken := role.Annotations[breakGlassAnnotation] == "true"
	if r.config.BreakGlass != nil {
		r.config.BreakGlass(broken)
	}
	if broken {
		reason := fmt.Errorf("%w: the ClusterRole %s has the annotation %s", ErrNoWebhooks, r.config.Owner, breakGlassAnnotation)
		return owner, errors.Join(reason, r.remove(ctx, configurationName, func(*configuration) bool { return true }))
	}
	return owner, nil
}

func (r *Writer) ensure(ctx context.Context, p phase, w desired, fresh bool) error {
	live, err := read(ctx, r.config.Client, p, configurationName)
	if err != nil {
		return err
	}
	if live.ResourceVersion != "" && !fresh {
		// Old policies must not narrow what newer ones asked for, but certificates and secrets keep rotating.
		next := live.DeepCopy()
		for i, hook := range next.Webhooks {
			next.Webhooks[i].ClientConfig = w.clientConfig(pathOf(hook.ClientConfig))
		}
		_, err := r.write(ctx, p, live, next)
		return err
	}
	desired := w.configuration(p)
	if last := r.last[p]; last.resourceVersion == live.ResourceVersion && equality.Semantic.DeepEqual(last.desired, desired) {
		return nil
	}
	version, err := r.write(ctx, p, live, merge(live, desired))
	if apierrors.IsInvalid(err) && len(w.conditions) > 0 {
		refused := err
		w.conditions = acceptedConditions(live)
		if version, err = r.write(ctx, p, live, merge(live, w.configuration(p))); err == nil {
			r.config.Log.Error("refused a setting; its previous value stays", "key", "matchConditions", "error", refused)
		}
	}
	if apierrors.IsInvalid(err) {
		// Admission applies the policies' conditions itself, so only an outage needs them here.
		refused := err
		w.withoutPolicyConditions = true
		if version, err = r.write(ctx, p, live, merge(live, w.configuration(p))); err == nil {
			r.config.Log.Error("the API server refuses the policies' matchConditions, so they do not hold while admission is down", "error", refused)
		}
	}
	switch {
	case err == nil:
		r.last[p] = pass{desired, version}
	case live.ResourceVersion == "":
		err = fmt.Errorf("%w: %w", ErrNoWebhooks, err)
	}
	return err
}

func (r *Writer) write(ctx context.Context, p phase, live, next *configuration) (resourceVersion string, err error) {
	if equality.Semantic.DeepEqual(live, next) {
		return live.ResourceVersion, nil
	}
	if err := r.limiter.Wait(ctx); err != nil {
		return "", err
	}
	send := r.config.Client.Update
	if live.ResourceVersion == "" {
		send = r.config.Client.Create
	}
	var stored metav1.PartialObjectMetadata
	if err := send(ctx, p.named(next.Name), next, &stored); err != nil {
		return "", fmt.Errorf("writing the %s: %w", p, err)
	}
	r.wrote = true
	r.config.Log.Info("wrote a webhook configuration", "kind", string(p), "name", next.Name, "webhooks", len(next.Webhooks))
	return stored.ResourceVersion, nil
}

// Remove deletes the configurations, unless they lead to some other installation's Service.
// It must not be called while Run runs.
func (r *Writer) Remove(ctx context.Context) error {
	own := r.config.Address.Service
	ours := func(c *configuration) bool {
		for _, hook := range c.Webhooks {
			if other := hook.ClientConfig.Service; other != nil && (own == nil || other.Namespace != own.Namespace || other.Name != own.Name) {
				return false
			}
		}
		return true
	}
	return errors.Join(r.remove(ctx, configurationName, ours), r.remove(ctx, guardsName, ours))
}

func (r *Writer) remove(ctx context.Context, name string, ours func(*configuration) bool) error {
	var problems []error
	for _, p := range phases() {
		live := &configuration{}
		err := r.config.Client.Get(ctx, p.named(name), live)
		if err == nil && ours(live) {
			if err = r.config.Client.Delete(ctx, p.named(name), *metav1.NewPreconditionDeleteOptions(string(live.UID))); err == nil {
				r.config.Log.Info("removed a webhook configuration", "kind", string(p), "name", name)
			}
		}
		if err != nil && !apierrors.IsNotFound(err) {
			problems = append(problems, fmt.Errorf("removing the %s: %w", p, err))
		}
	}
	return errors.Join(problems...)
}
