package impact

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/truncate"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/owners"
)

const maxMessageBytes = 4 << 10

// ruleKey is a rule as its author wrote it, in any version of its policy.
type ruleKey struct{ kind, policy, rule string }

func keyOf(result policy.Result) ruleKey {
	name := result.Rule.Name
	if family := result.Policy.AutogenFamily(name); len(family) > 0 {
		name = family[0].Name
	}
	return ruleKey{result.Policy.Kind.Kind, result.Policy.Key(), name}
}

func (k ruleKey) String() string { return strings.TrimSuffix(k.policy+"/"+k.rule, "/") }

func compareKeys(a, b ruleKey) int {
	return cmp.Or(cmp.Compare(a.policy, b.policy), cmp.Compare(a.rule, b.rule), cmp.Compare(a.kind, b.kind))
}

// newlyRefused keeps the results of the rules that did not refuse that operation on that kind before.
func newlyRefused(before, after *attempt) (added []refusal) {
	type key struct {
		ruleKey
		operation policy.Operation
		kind      string
	}
	keyIn := func(refused refusal, result policy.Result) key {
		return key{keyOf(result), refused.request.Operation, refused.request.Kind.Kind}
	}
	known := map[key]bool{}
	for _, refused := range before.refusals {
		for _, result := range refused.results {
			known[keyIn(refused, result)] = true
		}
	}
	for _, refused := range after.refusals {
		refused.results = slices.DeleteFunc(slices.Clone(refused.results), func(result policy.Result) bool { return known[keyIn(refused, result)] })
		if len(refused.results) > 0 {
			added = append(added, refused)
		}
	}
	return added
}

// part is one stored object of an owner's, judged before and after.
type part struct {
	owners.Ref
	isIdle bool
	comparison
}

// tally is what refuses the parts of one top-level owner. Each list has a rule once.
type tally struct {
	added, before, after []Rule
	isBusy               bool
}

// has accepts nil.
func (t *tally) has(key ruleKey) bool {
	return t != nil && slices.ContainsFunc(t.added, func(rule Rule) bool { return rule.key == key })
}

func (r *runner) record(ctx context.Context, tallies map[owners.Ref]*tally, top owners.Ref, p part) {
	if len(p.before.refusals)+len(p.after.refusals) == 0 {
		return
	}
	if tallies[top] == nil {
		tallies[top] = &tally{}
	}
	t, added := tallies[top], newlyRefused(p.before, p.after)
	t.isBusy = t.isBusy || !p.isIdle
	t.before = appendRules(t.before, p.before.refusals, func(refused refusal) []Rule { return r.rulesOf(p.Ref, refused) })
	t.after = appendRules(t.after, p.after.refusals, func(refused refusal) []Rule { return r.rulesOf(p.Ref, refused) })
	t.added = appendRules(t.added, added, func(refused refusal) []Rule { return r.describe(ctx, p.Ref, refused) })
	if len(added) > 0 && r.Exceptions != nil {
		r.except(top, p)
	}
}

// appendRules adds the rules that the list lacks, each with the first request that it refuses.
func appendRules(rules []Rule, refusals []refusal, describe func(refusal) []Rule) []Rule {
	isListed := func(key ruleKey) bool {
		return slices.ContainsFunc(rules, func(rule Rule) bool { return rule.key == key })
	}
	for _, refused := range refusals {
		if !slices.ContainsFunc(refused.results, func(result policy.Result) bool { return !isListed(keyOf(result)) }) {
			continue
		}
		for _, rule := range describe(refused) {
			if !isListed(rule.key) {
				rules = append(rules, rule)
			}
		}
	}
	return rules
}

func (r *runner) rulesOf(source owners.Ref, refused refusal) (rules []Rule) {
	redacted := make([]objectscan.Result, len(refused.results))
	for i, result := range refused.results {
		redacted[i] = objectscan.Result{Result: result.Outcome, Message: result.Message}
		if r.secretReaders[result.Rule] || r.mayHaveCopiedSecret() {
			redacted[i].Message = secretWithheld
		}
	}
	objectscan.Redact(refused.request, redacted)
	for i, result := range refused.results {
		key := keyOf(result)
		rules = append(rules, Rule{
			Policy: key.policy, PolicyKind: key.kind, Rule: key.rule, key: key, Source: source,
			Operation: refused.request.Operation, Kind: refused.request.Kind.Kind,
			Result: result.Outcome, Message: truncate.Bytes(redacted[i].Message, maxMessageBytes),
		})
	}
	return rules
}

// describe is rulesOf with the fields that are wrong. Finding those is slow, so it is done only for what is shown.
func (r *runner) describe(ctx context.Context, source owners.Ref, refused refusal) []Rule {
	rules := r.rulesOf(source, refused)
	if refused.request.IsSensitive() || r.mayHaveCopiedSecret() {
		return rules
	}
	env := r.watchLookups().env
	env.Explain = true
	for _, explained := range (&attempt{runner: r, policies: r.change.after}).validate(ctx, refused.request, &env) {
		at := slices.IndexFunc(refused.results, func(result policy.Result) bool { return result.Rule == explained.Rule })
		if at < 0 || explained.Detail == nil || r.secretReaders[explained.Rule] {
			continue
		}
		for _, m := range explained.Detail.Mismatches {
			rules[at].Mismatches = append(rules[at].Mismatches, Mismatch{m.Container, m.Field, m.Wanted, m.Found})
		}
	}
	return rules
}

func refOf(request *policy.Request) owners.Ref {
	ref := owners.Ref{
		APIVersion: request.Resource.GroupVersion().String(), Kind: cmp.Or(request.ParentKind, request.Kind.Kind),
		Name: cmp.Or(request.Name, jsonvalue.String(request.Subject(), "metadata", "generateName")),
	}
	if request.IsNamespaced() {
		ref.Namespace = request.Namespace
	}
	return ref
}

func (r *runner) addFindings(into *Report) {
	for _, top := range slices.SortedFunc(maps.Keys(r.workloads), owners.Compare) {
		t := r.workloads[top]
		finding := func(rules []Rule) Finding {
			return Finding{Context: r.Context, Ref: top, Idle: !t.isBusy, Rules: rules}
		}
		switch {
		case len(t.added) > 0:
			into.Workloads = append(into.Workloads, finding(t.added))
		case len(t.after) > 0:
			into.AlreadyRefused = append(into.AlreadyRefused, finding(t.after))
		default:
			into.NoLongerRefused = append(into.NoLongerRefused, finding(t.before))
		}
	}
	for _, top := range slices.SortedFunc(maps.Keys(r.objects), owners.Compare) {
		t := r.objects[top]
		if rules := slices.DeleteFunc(t.added, func(rule Rule) bool { return r.workloads[top].has(rule.key) }); len(rules) > 0 {
			into.Objects = append(into.Objects, Finding{Context: r.Context, Ref: top, Rules: rules})
		}
	}
}
