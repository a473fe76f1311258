package celpolicy

import (
	"regexp"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
)

const quotedName = `(?:'[a-z0-9-]+'|"[a-z0-9-]+")`

var (
	// namespaceTest is an expression that begins by comparing the namespace with names. Its groups are those, and the rest.
	namespaceTest = regexp.MustCompile(`(?s)^\s*(?:object\.metadata|request)\.namespace\s*` +
		`(==\s*` + quotedName + `|\sin\s*\[\s*` + quotedName + `(?:\s*,\s*` + quotedName + `)*\s*\])\s*(&&.*)?$`)
	quotedNames = regexp.MustCompile(quotedName)
)

// onlyNamespaces returns the only namespaces in which the conditions can all hold, each once, or nil if they do not plainly say.
func onlyNamespaces(conditions []admissionv1.MatchCondition) (names []string) {
	for _, condition := range conditions {
		parts := namespaceTest.FindStringSubmatch(condition.Expression)
		// Only || and ?: bind more loosely than &&.
		if parts == nil || strings.Contains(parts[2], "||") || strings.Contains(parts[2], "?") && strings.Contains(parts[2], ":") {
			continue
		}
		for _, quoted := range quotedNames.FindAllString(parts[1], -1) {
			names = append(names, quoted[1:len(quoted)-1])
		}
		slices.Sort(names)
		return slices.Compact(names)
	}
	return nil
}
