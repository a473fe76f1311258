package scan

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// loss is the results of admission that were given up because their resource may not be listed.
type loss struct {
	// job has only the error, for explain.
	job
	rules map[reportedRule]bool
}

// reportedRule names a rule as reports do, so that a loss outlasts an edit of its policy.
type reportedRule struct{ source, policy, rule string }

func (s *scanner) noteLoss(ctx context.Context, kind schema.GroupKind, results []*backgroundv1.Result, err error) {
	t := s.targets[kind]
	if _, listing := errors.AsType[listError](err); !listing || t == nil || len(results) == 0 {
		return
	}
	if s.losses[kind] == nil {
		s.losses[kind] = &loss{job{err: err}, map[reportedRule]bool{}}
	}
	for _, result := range results {
		if slices.Contains(s.Keep, policy.Outcome(result.GetOutcome())) {
			s.losses[kind].rules[reportedRule{result.GetSource(), result.GetPolicy(), result.GetRule()}] = true
		}
	}
	if t.err == nil && s.narrowed[kind] == nil {
		// The retries will find out when the right has been granted.
		s.finish(ctx, t, err)
	}
}

// losers returns the policies with a validate rule that names the resource and has lost a result.
// A mutation or a generation has done its work without one.
func (s *scanner) losers(resource *objectscan.Resource) (losers []*policy.Info) {
	lost := s.losses[resource.GroupKind()]
	if lost == nil {
		return nil
	}
	isResource := func(r *storeclient.APIResource) bool {
		return r.Group == resource.Group && r.Plural == resource.Resource
	}
	names := func(target policy.Target) bool {
		return !cleanupplan.IsWildcard(target) && wildcard.Match(target.Subresource, "") &&
			slices.ContainsFunc(s.snapshot.APIs.Matching(&target), isResource)
	}
	for _, info := range resource.Unscanned {
		if slices.ContainsFunc(info.Rules, func(rule policy.Rule) bool {
			return rule.Type == policy.Validate && slices.Contains(s.Types, rule.ReportType()) && lost.rules[reportedRule{info.ReportSource(), info.Key(), rule.Name}] && slices.ContainsFunc(rule.Targets, names)
		}) {
			losers = append(losers, info)
		}
	}
	return losers
}
