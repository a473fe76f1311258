package objectscan

import (
	"maps"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// ruleKey has no rule for the kinds whose rules have no names, whatever their results show in that place.
type ruleKey struct{ source, policy, rule string }

// Rules are the unscanned rules that match one object.
type Rules map[ruleKey]policy.Result

// Update is an unscanned rule's new result. Without an outcome, it removes the old one.
type Update struct {
	Result
	// KeepsPass is set if the rule found nothing left to do, so that the pass of the time when it did something stands.
	KeepsPass bool
	// First is set if it comes from the object's creation, so that any other result is at least as new.
	First bool
}

func (r Rules) add(found policy.Result) {
	r[ruleKey{found.Policy.ReportSource(), found.Policy.Key(), found.Rule.Name}] = found
}

func (r Rules) has(info *policy.Info, rule *policy.Rule) bool {
	_, found := r[ruleKey{info.ReportSource(), info.Key(), rule.Name}]
	return found
}

func (r Rules) keyOf(result Result) (key ruleKey, found bool) {
	key = ruleKey{result.Source, result.Policy, result.Rule}
	if _, found = r[key]; !found {
		key.rule = ""
		_, found = r[key]
	}
	return key, found
}

// Describe returns all that Merge takes from the rules, as results without an outcome.
func (r Rules) Describe() (results []Result) {
	for _, rule := range r {
		results = append(results, ResultOf(rule))
	}
	Sort(results)
	return results
}

// Merge returns the rules' results: those among a report's, with updates applied in order.
func (r Rules) Merge(stored []Result, updates []Update) (results []Result) {
	latest := map[ruleKey]Result{}
	for _, result := range stored {
		key, found := r.keyOf(result)
		// A scan gave it before the policy left the background.
		if found && (r[key].Rule.Type != policy.Validate || r[key].Policy.Background || result.Properties["process"] != byScan) {
			latest[key] = result
		}
	}
	for _, update := range updates {
		if key, found := r.keyOf(update.Result); found && update.replaces(latest[key]) {
			latest[key] = update.Result
		}
	}
	for key, result := range latest {
		if result.Result != "" {
			results = append(results, described(result, r[key]))
		}
	}
	return results
}

func (u Update) replaces(old Result) bool {
	isExcepted := old.Properties["exceptions"] != ""
	switch {
	case old.Result == "":
		return true
	case u.First:
		// The second call of a mutating webhook, which finds nothing to do, may be heard of before the first.
		return u.Result.Result == policy.Pass && old.Result == policy.Skip && !isExcepted
	}
	return !u.KeepsPass || old.Result != policy.Pass || isExcepted
}

// described gives a result the category, severity and scoring that its policy has now.
func described(result Result, rule policy.Result) Result {
	rule.Outcome, rule.Message = result.Result, result.Message
	if rule.Outcome == Warn {
		rule.Outcome = policy.Fail
	}
	current := ResultOf(rule)
	maps.Copy(current.Properties, result.Properties)
	// Where rules have no names, this is what readers of Kyverno's reports find in their place.
	switch {
	case rule.Policy.Traits.NamedRules || rule.Rule.Type == policy.Validate:
	case current.Properties["exceptions"] != "":
		current.Rule = "exception"
	case rule.Rule.Type == policy.Generate:
		current.Rule = rule.Policy.Name
	}
	return current
}
