package condition

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jmespath"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
)

// A list such as ['a', b] is not read as YAML, which would turn no into false and 1.10 into 1.1, and refuse *.example.
const looseItem = `(?:'[^']*'|"[^"\\]*"|[^\s,'"\[\]{}][^,'"\[\]{}]*)`

var (
	looseItems = regexp.MustCompile(looseItem)
	looseList  = regexp.MustCompile(`^\s*\[\s*(?:` + looseItem + `\s*,\s*)*` + looseItem + `?\s*\]\s*$`)
	// bracketedWord starts text that is no list, such as [::1]:80 or [draft]*.
	bracketedWord = regexp.MustCompile(`^\s*\[[^,'"\[\]]+\]\s*[^\s,\]]`)
)

func looksLikeArray(text string) bool { return strings.HasPrefix(strings.TrimSpace(text), "[") }

// itemsOf reads a list, or a list in a string. Any other scalar is a list of itself.
func itemsOf(b *budget.Budget, value any) ([]any, bool) {
	if text, _ := value.(string); looksLikeArray(text) && jmespath.ChargeDecoding(b, text) == nil {
		if decoded, err := jsonops.Decode([]byte(text)); err == nil {
			value = decoded
		} else if b.Step(len(text)) == nil && looseList.MatchString(text) {
			value = looseItemsOf(text)
		}
	}
	if items, isList := value.([]any); isList {
		return items, true
	}
	return []any{value}, isScalar(value)
}

// looseItemsOf includes the whole text, which may be one value, as [::1] is.
func looseItemsOf(text string) []any {
	items := []any{text}
	for _, item := range looseItems.FindAllString(text, -1) {
		if item = strings.TrimSpace(item); strings.IndexAny(item, `'"`) == 0 {
			item = item[1 : len(item)-1]
		}
		items = append(items, item)
	}
	return items
}

// checkListText refuses text that starts a list and cannot be read as one. Taken for one item, it would have no key in it.
func checkListText(b *budget.Budget, value any) error {
	text, _ := value.(string)
	if !looksLikeArray(text) || b.Step(len(text)/bytesPerStep) != nil || json.Valid([]byte(text)) {
		return nil
	}
	if b.Step(len(text)) != nil || looseList.MatchString(text) || bracketedWord.MatchString(text) {
		return nil
	}
	return fmt.Errorf("a condition's value starts with [ but is not a list: %w", jmespath.ErrUnreadable)
}
