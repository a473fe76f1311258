// Package preview says what the cleanup service would delete, and when. It decides with the service's own
// code, and only reads.
package preview

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/hold"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/ttl"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
)

// Action is what becomes of an object.
type Action string

// The actions. Only Delete deletes.
const (
	Delete    Action = "delete"
	DryRun    Action = "dry-run"
	OverCap   Action = "over-cap"
	Protected Action = "protected"
	Error     Action = "error"
)

// Outlook is the next run of one policy, or the TTLs of all objects.
type Outlook struct {
	// Policy is Kind/namespace/name, or the TTL label.
	Policy string `json:"policy"`
	// NextRun is zero for the TTL label, and for a policy that will not run.
	NextRun  time.Time `json:"nextRun,omitzero"`
	Examined int       `json:"examined"`
	Objects  []Object  `json:"objects"`
	// Notes say what was not looked at, or why nothing is deleted.
	Notes []string `json:"notes,omitempty"`
	// Incomplete is set if the preview may differ from a run, because something could not be read.
	Incomplete bool `json:"incomplete,omitempty"`
}

// Object is one that is selected, or that could not be judged.
type Object struct {
	Kind      string    `json:"kind"`
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	Action    Action    `json:"action"`
	When      time.Time `json:"when,omitzero"`
	Reason    string    `json:"reason,omitempty"`
}

// Source is the part of kube.Client that a preview uses.
type Source interface {
	cleanupplan.Scanner
	cleanupplan.Getter
}

// World is a cluster, or the files that stand in for one.
type World struct {
	Discovery  *discovery.Index
	Objects    Source
	Env        policy.Env
	Settings   cleanupplan.Settings
	Protection cleanupplan.Protection
	Exceptions []*cleanupplan.Exception
	Globals    []*engine.Policy
}

// Policy previews a policy's next run. Its conditions see the time of that run, and today's objects.
func (w *World) Policy(ctx context.Context, p input.Policy, now time.Time) Outlook {
	o := Outlook{Policy: path.Join(p.Kind, p.Namespace, p.Name), Objects: []Object{}}
	if p.Compiled == nil {
		return o.failed(fmt.Errorf("the policy is invalid, and does not run: %w", p.Problems[0].Err()))
	}
	info := p.Compiled.Info()
	if err := hold.Check(info.Annotations); err != nil {
		return o.failed(fmt.Errorf("the policy is %w", err))
	}
	if info.Rules[0].Payload {
		return o.failed(errors.New("the policy has no matchConstraints, and does not run"))
	}
	o.NextRun = nextRun(p, now)
	if o.NextRun.IsZero() {
		o.Notes = append(o.Notes, "the schedule has no time left")
		return o
	}
	config := cleanupplan.Config{Policy: p.Compiled, Globals: w.Globals, Env: w.Env, Protection: w.Protection}
	config.Env.Now = func() time.Time { return o.NextRun }
	var err error
	if config.Exceptions, err = cleanupplan.ExceptionsFor(info, w.Exceptions); err != nil {
		return o.failed(err)
	}
	if err := w.Settings.Apply(&config); err != nil {
		return o.failed(err)
	}
	plan, selector := cleanupplan.NewPlan(w.Discovery, info), cleanupplan.NewSelector(config)
	plan.NoteFilters(config.Protection.Filters)
	o.Notes = append(plan.Warnings(), config.Exceptions.Warnings()...)
	o.visit(ctx, w.Objects, plan.Listings, selector.MetadataOnly(), func(c *cleanupplan.Candidate) {
		switch verdict := selector.Judge(ctx, c); verdict.Decision {
		case cleanupplan.Delete:
			o.add(c, Delete, o.NextRun, "")
		case cleanupplan.Protected:
			o.add(c, Protected, time.Time{}, verdict.Reason)
		case cleanupplan.Undecided:
			o.add(c, Error, time.Time{}, verdict.Reason)
		}
	})
	o.restrain(info.Deletion)
	return o
}

// nextRun takes a policy that was never stored to be created now.
func nextRun(p input.Policy, now time.Time) time.Time {
	var stored struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   struct {
			LastExecutionTime *metav1.Time `json:"lastExecutionTime"`
		} `json:"status"`
	}
	if json.Unmarshal(p.JSON, &stored) != nil || stored.Metadata.CreationTimestamp.IsZero() {
		stored.Metadata.CreationTimestamp = metav1.NewTime(now)
	}
	due := cleanupplan.Due(p.Compiled.Info(), &stored.Metadata, stored.Status.LastExecutionTime, now)
	if !due.IsZero() && due.Before(now) {
		due = now
	}
	return due.UTC().Truncate(time.Second)
}

// restrain applies the cap and the dry run.
func (o *Outlook) restrain(d *policy.Deletion) {
	instead := Delete
	if selected := o.Count(Delete); d.MaxDeletions != nil && selected > *d.MaxDeletions {
		instead, o.Notes = OverCap, append(o.Notes, cleanupplan.OverCap(selected, *d.MaxDeletions))
	} else if d.DryRun {
		instead = DryRun
	}
	for i := range o.Objects {
		if object := &o.Objects[i]; object.Action == Delete && instead != Delete {
			object.Action, object.When = instead, time.Time{}
		}
	}
}

// TTL previews the objects that have the label. One that was never stored is taken to be created now.
func (w *World) TTL(ctx context.Context, now time.Time) Outlook {
	o, listings := Outlook{Policy: ttl.Label, Objects: []Object{}}, cleanupplan.Deletable(w.Discovery)
	for i := range listings {
		listings[i].LabelSelector = ttl.Label
	}
	o.visit(ctx, w.Objects, listings, true, func(c *cleanupplan.Candidate) {
		created := c.GetCreationTimestamp().Time
		if created.IsZero() {
			created = now
		}
		deadline, invalid := ttl.Deadline(c.GetLabels()[ttl.Label], created)
		if invalid == nil {
			_, invalid = ttl.Propagation(c.GetAnnotations())
		}
		held := hold.Check(c.GetAnnotations())
		switch reason := w.Protection.Reason(c.Request()); {
		case c.GetDeletionTimestamp() != nil:
		case reason != "":
			o.add(c, Protected, time.Time{}, reason)
		case held != nil:
			o.add(c, Protected, time.Time{}, "its TTL is "+held.Error())
		case invalid != nil:
			o.add(c, Error, time.Time{}, invalid.Error())
		default:
			o.add(c, Delete, deadline.UTC().Truncate(time.Second), "")
		}
	})
	return o
}

func (o *Outlook) visit(ctx context.Context, objects cleanupplan.Scanner, listings []cleanupplan.Listing, metadataOnly bool, judge func(*cleanupplan.Candidate)) {
	for _, listing := range listings {
		if err := listing.Each(ctx, objects, metadataOnly, func(c *cleanupplan.Candidate) error {
			o.Examined++
			judge(c)
			return nil
		}); err != nil {
			*o = o.failed(fmt.Errorf("listing %s: %w", listing, err))
		}
	}
}

func (o *Outlook) failed(err error) Outlook {
	o.Notes, o.Incomplete = append(o.Notes, err.Error()), true
	return *o
}

func (o *Outlook) add(c *cleanupplan.Candidate, action Action, when time.Time, reason string) {
	o.Objects = append(o.Objects, Object{c.GetKind(), c.GetNamespace(), c.GetName(), action, when, reason})
}

// Count returns how many objects have an action.
func (o *Outlook) Count(action Action) (count int) {
	for _, object := range o.Objects {
		if object.Action == action {
			count++
		}
	}
	return count
}

// Attach adds the exceptions and GlobalContextEntries among documents to the world, and returns the policies.
// trusted says whether the exceptions of a namespace are honoured.
func (w *World) Attach(documents []input.Policy, trusted func(namespace string) bool) (policies []input.Policy) {
	for _, d := range documents {
		switch {
		case d.Role == engine.RoleCleanup:
			policies = append(policies, d)
		case d.IsException():
			w.Exceptions = append(w.Exceptions, cleanupplan.NewException(engine.Builtin(), path.Join(d.Namespace, d.Name), d.JSON, trusted(d.Namespace)))
		case d.Compiled != nil:
			w.Globals = append(w.Globals, d.Compiled)
		}
	}
	return policies
}
