package scheduler

import (
	"context"
	"errors"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
)

// job is everything, besides the policy, that a run is decided by.
type job struct {
	*worker
	settings cleanupplan.Settings
	config   cleanupplan.Config
	plan     cleanupplan.Plan
	version  uint64
}

func (w *worker) prepare(ctx context.Context) (j *job, err error) {
	apis := w.Catalog.Discovery()
	if apis == nil {
		return nil, errors.New("the store has not sent API discovery yet")
	}
	j = &job{worker: w, plan: cleanupplan.NewPlan(apis, w.policy.Compiled.Info()), version: w.Catalog.Version()}
	if err := w.Catalog.Fresh(w.policy); err != nil {
		return nil, err
	}
	j.config = cleanupplan.Config{Policy: w.policy.Compiled, Env: w.Env, Protection: w.Protection}
	j.config.Env.Kinds = apis
	j.config.Exceptions, j.config.Globals, err = w.Catalog.Attachments(w.policy)
	if err != nil {
		return nil, err
	}
	j.settings, err = w.Settings(ctx)
	if err != nil {
		return nil, err
	}
	if err := j.settings.Apply(&j.config); err != nil {
		return nil, err
	}
	j.plan.NoteFilters(j.config.Protection.Filters)
	return j, nil
}

// current says, from memory, why the job may be out of date.
func (j *job) current() error {
	if err := j.Catalog.Fresh(j.policy); err != nil {
		return err
	}
	version := j.Catalog.Version()
	if version == j.version {
		return nil
	}
	exceptions, globals, err := j.Catalog.Attachments(j.policy)
	if err != nil || !exceptions.Equal(j.config.Exceptions) || !slices.Equal(globals, j.config.Globals) {
		return errors.New("an exception or a GlobalContextEntry has changed")
	}
	j.version = version
	return nil
}

// confirm reads the policy and the settings from the API server.
func (j *job) confirm(ctx context.Context) error {
	if _, err := j.read(ctx); err != nil {
		return err
	}
	settings, err := j.Settings(ctx)
	if err == nil && settings != j.settings {
		return errors.New("the settings have changed")
	}
	return err
}
