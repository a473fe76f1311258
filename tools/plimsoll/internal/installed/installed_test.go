package installed_test

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/discovery"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/installed"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/live/livetest"
)

const admission = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: plimsoll-admission, namespace: guard, labels: {app.kubernetes.io/name: plimsoll, app.kubernetes.io/component: admission}}
spec: {template: {spec: {containers: [{name: admission, args: [--addr=:9443, '--exclude-namespaces=a,b', --exception-namespaces=x, --settings-configmap=ours]}]}}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: ours, namespace: guard}
data:
  resourceFilters: '[Pod,filtered,*]'
  webhooks: '{"namespaceSelector": {"matchExpressions": [{"key": "skip", "operator": "DoesNotExist"}]}}'
  matchConditions: '[{"name": "n", "expression": "request.userInfo.username != \"robot\""}]'
---
{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: skipped, labels: {skip: "yes"}}}
`

const registered = admission + `---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: plimsoll}
webhooks: [{clientConfig: {service: {namespace: guard}}}]
`

func read(t *testing.T, cluster *livetest.Cluster, args ...string) (*installed.Installation, error) {
	t.Helper()
	var f installed.Flags
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	f.Register(flags)
	if err := flags.Parse(args); err != nil {
		t.Fatal(err)
	}
	return f.Read(t.Context(), cluster)
}

func TestFlagsComeFromTheInstallationUnlessGiven(t *testing.T) {
	const defaults = "exempt namespaces: kube-system, plimsoll; exceptions are honoured in: no namespace"
	for name, c := range map[string]struct{ cluster, forbidden, args, want, note string }{
		"installed":                       {registered, "", "", "exempt namespaces: a, b, guard; exceptions are honoured in: x", ""},
		"given":                           {registered, "", "--exclude-namespaces= --exception-namespaces=*", "exempt namespaces: guard; exceptions are honoured in: *", ""},
		"a Deployment that is not called": {admission, "", "", defaults, "not installed"},
		"unreadable":                      {registered, "deployments", "", defaults, "you may not read"},
	} {
		cluster := livetest.New(t, c.cluster)
		cluster.Forbidden = strings.Fields(c.forbidden)
		got, err := read(t, cluster, strings.Fields(c.args)...)
		if err != nil || summary(got) != c.want || got.Found != (c.note == "") || !strings.Contains(strings.Join(got.Notes, ""), c.note) {
			t.Errorf("%s: %v, %q, %v", name, got, got.Notes, err)
		}
	}
}

func TestUnreadableSettingsAreAnError(t *testing.T) {
	cluster := livetest.New(t, registered)
	cluster.Forbidden = []string{"configmaps"}
	if got, err := read(t, cluster); got.Settings == nil || !strings.Contains(fmt.Sprint(err), "ConfigMap guard/ours") {
		t.Error(err)
	}
}

func TestExempts(t *testing.T) {
	cluster := livetest.New(t, registered)
	i, err := read(t, cluster)
	if err != nil {
		t.Fatal(err)
	}
	const bySettings = "left out by the settings"
	for _, c := range []struct{ namespace, user, want string }{
		{"shop", "dev", ""}, {"a", "dev", "exempt namespace"}, {"shop", "system:apiserver", "written by a kubelet or the API server"},
		{"filtered", "dev", bySettings}, {"skipped", "dev", bySettings}, {"shop", "robot", bySettings},
	} {
		version := schema.GroupVersion{Version: "v1"}
		request := &policy.Request{
			Operation: policy.Create, Kind: version.WithKind("Pod"), Resource: version.WithResource("pods"),
			Namespace: c.namespace, Name: "p", User: policy.User{Username: c.user}, Object: map[string]any{"metadata": map[string]any{"name": "p"}},
		}
		if got := i.Exempts(t.Context(), request, &policy.Env{Objects: cluster}); got != c.want {
			t.Errorf("%v: got %q", c, got)
		}
	}
}

func TestDocumentsThatRun(t *testing.T) {
	const (
		spec      = "rules: [{name: r, match: {resources: {kinds: [Pod]}}, validate: {deny: {}}}]"
		cpol      = "---\n{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {%s}, spec: {%s}}\n"
		exception = "---\n{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: in-%[1]s, namespace: %[1]s}, " +
			"spec: {exceptions: [{policyName: a, ruleNames: [r]}], match: {any: [{resources: {kinds: [Pod]}}]}}}\n"
	)
	cluster := livetest.New(t, registered+fmt.Sprintf(cpol, "name: broken", "typo: 1, "+spec)+fmt.Sprintf(cpol, "name: a", spec)+
		fmt.Sprintf(cpol, "name: unadmitted", "admission: false, "+spec)+fmt.Sprintf(cpol, `name: ignored, labels: {plimsoll.io/ignore: "true"}`, spec)+
		fmt.Sprintf(exception, "x")+fmt.Sprintf(exception, "shop"))
	i, _ := read(t, cluster)
	running := func() (names []string, err error) {
		documents, err := installed.Documents(t.Context(), cluster, discovery.NewIndex(cluster.Discovery), nil, engine.RolePolicy, engine.RoleException)
		for _, d := range documents {
			if i.Runs(d) {
				names = append(names, d.Name)
			}
		}
		return names, err
	}
	if names, err := running(); fmt.Sprint(names) != "[a broken in-x]" || err != nil {
		t.Error(names, err)
	}
	cluster.Forbidden = []string{"clusterpolicies"}
	if names, err := running(); fmt.Sprint(names) != "[in-x]" || !strings.HasPrefix(fmt.Sprint(err), "cannot list clusterpolicies.kyverno.io") {
		t.Error(names, err)
	}
}

func summary(i *installed.Installation) string {
	return fmt.Sprintf("exempt namespaces: %s; exceptions are honoured in: %s",
		cmp.Or(strings.Join(i.ExemptNamespaces, ", "), "none"), cmp.Or(strings.Join(i.ExceptionNamespaces, ", "), "no namespace"))
}
