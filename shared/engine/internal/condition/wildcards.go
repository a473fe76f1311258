package condition

import (
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// A wildcard that stands only for itself is replaced by one of Unicode's noncharacters.
const (
	wildcards      = "*?"
	hiddenStar     = "\uFDD0"
	hiddenQuestion = "\uFDD1"
)

var (
	hider = strings.NewReplacer("*", hiddenStar, "?", hiddenQuestion)
	// escapeHider is for a JSON array in a string, which can spell a wildcard as an escape.
	escapeHider = strings.NewReplacer(`\\`, `\\`, `\u002a`, hiddenStar, `\u002A`, hiddenStar, `\u003f`, hiddenQuestion, `\u003F`, hiddenQuestion)
)

func hide(text string) string {
	if !wildcard.Has(text) {
		return text
	}
	return hider.Replace(text)
}

// matches lets a hidden wildcard in the pattern match that character alone.
func matches(b *budget.Budget, pattern, text string) bool { return b.Match(pattern, hide(text)) }

func hasEscapes(text string) bool { return looksLikeArray(text) && strings.Contains(text, `\u00`) }

func hasWildcard(value any) bool {
	if items, isList := value.([]any); isList {
		return slices.ContainsFunc(items, func(item any) bool {
			text, _ := item.(string)
			return wildcard.Has(text)
		})
	}
	text, _ := value.(string)
	return wildcard.Has(text) || hasEscapes(text)
}

// asText returns an operand's value with the requester's wildcards hidden.
func asText(r template.Resolver, operand *template.Template, value any) (any, error) {
	if !mayHoldRequestersWildcard(operand, value) {
		return value, nil
	}
	origins := map[string]template.Origin{}
	return operand.ResolveGuarded(r, func(v template.Value) (string, error) {
		if !hasWildcard(v.Text) {
			return v.Text, nil
		}
		origin, known := origins[v.Source()]
		if !known {
			origin = v.Origin()
			origins[v.Source()] = origin
		}
		switch {
		case origin.MayBePattern(v.Text, wildcards):
			return v.Text, nil
		case hasEscapes(v.Text):
			return hide(escapeHider.Replace(v.Text)), nil
		default:
			return hide(v.Text), nil
		}
	})
}

func mayHoldRequestersWildcard(operand *template.Template, value any) bool {
	_, isConstant := operand.Constant()
	return !isConstant && hasWildcard(value)
}
