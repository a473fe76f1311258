package clusterpolicy_test

import (
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
)

func TestANamespaceSelectorSelectsTheNamespacesThatMatchNames(t *testing.T) {
	const prod = `namespaceSelector: {matchLabels: {tier: prod}}`
	for selection, want := range map[string]string{
		`match: {resources: {kinds: [Namespace], ` + prod + `}}`:                            "fail",
		`match: {all: [{resources: {kinds: [v1/Namespace]}}, {resources: {` + prod + `}}]}`: "fail",
		`match: {resources: {kinds: ["*"], ` + prod + `}}`:                                  "",
	} {
		expect(t, selection, enginetest.Outcomes(validate(t, denying(selection), enginetest.Create(t, shop))), want)
		expect(t, selection, enginetest.Outcomes(validate(t, denying(selection), enginetest.Create(t, strings.Replace(shop, "prod", "dev", 1)))), "")
		if notes := enginetest.Compile(t, denying(selection)).Info().Differences; (len(notes) > 0) != (want != "") {
			t.Errorf("%s: the notes are %q", selection, notes)
		}
	}
}
