package condition

import (
	"fmt"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jmespath"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
)

// Purpose is what follows if conditions hold. It settles the answers that are in doubt.
type Purpose uint8

const (
	// Changes is for a rule that mutates or generates. A requester's wildcard is plain text.
	Changes Purpose = iota
	// Checks is for a rule that validates. In doubt a condition holds, so that the request is checked or denied.
	Checks
	// Releases is for an exception or a deletion. In doubt a condition does not hold.
	Releases
)

func (c *condition) decide(r template.Resolver, key, value any) (bool, error) {
	family := c.operator.family
	if family != ordering && key == nil || family == membership && value == nil {
		return c.purpose == Checks && c.holdsForNull(r, key, value) && !c.isUnavailable(r, key), nil
	}
	if family == membership {
		if err := checkListText(r.Budget(), value); err != nil {
			return false, err
		}
	}
	if c.purpose == Releases && !c.mayRelease(r, key, value) {
		return false, nil
	}
	if holds, settled := c.decideMinutes(r, key, value); settled {
		return holds, nil
	}
	if family == ordering {
		return c.ordered(r, key, value)
	}
	return c.matched(r, key, value)
}

func (c *condition) matched(r template.Resolver, key, value any) (bool, error) {
	holds := c.operator.holds(r.Budget(), key, value)
	// A requester's * may mean every verb or just that character. It must get past neither an allowlist
	// nor a denylist, so it is read both ways, and the purpose picks the answer.
	if c.purpose == Checks && holds || c.purpose == Releases && !holds || !c.readsWildcards(key, value) {
		return holds, nil
	}
	key, err := asText(r, c.key, key)
	if err != nil {
		return false, err
	}
	if value, err = asText(r, c.value, value); err != nil {
		return false, err
	}
	return c.operator.holds(r.Budget(), key, value), nil
}

func (c *condition) readsWildcards(key, value any) bool {
	if c.operator.family == equality {
		return isScalar(value) && mayHoldRequestersWildcard(c.value, value)
	}
	return mayHoldRequestersWildcard(c.key, key) || mayHoldRequestersWildcard(c.value, value)
}

// holdsForNull reads null as an empty list if its expression gives lists, and else as empty text.
// Of the operators that are not negated only Equals can hold, since policies use the others to ask whether a value is set.
func (c *condition) holdsForNull(r template.Resolver, key, value any) bool {
	switch {
	case c.operator.family == equality && isEmpty(value):
		return !c.operator.negated
	case !c.operator.negated:
		return false
	case key == nil && c.keyIsList && c.operator.family == membership:
		// AllNotIn holds for an empty list, so a rule about init containers would deny every Pod that has none.
		return false
	case value == nil && !c.valueIsList:
		// Published policies write {{ allowed.data.name || "" }}, which is null, for "no restriction".
		return false
	case value == nil:
		value = []any{}
	}
	if key == nil {
		key = ""
		if c.keyIsList {
			key = []any{}
		}
	}
	return c.operator.holds(r.Budget(), key, value)
}

func isEmpty(value any) bool {
	switch v := value.(type) {
	case []any:
		return len(v) == 0
	case map[string]any:
		return len(v) == 0
	default:
		return value == nil || value == ""
	}
}

// isUnavailable keeps a rule about the old object from failing every creation, and one about the user every scan.
func (c *condition) isUnavailable(r template.Resolver, key any) bool {
	null := c.value
	if key == nil {
		null = c.key
	}
	return slices.ContainsFunc(null.Origins(r), func(o template.Origin) bool { return o.Unavailable })
}

func (c *condition) ordered(r template.Resolver, key, value any) (bool, error) {
	order, ok := c.operator.order(r.Budget(), key, value)
	if ok || c.purpose != Checks {
		return ok && c.operator.allows(order), nil
	}
	if isUnreadable(r, c.key, key, c.value) || isUnreadable(r, c.value, value, c.key) {
		return false, fmt.Errorf("%s cannot compare %.64q with %.64q: %w",
			c.operator.name, jsonops.ScalarText(key), jsonops.ScalarText(value), jmespath.ErrUnreadable)
	}
	return false, nil
}

// isUnreadable reports whether text that cannot be ordered would slip past a limit that the policy spells out.
// Empty text and the author's own fallback mean that there is no value, and Kubernetes takes a percentage or a port's name for some numbers.
func isUnreadable(r template.Resolver, operand *template.Template, value any, limit *template.Template) bool {
	text, _ := value.(string)
	written, _ := limit.Constant()
	if _, isLimit := compare(r.Budget(), written, written); !isLimit || text == "" || isPercentage(text) || isPercentage(written) {
		return false
	}
	return !isNamedPort(r, operand, text) && slices.ContainsFunc(operand.Origins(r), func(o template.Origin) bool { return !o.AuthorWrote(text) })
}
