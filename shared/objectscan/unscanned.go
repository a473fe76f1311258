package objectscan

import (
	"context"
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Some rules give results that no scan can: they need the request, or they change something. A scan only finds out which
// of them still match an object, and so which of the results in its report stay.

var errNotLookedUp = errors.New("only Namespaces are looked up to match a rule")

// IsUnscanned reports whether a rule's results belong in reports, and must come from admission or from the rule's own work.
func IsUnscanned(info *policy.Info, rule *policy.Rule) bool {
	switch {
	case info.Unreported || info.Traits.ReportSource == "":
		return false
	case rule.Effect != nil:
		return true
	case !info.Admission:
		return false
	}
	creates, updates := false, false
	for i := range rule.Targets {
		creates, updates = creates || stores(&rule.Targets[i], policy.Create), updates || stores(&rule.Targets[i], policy.Update)
	}
	isScanned := rule.Type == policy.Validate && info.Background && creates
	return !isScanned && (creates || updates)
}

// ReportsOnTargets reports whether a rule has a result for each existing object that it changes, and not one for its trigger.
func ReportsOnTargets(info *policy.Info, rule *policy.Rule) bool {
	return rule.Type == policy.MutateExisting && !info.Traits.NamedRules
}

// MatchReads returns what matching a policy's unscanned rules looks up, or nil if that is nothing.
func MatchReads(info *policy.Info) *policy.Info {
	reads := slices.DeleteFunc(slices.Clone(info.Reads), func(query policy.Query) bool { return !isOfNamespaces(query) })
	if len(reads) == 0 || !slices.ContainsFunc(info.Rules, func(rule policy.Rule) bool { return IsUnscanned(info, &rule) }) {
		return nil
	}
	reader := *info
	reader.Reads, reader.UsesRoles = reads, false
	return &reader
}

func isOfNamespaces(query policy.Query) bool {
	return query.Resource.GroupResource() == schema.GroupResource{Resource: "namespaces"}
}

// IsWidened reports whether Listings hold more than scans need, for the sake of Unscanned.
func (r *Resource) IsWidened() bool {
	return len(r.Policies) > 0 && !slices.Equal(r.Listings, r.Narrowed().Listings)
}

// Narrowed returns a resource that has Policies with only the Listings that they need.
func (r *Resource) Narrowed() *Resource {
	narrowed := *r
	narrowed.Listings = cleanupplan.ListingsOf(*r.api, r.scanned)
	return &narrowed
}

func (e *Evaluator) isReported(info *policy.Info, rule *policy.Rule) bool {
	return slices.Contains(e.config.Types, rule.ReportType()) && IsUnscanned(info, rule)
}

// unscannedPlan is what the unscanned rules want of each resource.
type unscannedPlan struct {
	*demands
	mutatedBy map[schema.GroupResource][]policy.Result
}

// planUnscanned adds to Resources. It changes no version that a scan has chosen, which would rewrite its reports.
func (e *Evaluator) planUnscanned() {
	p := unscannedPlan{newDemands(e.config.APIs), map[schema.GroupResource][]policy.Result{}}
	var policies []*engine.Policy
	for _, document := range e.config.Documents {
		info := document.Info()
		isWanted := p.addPolicy(info, func() {
			for i := range info.Rules {
				if rule := &info.Rules[i]; e.isReported(info, rule) {
					p.addRule(info, rule)
				}
			}
		})
		if isWanted {
			policies = append(policies, document)
		}
	}
	e.unscanned = engine.NewSet(policies)
	for name, d := range p.byResource {
		wanted := d.resource()
		r := wanted
		if at := slices.IndexFunc(e.Resources, func(r *Resource) bool { return r.GroupResource() == name }); at >= 0 {
			r = e.Resources[at]
			r.Listings = cleanupplan.ListingsOf(*r.api, slices.Concat(r.scanned, d.targets))
		} else {
			e.Resources = append(e.Resources, r)
		}
		r.Unscanned, r.mutatedBy, r.unscannedVersions = d.policies, p.mutatedBy[name], append([]string{wanted.Version}, wanted.OtherVersions...)
		wanted.Policies, wanted.Named, wanted.OtherVersions, wanted.scanned = nil, nil, nil, nil
	}
	slices.SortFunc(e.Resources, byName)
}

func (p unscannedPlan) addRule(info *policy.Info, rule *policy.Rule) {
	for _, target := range rule.Targets {
		if stores(&target, policy.Create) || stores(&target, policy.Update) {
			p.addTarget(info, target)
		}
	}
	if !ReportsOnTargets(info, rule) || rule.Effect.OnItself {
		return
	}
	for _, reach := range rule.Effect.Writes {
		target := reach.Target()
		target.Subresource = ""
		for _, name := range p.addTarget(info, target) {
			p.mutatedBy[name] = append(p.mutatedBy[name], policy.Result{Policy: info, Rule: rule})
		}
	}
}

// Unscanned returns the unscanned rules that may match an object, whoever creates or updates it.
func (e *Evaluator) Unscanned(ctx context.Context, resource *Resource, object *cleanupplan.Candidate) Rules {
	rules, request := Rules{}, *object.Request()
	if e.config.Ignores != nil && e.config.Ignores(&request) {
		return rules
	}
	for _, found := range resource.mutatedBy {
		if own := found.Policy.Namespace; own == "" || own == object.GetNamespace() {
			rules.add(found)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, objectTimeout)
	defer cancel()
	env := e.config.Env.Intercept(onlyNamespaces)
	isOpen := func(info *policy.Info, rule *policy.Rule) bool {
		return e.isReported(info, rule) && !rules.has(info, rule)
	}
	for _, version := range resource.unscannedVersions {
		create := request
		create.Kind.Version, create.Resource.Version = version, version
		update := create
		update.Operation, update.OldObject = policy.Update, update.Object
		for _, phase := range e.config.Types {
			if phase == policy.ImageVerify {
				phase = policy.Validate
			}
			for _, request := range []*policy.Request{&create, &update} {
				for _, found := range e.unscanned.Matching(ctx, phase, request, &env, isOpen) {
					rules.add(found)
				}
			}
		}
	}
	return rules
}

// onlyNamespaces keeps a policy that is not meant for the background from making its calls there.
func onlyNamespaces(ctx context.Context, lookup policy.Lookup, next policy.Next) (policy.Answer, error) {
	if lookup.Source == policy.FromRoles || lookup.Source == policy.FromObjects && isOfNamespaces(lookup.Query) {
		return next(ctx, lookup)
	}
	return policy.Answer{}, errNotLookedUp
}
