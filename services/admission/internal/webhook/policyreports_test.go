package webhook

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/shared/catalog/catalogtest"
)

type reported []string

func (r *reported) Add(review *backgroundv1.Review) {
	for _, result := range review.GetResults() {
		*r = append(*r, strings.TrimSpace(fmt.Sprintln(result.GetPolicy(), result.GetOutcome(), result.GetProperties()["seen"])))
	}
}

func TestOnlyWhatNoScanGivesAndMayBeStoredIsReported(t *testing.T) {
	const (
		registered = "/validate/key-right/fail"
		stored     = `"oldObject":{"metadata":{"name":"web","uid":"1","resourceVersion":"5"},"data":{"k":"b2xkLXZhbHVl"}}`
		secret     = `{"metadata":{"name":"web","uid":"1"},"data":{"k":"bmV3LXZhbHVl"}}`
	)
	rule := func(kind, body string) string {
		return `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p}, spec: {background: false, rules: [{name: r, match: {resources: {kinds: [` + kind + `]}}, ` + body + `}]}}`
	}
	audit, create := rule("Pod", "validate: {deny: {}}"), reviewOf("CREATE", "Pod", plainPod)
	for name, test := range map[string]struct {
		policy, path, review, want string
		shadow                     bool
	}{
		"not in the background": {policy: audit, review: create, want: "p fail"},
		"only on update": {
			policy: strings.Replace(catalogtest.Validating("p", "pods", "true"), "CREATE, ", "", 1), review: reviewOf("UPDATE", "Pod", plainPod, stored), want: "p pass",
		},
		"a change that no rule reads": {
			policy: audit, want: "p fail",
			review: reviewOf("UPDATE", "Pod", `{"metadata":{"name":"web","uid":"1","resourceVersion":"5"},"data":{"k":"other"}}`, stored),
		},
		"mutation": {policy: rule("Pod", "mutate: {patchStrategicMerge: {spec: {hostname: a}}}"), path: "/mutate/key-right", review: create, want: "p pass"},
		"nothing left to judge": {
			policy: rule("Pod", "validate: {foreach: [{list: request.object.spec.initContainers, deny: {}}]}"), review: reviewOf("UPDATE", "Pod", plainPod, stored), want: "p",
		},
		"a Secret": {
			policy: rule("Secret", `reportProperties: {seen: "{{ request.oldObject.data.k }} {{ request.object.data.k }}"}, validate: {deny: {}}`),
			review: reviewOf("UPDATE", "Secret", secret, stored), want: "p fail [redacted] [redacted]",
		},
		"scanned":        {policy: catalogtest.Validating("p", "pods", "true"), review: create},
		"labelled":       {policy: strings.Replace(audit, "name: p", `name: p, labels: {reports.kyverno.io/disabled: "true"}`, 1), review: create},
		"denied":         {policy: rule("Pod", "validate: {failureAction: Enforce, deny: {}}"), review: create},
		"dry run":        {policy: audit, review: reviewOf("CREATE", "Pod", plainPod, `"dryRun":true`)},
		"another caller": {policy: audit, path: "/validate", review: create},
		"an old secret":  {policy: audit, path: "/validate/key-old/fail", review: create},
		"shadow mode":    {policy: audit, review: create, shadow: true},
	} {
		r, got, path := newRig(t, test.policy), reported{}, cmp.Or(test.path, registered)
		r.config.Reports, r.config.Shadow, r.config.Callers = &got, test.shadow, onePath(registered)
		if strings.HasPrefix(path, "/mutate") {
			r.config.Callers = onePath(path)
		}
		r.ask(path, test.review)
		if strings.Join(got, ", ") != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
