package command

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/impact"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/remote"
)

// recordedRequests reads what one cluster's admission has recorded, for impact.
type recordedRequests struct {
	server remote.Flags
	// namespaces are asked about one by one, so that the user needs no right in the others. None means all.
	namespaces []string

	gaps       []string
	unreadable int
}

// all yields nothing if Plimsoll does not run there.
func (r *recordedRequests) all(ctx context.Context) iter.Seq2[impact.RecordedRequest, error] {
	return func(yield func(impact.RecordedRequest, error) bool) {
		if err := r.each(ctx, func(next impact.RecordedRequest) bool { return yield(next, nil) }); remote.IsRefusal(err) {
			r.gaps = append(r.gaps, err.Error())
		} else if err != nil && !errors.Is(err, remote.ErrNotInstalled) {
			yield(impact.RecordedRequest{}, fmt.Errorf("%w; --replay=false does without them", err))
		}
	}
}

func (r *recordedRequests) each(ctx context.Context, visit func(impact.RecordedRequest) bool) error {
	client, err := r.server.Connect(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	namespaces := r.namespaces
	if len(namespaces) == 0 {
		namespaces = []string{""}
	}
	for _, namespace := range namespaces {
		for page, err := range client.Pages(ctx, &policyv1.ListDecisionsRequest{Filter: &policyv1.DecisionFilter{Namespace: namespace}, IncludeReviews: true}) {
			if err != nil {
				return err
			}
			r.gaps = append(r.gaps, gapsOf(page.GetCoverage())...)
			for _, record := range page.GetDecisions() {
				if next, isUsable := r.requestOf(record); isUsable && !visit(next) {
					return nil
				}
			}
		}
	}
	return nil
}

func (r *recordedRequests) requestOf(record *policyv1.DecisionRecord) (_ impact.RecordedRequest, isUsable bool) {
	// What was denied, or only tried, is nothing that a change could break.
	if record.GetDryRun() || record.GetVerdict() == policyv1.Verdict_VERDICT_DENIED && !record.GetShadow() {
		return impact.RecordedRequest{}, false
	}
	request, err := policy.DecodeReview([]byte(record.GetReviewJson()))
	if err != nil {
		r.unreadable++
		return impact.RecordedRequest{}, false
	}
	isMutated := record.GetPhase() == string(policy.Validate) && !record.GetShadow()
	return impact.RecordedRequest{ID: record.GetId(), Time: record.GetTime().AsTime(), Request: request, Mutated: isMutated}, true
}

// notes say, afterwards, what could not be replayed.
func (r *recordedRequests) notes() (notes []string) {
	for _, gap := range slices.Compact(slices.Sorted(slices.Values(r.gaps))) {
		notes = append(notes, "not every recorded request was replayed: "+gap)
	}
	if r.unreadable > 0 {
		notes = append(notes, fmt.Sprintf("%d recorded requests were not replayed, because their content was not recorded or you may not read it", r.unreadable))
	}
	return notes
}
