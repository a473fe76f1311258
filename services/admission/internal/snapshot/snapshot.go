// Package snapshot gathers policies, settings and discovery into what a review is judged by.
//
// A Snapshot is immutable. A [catalog.Holder] swaps in the next one whole, so a review never waits for
// a change and never sees half of one.
package snapshot

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/regopolicy"
	"github.com/plimsoll-io/plimsoll/services/admission/internal/webhookplan"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/listdiff"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// settleTime is how long replicas may take to see the same edit.
const settleTime = 5 * time.Second

// Input is what a Snapshot is made from.
type Input struct {
	catalog.State

	Env policy.Env
	// Rego is nil if there is none. Its entry is among Entries.
	Rego *regopolicy.Policies
	// Exemptions is nil if no webhooks are registered.
	Exemptions *webhookplan.Exemptions
}

// Snapshot is everything that decides a review.
type Snapshot struct {
	Input
	// Plan is nil if no webhooks are registered.
	Plan *webhookplan.Plan
	// Revision identifies the entries.
	Revision func() string

	all     *engine.Set
	byPath  map[string]*engine.Set
	members map[*policy.Info]Member
	tallies map[tallyKey]*Tally
	// tenantTallies counts those of namespaced policies.
	tenantTallies int
	// unscanned has the types of the rules whose results only admission can give to reports.
	unscanned map[policy.RuleType]bool
	// forRecords is worked out when the first decision is recorded.
	forRecords func() *recordIndex
	// settled is when the last move of a policy between webhooks has reached every replica.
	settled time.Time
}

// Member is a policy that runs.
type Member struct {
	Entry *catalog.Entry
	Tally *Tally
}

// policyID is a policy, across its versions.
type policyID struct{ kind, key string }

// New builds a snapshot. The previous one may be nil.
func New(input Input, previous *Snapshot) *Snapshot {
	if previous == nil {
		previous = &Snapshot{}
	}
	input.Env.DefaultRegistry, input.Env.KeepImageNames = input.Settings.DefaultRegistry, input.Settings.KeepImageNames
	s := &Snapshot{
		Input:   input,
		byPath:  map[string]*engine.Set{},
		members: make(map[*policy.Info]Member, len(input.Entries)),
		tallies: map[tallyKey]*Tally{},
		settled: previous.settled,
	}
	s.Revision = sync.OnceValue(func() string { return catalog.RevisionOf(s.Entries) })
	s.forRecords = sync.OnceValue(func() *recordIndex { return newRecordIndex(s.Entries) })
	var attachments []*engine.Policy
	all, policies := make([]*engine.Policy, 0, len(input.Entries)), make([]*policy.Info, 0, len(input.Entries))
	tallies := newTallier(s, previous)
	for _, entry := range input.Entries {
		if !entry.Runs() {
			continue
		}
		all = append(all, entry.Policy)
		switch entry.Kind.Role {
		case engine.RolePolicy:
			policies = append(policies, entry.Policy.Info())
		case engine.RoleAuthorization:
		default:
			attachments = append(attachments, entry.Policy)
			continue
		}
		s.members[entry.Policy.Info()] = Member{entry, tallies.of(entry)}
	}
	s.all, s.unscanned = engine.NewSet(all), unscannedTypes(policies)
	if input.Exemptions != nil {
		exemptions := *input.Exemptions
		exemptions.Namespaces = slices.Concat(exemptions.Namespaces, input.Settings.IgnoredNamespaces())
		exemptions.Kinds = catalog.Kinds(input.Compiler)
		s.Plan = webhookplan.New(policies, input.APIs, exemptions)
		s.route(s.Plan.Validating, attachments, previous)
	}
	return s
}

func (s *Snapshot) route(hooks []webhookplan.Webhook, attachments []*engine.Policy, previous *Snapshot) {
	for _, hook := range hooks {
		if len(hook.Policies) == len(s.members) {
			s.byPath[hook.Path] = s.all
			continue
		}
		policies := slices.Grow(slices.Clone(attachments), len(hook.Policies))
		for _, info := range hook.Policies {
			policies = append(policies, s.members[info].Entry.Policy)
		}
		s.byPath[hook.Path] = engine.NewSet(policies)
	}
	if previous.Plan != nil && hasMove(previous.Plan.Validating, hooks) {
		s.settled = time.Now().Add(settleTime)
	}
}

// hasMove reports whether a policy has gone to another webhook while the paths have stayed the same.
// Each of two replicas could then take it for the other webhook's.
func hasMove(before, after []webhookplan.Webhook) bool {
	if !slices.EqualFunc(before, after, func(a, b webhookplan.Webhook) bool { return a.Path == b.Path }) {
		return false
	}
	left, joined := map[policyID]int{}, map[policyID]int{}
	for i := range after {
		removed, added := listdiff.Diff(before[i].Policies, after[i].Policies)
		for _, info := range removed {
			left[policyID{info.Kind.Kind, info.Key()}] = i
		}
		for _, info := range added {
			joined[policyID{info.Kind.Kind, info.Key()}] = i
		}
	}
	for who, to := range joined {
		if from, found := left[who]; found && from != to {
			return true
		}
	}
	return false
}

// SetFor returns the policies that validate at a URL path. Any path but a current webhook's gets them
// all: while the API server and a replica disagree, a policy may run twice but is never left out.
func (s *Snapshot) SetFor(path string, now time.Time) *engine.Set {
	if set := s.byPath[path]; set != nil && now.After(s.settled) {
		return set
	}
	return s.all
}

// All returns every policy.
func (s *Snapshot) All() *engine.Set { return s.all }

// Member returns the policy that gave a result.
func (s *Snapshot) Member(info *policy.Info) Member { return s.members[info] }

// Readers returns what needs cluster data.
func (s *Snapshot) Readers() []*policy.Info {
	var readers []*policy.Info
	for _, entry := range s.Entries {
		if entry.Runs() {
			readers = append(readers, entry.Policy.Info())
		}
	}
	if s.Settings.UsesRoles() {
		readers = append(readers, &policy.Info{Name: "settings", UsesRoles: true})
	}
	return readers
}

// Prepare completes a request, and reports whether policies apply to it.
func (s *Snapshot) Prepare(ctx context.Context, request *policy.Request) bool {
	request.Arrived = time.Now()
	s.Classify(request)
	return !s.Settings.Ignores(ctx, request, s.Env.Roles)
}

// Classify sets the fields of a request that decide which rules match it, and that a review does not have.
func (s *Snapshot) Classify(request *policy.Request) {
	if request.Subresource != "" {
		if parent := s.APIs.Find(request.Resource); parent != nil {
			request.ParentKind = parent.Kind
		}
	}
	request.OnlyByName = s.Settings.OnlyByName(request)
}

// NamespaceOf returns the namespace of a request's object. It is empty for a Namespace, whose request has its name there.
func NamespaceOf(request *policy.Request) string {
	if request.IsNamespaced() {
		return request.Namespace
	}
	return ""
}

// NameOf returns the name of a request's object, or its generateName if it has none yet.
func NameOf(request *policy.Request) string {
	metadata := jsonvalue.Object(request.Subject(), "metadata")
	return cmp.Or(jsonvalue.String(metadata, "name"), request.Name, jsonvalue.String(metadata, "generateName"))
}
