package catalog

import (
	"strings"
	"testing"
)

func TestAFolderIsNotLoadedWhileAnAuthorizationPolicyCannotTellItsRequests(t *testing.T) {
	const resource = "authorizationpolicies.plimsoll.io"
	document := func(spec string) string {
		return "{apiVersion: plimsoll.io/v1, kind: AuthorizationPolicy, metadata: {name: p}, spec: {" + spec + "}}"
	}
	for spec, waits := range map[string]bool{
		`rules: [{name: r, match: {resource: [secrets]}, deny: "true"}]`:                        true,
		`rules: [{name: r, match: {resources: [Secrets]}, deny: "true"}]`:                       true,
		`rule: [{name: r, match: {resources: [secrets]}, deny: "true"}]`:                        true,
		`rules: [{name: r, match: {resources: [secrets]}, deny: "("}]`:                          false,
		`mode: Audit, rules: [{name: r, match: {resource: [secrets]}, deny: "true"}]`:           false,
		`failurePolicy: Ignore, rules: [{name: r, match: {resource: [secrets]}, deny: "true"}]`: false,
	} {
		for _, folder := range []bool{true, false} {
			r := newRig(t, folder)
			r.set(resource, document(spec))
			_, err := r.catalog.read(t.Context(), r.apis)
			if (err != nil) != (waits && folder) || err != nil && !strings.Contains(err.Error(), "p.yaml: cannot tell which requests p is for") {
				t.Errorf("%s, in a folder %t: got %v", spec, folder, err)
			}
			r.set(resource, document(`rules: [{name: r, match: {resources: [secrets]}, deny: "true"}]`))
			if entries, err := r.catalog.read(t.Context(), r.apis); err != nil || len(entries) != 1 {
				t.Errorf("%s, once mended: got %d entries, %v", spec, len(entries), err)
			}
		}
	}
}
