package impact

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// answering is a service that gives one status.
type answering int

func (a answering) Send(context.Context, policy.HTTPCall) (policy.HTTPAnswer, error) {
	return policy.HTTPAnswer{Status: int(a), Body: map[string]any{}}, nil
}

func TestAServiceThatDoesNotServeThisUserIsAGap(t *testing.T) {
	const passesAnyway = `context: [{name: c, apiCall: {default: {}, service: {url: "https://service.example.com/"}}}], ` +
		`validate: {deny: {conditions: [{key: "{{c.kind || ''}}", operator: Equals, value: Never}]}}`
	for status, isGap := range map[int]bool{http.StatusOK: false, http.StatusNotFound: false, http.StatusUnauthorized: true, http.StatusBadGateway: true} {
		config, _ := configFor(t, object("Service/s", "", ""), clusterPolicy("calls", "Service", passesAnyway))
		config.Env.HTTP = answering(status)
		if gaps := run(t, config).Gaps(); len(gaps) > 0 != isGap {
			t.Errorf("HTTP %d gives the gaps %q", status, gaps)
		}
	}
}

func TestWhatAPolicyReadFromASecretIsNotShown(t *testing.T) {
	const (
		canary = "Y2FuYXJ5"
		reads  = "context: [{name: s, apiCall: {urlPath: /api/v1/namespaces/shop/secrets/s, jmesPath: data.key}}], "
	)
	stored := object("Deployment/web", "", specWithTemplate(good)) + object("Secret/s", "", "data: {key: "+canary+"}")
	for name, files := range map[string]string{
		"wanted":  clusterPolicy("p", "Pod", reads+"validate: {pattern: {spec: {containers: [{name: '{{s}}'}]}}}"),
		"message": clusterPolicy("p", "Pod", reads+"validate: {message: '{{s}}', deny: {}}"),
		"found": clusterPolicy("copy", "Pod", reads+"mutate: {patchStrategicMerge: {spec: {hostname: '{{s}}'}}}") +
			clusterPolicy("p", "Pod", "validate: {pattern: {spec: {hostname: web}}}"),
		"quoted": clusterPolicy("copy", "Pod", reads+"mutate: {patchStrategicMerge: {spec: {hostname: '{{s}}'}}}") +
			clusterPolicy("p", "Pod", "validate: {message: '{{request.object.spec.hostname}}', deny: {}}"),
	} {
		config, _ := configFor(t, stored, files)
		if got := run(t, config).Workloads; len(got) != 1 || strings.Contains(fmt.Sprint(got[0].Rules), canary) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
