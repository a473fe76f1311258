package lookup

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/lookup/internal/mirror"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// CachedData describes the subscription behind one thing that a policy reads.
type CachedData struct {
	// Data names what the policy reads, such as `configmaps "limits" in namespace "shop"`.
	Data string
	// Fresh means that reads are answered from memory. If not, State and Message say why.
	Fresh   bool
	State   string
	Message string
	// Objects and Bytes measure the whole subscription, decoded. Other policies may share it.
	Objects int
	Bytes   int64
}

// String is one clause for a status message.
func (c CachedData) String() string {
	if c.Fresh {
		noun := "objects"
		if c.Objects == 1 {
			noun = "object"
		}
		return fmt.Sprintf("%s: cached (%d %s, %s)", c.Data, c.Objects, noun, formatBytes(c.Bytes))
	}
	if c.Message == "" {
		return fmt.Sprintf("%s: read live (%s)", c.Data, c.State)
	}
	return fmt.Sprintf("%s: read live (%s: %s)", c.Data, c.State, c.Message)
}

func formatBytes(n int64) string {
	if n >= 1<<20 {
		return fmt.Sprintf("%.1f MiB", float64(n)/(1<<20))
	}
	return fmt.Sprintf("%d KiB", (n+1023)>>10)
}

// Cached says what is subscribed to for a policy that was given to Want.
func (s *Sources) Cached(info *policy.Info) []CachedData {
	current := s.current.Load()
	var all []CachedData
	for _, read := range info.Reads {
		read = normalize(read)
		if !cacheable(read) {
			continue
		}
		if data := s.report(read, s.statusOf(current, read)); !slices.Contains(all, data) {
			all = append(all, data)
		}
	}
	if info.UsesRoles {
		for _, index := range current.bindings {
			all = append(all, s.report(index.query, index.mirror.Status()))
		}
	}
	return all
}

// statusOf prefers the subscription that was made for a read, unless only another can answer it.
func (s *Sources) statusOf(current *subscriptions, read policy.Query) mirror.Status {
	best := mirror.Status{State: storeclient.OverBudget, Message: fmt.Sprintf("policies ask for more than %d subscriptions", maxSubscriptions)}
	bestRank := 0
	for _, cache := range current.byResource[read.Resource] {
		if !cache.demand.covers(read) {
			continue
		}
		status, rank := cache.mirror.Status(), 1
		if cache.demand.scope == scopeOf(read) {
			rank++
		}
		if s.usable(status) {
			rank += 2
		}
		if rank > bestRank {
			best, bestRank = status, rank
		}
	}
	return best
}

func (s *Sources) report(read policy.Query, status mirror.Status) CachedData {
	data := CachedData{
		Data: describe(read), Fresh: s.usable(status), State: string(status.State), Message: status.Message,
		Objects: status.Objects, Bytes: status.Bytes,
	}
	if status.State == storeclient.Ready && !data.Fresh {
		data.State, data.Message = "Stale", "the store has not confirmed it lately"
	}
	return data
}

// CheckCalls says why the allowlist refuses the first of a policy's calls that it does, or why the image verifier
// cannot be asked. It makes no call.
func (s *Sources) CheckCalls(calls []policy.Call) error {
	needsVerifier := false
	for _, call := range calls {
		if call.Registry {
			needsVerifier = true
		} else if err := s.allowed.CheckOrigin(call.Origin); err != nil {
			return fmt.Errorf("cannot call a service: %w", err)
		}
	}
	if needsVerifier {
		if err := s.images.Check(); err != nil {
			return fmt.Errorf("cannot read an image: %w", err)
		}
	}
	return nil
}

// Readers names the policies that a subscription serves now. Its Reason is only the first that asked, which may
// be gone. The result is empty for a subscription that is not a lookup's.
func (s *Sources) Readers(subscription storeclient.Subscription) []string {
	current := s.current.Load()
	resource := schema.GroupVersionResource{Group: subscription.Group, Version: subscription.Version, Resource: subscription.Resource}
	var readers []string
	for _, cache := range current.byResource[resource] {
		if d := cache.demand; d.reason == subscription.Reason && d.namespace == subscription.Namespace &&
			d.named == (len(subscription.Names) > 0) && sameSelector(d.selector, subscription.LabelSelector) {
			readers = append(readers, current.readers[d.key()]...)
		}
	}
	if len(readers) == 0 && slices.ContainsFunc(current.bindings, func(index *bindingIndex) bool { return index.query.Resource == resource }) {
		readers = current.roleReaders
	}
	return slices.Compact(slices.Sorted(slices.Values(readers)))
}

func sameSelector(written, normalized string) bool {
	selector, err := labels.Parse(written)
	return err == nil && selector.String() == normalized
}
