package clusterpolicy

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/pattern"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// The guards here keep a value that the author did not write from acting as syntax in the string around it.

var (
	// groupVersion is the start of an API path, where one variable may give an apiVersion such as apps/v1.
	groupVersion = regexp.MustCompile(`^/?(api/\w+|apis/\w[\w.-]*/\w+)$`)
	// selectorValue and selectorSet end where a selector expects one value, or a list of them.
	selectorValue = regexp.MustCompile(`[?&](label|field)Selector=[^&]+(=|%3[Dd])[^&,=]*$`)
	selectorSet   = regexp.MustCompile(`[?&]labelSelector=[^&]+(\(|%28)[^&)]*$`)
	// inAuthority ends before the path of a URL starts.
	inAuthority = regexp.MustCompile(`^\w+://[^/?]*$`)
)

// escapeUnlessByAuthor returns the value as it is if the policy's author wrote it, and else the safe form.
func escapeUnlessByAuthor(v template.Value, safe string) (string, error) {
	if safe == v.Text || v.IsByAuthor() {
		return v.Text, nil
	}
	return safe, nil
}

func refuseUnlessByAuthor(v template.Value, effect string) (string, error) {
	if v.IsByAuthor() {
		return v.Text, nil
	}
	return "", fmt.Errorf("the value of %.200s would %s: %w", v.Source(), effect, template.ErrNotText)
}

// inPattern makes text from the request match only itself. What is looked up may be a pattern, since
// policies keep their allowlists in ConfigMaps.
func inPattern(v template.Value) (string, error) {
	literal := pattern.Literal(v.Text)
	if literal == v.Text {
		return literal, nil
	}
	if v.Origin().MayBePattern(v.Text, pattern.Operators) {
		return v.Text, nil
	}
	return literal, nil
}

// inName keeps a value from selecting other objects than the one that it names.
func inName(v template.Value) (string, error) {
	if !wildcard.Has(v.Text) || v.Origin().AuthorAdds("*?") {
		return v.Text, nil
	}
	return refuseUnlessByAuthor(v, "be a wildcard")
}

// inAPIPath keeps a value one segment or one parameter. A variable at the start gives the path itself.
func inAPIPath(v template.Value) (string, error) {
	switch {
	case v.Before == "":
		return v.Text, nil
	case strings.Contains(v.Before, "?"):
		return inQuery(v)
	case strings.ContainsAny(v.Text, "/?#%") && !groupVersion.MatchString(v.Before+v.Text):
		// Escaping would not do: the API server decodes a path before it splits it.
		return refuseUnlessByAuthor(v, "lead to another path")
	default:
		return v.Text, nil
	}
}

// inServiceURL keeps a value below the path that the author wrote. It may hold slashes, as an image does.
func inServiceURL(v template.Value) (string, error) {
	switch {
	case v.Before == "":
		return v.Text, nil
	case strings.Contains(v.Before, "?"):
		return inQuery(v)
	case inAuthority.MatchString(v.Before) && strings.ContainsAny(v.Text, `/?#@\`), slices.Contains(strings.Split(v.Text, "/"), ".."):
		return refuseUnlessByAuthor(v, "lead to another URL")
	default:
		return escapeUnlessByAuthor(v, strings.ReplaceAll(url.PathEscape(v.Text), "%2F", "/"))
	}
}

func inQuery(v template.Value) (string, error) {
	if strings.Contains(v.Text, ",") && selectorValue.MatchString(v.Before) || strings.Contains(v.Text, ")") && selectorSet.MatchString(v.Before) {
		return refuseUnlessByAuthor(v, "add to the selector")
	}
	return escapeUnlessByAuthor(v, url.QueryEscape(v.Text))
}
