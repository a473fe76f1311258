package webhook

import (
	"bytes"
	"log/slog"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/catalog/catalogtest"
)

func TestShadowModeOnlyLogs(t *testing.T) {
	const labels = `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p}, spec: {rules: [{name: r,
  match: {any: [{resources: {kinds: [Pod]}}]}, mutate: {patchStrategicMerge: {metadata: {labels: {a: b}}}}}]}}`
	pod := reviewOf("CREATE", "Pod", plainPod)
	for _, test := range []struct{ path, body, harm, logged string }{
		{"/validate", pod, `"allowed":false`, "would deny"},
		{"/mutate", pod, `"patch"`, "would mutate"},
		{admitPath, `{"request":{"uid":"u"}}`, `"allowed":false`, "would deny"},
		{authorizePath, accessOf("v1", `"user":"ann","groups":["interns"],`+secretRead), `"denied":true`, "no interns"},
	} {
		for _, shadow := range []bool{false, true} {
			var log bytes.Buffer
			r := newRig(t, catalogtest.Validating("deny", "pods", "false"), labels, noInterns)
			r.config.Shadow, r.config.Log = shadow, slog.New(slog.NewTextHandler(&log, nil))
			got := r.send(post(test.path, test.body))
			if got.Code != 200 || strings.Contains(got.Body.String(), test.harm) == shadow || shadow && !strings.Contains(log.String(), test.logged) {
				t.Errorf("%s with shadow=%t answered %s and logged %q", test.path, shadow, got.Body, &log)
			}
		}
	}
}
