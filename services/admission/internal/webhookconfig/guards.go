package webhookconfig

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/equality"
)

// guardsName is that of a second pair of configurations. They fail closed even in shadow mode, and stay on
// break-glass, so that there is no time in which an author goes unchecked or a CRD unprotected. They cannot lock
// out an administrator: their match conditions let the API server pass over one without calling admission.
const guardsName = "plimsoll-guards"

// Guards is the settings of the guards.
type Guards struct {
	// Protected are the namespaces in which a TTL has no effect.
	Protected []string
}

// guardConfiguration has the labels, annotations and owner of the other configurations.
func (w desired) guardConfiguration(p phase, guards *Guards) *configuration {
	w.failOpen = false
	c := w.configuration(p)
	c.Name, c.Webhooks = guardsName, nil
	kinds := w.snapshot.Compiler.Kinds()
	hooks := holdWebhooks(p, kinds, guards.Protected)
	if p == validating {
		hooks = append(hooks, keepCRDs(kinds))
	}
	for _, hook := range hooks {
		c.Webhooks = append(c.Webhooks, w.webhook(p, hook))
	}
	return c
}

// ensureGuards needs no fresh policies, since the guards do not depend on them.
func (r *Writer) ensureGuards(ctx context.Context, w desired) error {
	if r.config.Guards == nil {
		return nil
	}
	// Without its mutating half, the validating half would refuse what is only to be held.
	return errors.Join(r.ensureGuard(ctx, mutating, w), r.ensureGuard(ctx, validating, w))
}

func (r *Writer) ensureGuard(ctx context.Context, p phase, w desired) error {
	live, err := read(ctx, r.config.Client, p, guardsName)
	if err != nil {
		return err
	}
	desired := w.guardConfiguration(p, r.config.Guards)
	if last := r.lastGuards[p]; last.resourceVersion == live.ResourceVersion && equality.Semantic.DeepEqual(last.desired, desired) {
		return nil
	}
	version, err := r.write(ctx, p, live, merge(live, desired))
	if err != nil {
		return fmt.Errorf("%s: %w", guardsName, err)
	}
	r.lastGuards[p] = pass{desired, version}
	return nil
}
