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

// Result is the next run of one policy, or the TTLs of all objects.
type Result struct {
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

// Cluster is what a preview reads: a live cluster, or the files that stand in for one.
type Cluster struct {
	Discovery  *discovery.Index
	Objects    Source
	Env        policy.Env
	Settings   cleanupplan.Settings
	Protection cleanupplan.Protection
	Exceptions []*cleanupplan.Exception
	Globals    []*engine.Policy
}

// Policy previews a policy's next run. Its conditions see the time of that run, and today's objects.
func (c *Cluster) Policy(ctx context.Context, p input.Policy, now time.Time) Result {
	r := Result{Policy: path.Join(p.Kind, p.Namespace, p.Name), Objects: []Object{}}
	if p.Compiled == nil {
		return r.failed(fmt.Errorf("the policy is invalid, and does not run: %w", p.Problems[0].Err()))
	}
	info := p.Compiled.Info()
	if err := hold.Check(info.Annotations); err != nil {
		return r.failed(fmt.Errorf("the policy is %w", err))
	}
	if info.Rules[0].Payload {
		return r.failed(errors.New("the policy has no matchConstraints, and does not run"))
	}
	r.NextRun = nextRun(p, now)
	if r.NextRun.IsZero() {
		r.Notes = append(r.Notes, "the schedule has no time left")
		return r
	}
	config := cleanupplan.Config{Policy: p.Compiled, Globals: c.Globals, Env: c.Env, Protection: c.Protection}
	config.Env.Now = func() time.Time { return r.NextRun }
	var err error
	if config.Exceptions, err = cleanupplan.ExceptionsFor(info, c.Exceptions); err != nil {
		return r.failed(err)
	}
	if err := c.Settings.Apply(&config); err != nil {
		return r.failed(err)
	}
	plan, selector := cleanupplan.NewPlan(c.Discovery, info), cleanupplan.NewSelector(config)
	plan.NoteFilters(config.Protection.Filters)
	r.Notes = append(plan.Warnings(), config.Exceptions.Warnings()...)
	r.visit(ctx, c.Objects, plan.Listings, selector.MetadataOnly(), func(object *cleanupplan.Candidate) {
		switch verdict := selector.Judge(ctx, object); verdict.Decision {
		case cleanupplan.Delete:
			r.add(object, Delete, r.NextRun, "")
		case cleanupplan.Protected:
			r.add(object, Protected, time.Time{}, verdict.Reason)
		case cleanupplan.Undecided:
			r.add(object, Error, time.Time{}, verdict.Reason)
		}
	})
	r.applyLimits(info.Deletion)
	return r
}

// nextRun treats a policy without a creationTimestamp as if it were created now.
func nextRun(p input.Policy, now time.Time) time.Time {
	var stored struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Status   struct {
			LastExecutionTime *metav1.Time `json:"lastExecutionTime"`
		} `json:"status"`
	}
	if err := json.Unmarshal(p.JSON, &stored); err != nil || stored.Metadata.CreationTimestamp.IsZero() {
		stored.Metadata.CreationTimestamp = metav1.NewTime(now)
	}
	due := cleanupplan.Due(p.Compiled.Info(), &stored.Metadata, stored.Status.LastExecutionTime, now)
	if !due.IsZero() && due.Before(now) {
		due = now
	}
	return due.UTC().Truncate(time.Second)
}

// applyLimits marks the deletions that will not happen, because of the cap on deletions or a dry run.
func (r *Result) applyLimits(d *policy.Deletion) {
	instead := Delete
	if selected := r.Count(Delete); d.MaxDeletions != nil && selected > *d.MaxDeletions {
		instead, r.Notes = OverCap, append(r.Notes, cleanupplan.OverCap(selected, *d.MaxDeletions))
	} else if d.DryRun {
		instead = DryRun
	}
	for i := range r.Objects {
		if object := &r.Objects[i]; object.Action == Delete && instead != Delete {
			object.Action, object.When = instead, time.Time{}
		}
	}
}

// TTL previews the objects that have the label. One without a creationTimestamp counts as created now.
func (c *Cluster) TTL(ctx context.Context, now time.Time) Result {
	r, listings := Result{Policy: ttl.Label, Objects: []Object{}}, cleanupplan.Deletable(c.Discovery)
	for i := range listings {
		listings[i].LabelSelector = ttl.Label
	}
	r.visit(ctx, c.Objects, listings, true, func(object *cleanupplan.Candidate) {
		created := object.GetCreationTimestamp().Time
		if created.IsZero() {
			created = now
		}
		deadline, err := ttl.Deadline(object.GetLabels()[ttl.Label], created)
		if err == nil {
			_, err = ttl.Propagation(object.GetAnnotations())
		}
		holdErr := hold.Check(object.GetAnnotations())
		switch reason := c.Protection.Reason(object.Request()); {
		case object.GetDeletionTimestamp() != nil:
		case reason != "":
			r.add(object, Protected, time.Time{}, reason)
		case holdErr != nil:
			r.add(object, Protected, time.Time{}, "its TTL is "+holdErr.Error())
		case err != nil:
			r.add(object, Error, time.Time{}, err.Error())
		default:
			r.add(object, Delete, deadline.UTC().Truncate(time.Second), "")
		}
	})
	return r
}

func (r *Result) visit(ctx context.Context, objects cleanupplan.Scanner, listings []cleanupplan.Listing, metadataOnly bool, judge func(*cleanupplan.Candidate)) {
	for _, listing := range listings {
		if err := listing.Each(ctx, objects, metadataOnly, func(object *cleanupplan.Candidate) error {
			r.Examined++
			judge(object)
			return nil
		}); err != nil {
			*r = r.failed(fmt.Errorf("listing %s: %w", listing, err))
		}
	}
}

func (r *Result) failed(err error) Result {
	r.Notes, r.Incomplete = append(r.Notes, err.Error()), true
	return *r
}

func (r *Result) add(object *cleanupplan.Candidate, action Action, when time.Time, reason string) {
	r.Objects = append(r.Objects, Object{object.GetKind(), object.GetNamespace(), object.GetName(), action, when, reason})
}

// Count returns how many objects have an action.
func (r *Result) Count(action Action) (count int) {
	for _, object := range r.Objects {
		if object.Action == action {
			count++
		}
	}
	return count
}

// Attach adds the exceptions and GlobalContextEntries among documents to the cluster, and returns the policies.
// trusted says whether the exceptions of a namespace are honoured.
func (c *Cluster) Attach(documents []input.Policy, trusted func(namespace string) bool) (policies []input.Policy) {
	for _, d := range documents {
		switch {
		case d.Role == engine.RoleCleanup:
			policies = append(policies, d)
		case d.IsException():
			c.Exceptions = append(c.Exceptions, cleanupplan.NewException(engine.Builtin(), path.Join(d.Namespace, d.Name), d.JSON, trusted(d.Namespace)))
		case d.Compiled != nil:
			c.Globals = append(c.Globals, d.Compiled)
		}
	}
	return policies
}
