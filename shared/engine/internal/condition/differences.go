package condition

import (
	"context"
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/budget"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

var (
	// fromRequest is the root of a variable that a requester can write.
	fromRequest = regexp.MustCompile(`^(request|target|element\d*)$`)
	// neverWild are the fields that cannot hold a wildcard.
	neverWild = []string{"operation", "namespace", "name", "kind", "apiVersion", "userInfo", "username", "groups", "port", "hostPort"}
	// textField and amountField are the fields that hold only text, and those that hold quantities.
	textField   = regexp.MustCompile(`\b(labels|annotations|data)\.`)
	amountField = regexp.MustCompile(`\b(resources|limits|requests|hard|capacity|sizeLimit|cpu|memory|storage)\b`)
	// counts finds a function that gives a number or a boolean, whatever it reads.
	counts = regexp.MustCompile(`\b(length|contains|regex_match|to_number|divide|starts_with|ends_with)\(`)
)

// differences says how the condition, as it is written, can get another answer than under Kyverno.
func (c *condition) differences() (notes []string) {
	add := func(applies bool, note string) {
		if applies {
			notes = append(notes, note)
		}
	}
	o := c.operator
	value, isConstant := c.value.Constant()
	text, isText := value.(string)
	_, isNumber := jsonops.Number(value)
	b := budget.New(context.Background())

	if o.family == ordering {
		add(isNumber && (c.keyReads(amountField) || c.keyReads(textField)) && !o.isForDurations(),
			"beside a number, 500m and 1Gi can be quantities, and Kyverno takes the first for minutes and cannot compare the second")
		add(c.purpose == Checks && isConstant && c.keyReads(textField),
			"text that cannot be compared is an error, and Kyverno takes the condition for false")
		return notes
	}
	wildcardsMatter := c.purpose == Changes || o.negated == (c.purpose == Checks)
	add(wildcardsMatter && (readsRequestersText(c.value) || o.family == membership && readsRequestersText(c.key)),
		"a * or ? from the request matches only itself here, and is a wildcard in Kyverno")
	add(c.purpose == Checks && c.nullMatters(value, isConstant),
		"null counts as empty here, and makes the condition false in Kyverno")
	isQuoted := isText && (text == "true" || text == "false" || numberIn(b, text) != nil)
	if o.family == membership {
		add(isScalar(value) && (isQuoted || !isText), "a single number or boolean is a list of itself, and can make the condition false in Kyverno")
		add(isText && looksLikeArray(text) && wildcard.Has(text), "wildcards in a JSON array apply to a single key too, and do not in Kyverno")
		add(isText && looksLikeArray(text) && !json.Valid([]byte(text)), "text in brackets is a list even if it is not JSON, and is one item in Kyverno")
		add(o.name == "NotIn" && isText && !isQuoted && !looksLikeArray(text), "a single text is a list of itself, and makes the condition false in Kyverno")
		return notes
	}
	add(c.purpose == Releases && o.negated && isConstant && value != nil && !isScalar(value) && c.keyReads(textField) && !c.keyIsList,
		"text beside a list or an object makes the condition false here, and true in Kyverno")
	add(isScalar(value) && !isText && (c.keyReads(textField) || c.keyReads(amountField)) || (text == "true" || text == "false") && c.keyMentions(counts),
		"a number or boolean equals the same in quotes, and does not in Kyverno")
	return notes
}

func (c *condition) nullMatters(value any, isConstant bool) bool {
	o := c.operator
	if sole := c.value.Sole(); o.family == membership && o.negated && c.valueIsList && sole.HidesMissing() {
		return true
	}
	switch sole := c.key.Sole(); {
	case sole == nil || !sole.HidesMissing():
		return false
	case o.family == equality:
		return !isConstant || o.negated != isEmpty(value)
	default:
		return o.negated && !c.keyIsList
	}
}

func (c *condition) keyMentions(syntax *regexp.Regexp) bool {
	return slices.ContainsFunc(c.key.Variables(), func(v template.Variable) bool { return syntax.MatchString(v.Source) })
}

func (c *condition) keyReads(fields *regexp.Regexp) bool {
	return c.keyMentions(fields) && !c.keyMentions(counts) && !c.key.Matches(counts)
}

func readsRequestersText(operand *template.Template) bool {
	for _, variable := range operand.Variables() {
		// The names of fields, labels and annotations hold no wildcards.
		if counts.MatchString(variable.Source) || strings.Contains(variable.Source, "keys(") {
			continue
		}
		for _, path := range variable.Expression.Reads() {
			if len(path) > 0 && fromRequest.MatchString(path[0]) && !slices.Contains(neverWild, path[len(path)-1]) {
				return true
			}
		}
	}
	return false
}
