package impact

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// everyKind has offenders, and objects that only look like them.
func everyKind() string {
	return object("Deployment/web", "", specWithTemplate(bad)) +
		object("ReplicaSet/web-1", ownedBy("Deployment/web"), specWithTemplate(bad)) +
		object("Pod/web-1-a", ownedBy("ReplicaSet/web-1"), specOf(bad)) + object("Pod/web-1-b", ownedBy("ReplicaSet/web-1"), specOf(bad)) +
		object("Deployment/fixed", "", specWithTemplate(good)) +
		object("ReplicaSet/fixed-1", ownedBy("Deployment/fixed"), specWithTemplate(bad)) + object("Pod/fixed-1-a", ownedBy("ReplicaSet/fixed-1"), specOf(bad)) +
		object("Deployment/zero", "", "spec: {replicas: 0, template: {spec: {"+bad+"}}}") +
		object("StatefulSet/db", "", specWithTemplate(bad)) + object("DaemonSet/agent", "", specWithTemplate(bad)) +
		object("CronJob/nightly", "", "spec: {jobTemplate: {"+specWithTemplate(bad)+"}}") +
		object("Job/running", "", specWithTemplate(bad)) +
		object("Job/done", "", specWithTemplate(bad)+", status: {conditions: [{type: Complete, status: 'True'}]}") +
		object("Pod/bare", "", specOf(bad)) + object("Pod/ended", "", specOf(bad)+", status: {phase: Succeeded}") +
		object("Pod/static", "annotations: {kubernetes.io/config.mirror: x}", specOf(bad)) +
		object("Database/pg", "", "") + object("Pod/pg-0", ownedBy("Database/pg"), specOf(bad)) + object("Pod/pg-1", ownedBy("Database/pg"), specOf(bad)) +
		object("Database/rolled", "", "") + object("ReplicaSet/rolled-old", ownedBy("Database/rolled"), "spec: {replicas: 0, template: {spec: {"+bad+"}}}") +
		strings.Replace(object("Deployment/dns", "", specWithTemplate(bad)), "shop", "kube-system", 1)
}

func TestEachTopLevelOwnerCountsOnce(t *testing.T) {
	config, _ := configFor(t, everyKind(), clusterPolicy("pid", "Pod", noHostPID))
	r := run(t, config)
	expect(t, r, "CronJob/nightly pid:CREATE:Job", "DaemonSet/agent pid:CREATE:Pod", "Database/pg pid:CREATE:Pod", "Deployment/web pid:CREATE:Pod",
		"Deployment/zero pid:CREATE:Pod idle", "Job/running pid:CREATE:Pod", "Pod/bare pid:CREATE:Pod", "StatefulSet/db pid:CREATE:Pod")
	if got := r.headline() + "; " + r.scope(); got != "8 workloads in 1 namespace could not replace their Pods; 10 workloads in test, of which Plimsoll never intercepts 1" {
		t.Error(got)
	}
}

func TestWhatIsNewlyRefused(t *testing.T) {
	var (
		pid       = clusterPolicy("pid", "Pod", noHostPID)
		web       = object("Deployment/web", "", specWithTemplate(bad))
		withPod   = web + object("ReplicaSet/web-1", ownedBy("Deployment/web"), specWithTemplate(bad)) + object("Pod/web-1-a", ownedBy("ReplicaSet/web-1"), specOf(bad))
		unsetsPID = clusterPolicy("unset", "Pod", "mutate: {patchStrategicMerge: {spec: {hostPID: false}}}")
		needsTeam = "validate: {pattern: {metadata: {labels: {team: '?*'}}}}"
		exception = "---\n{apiVersion: kyverno.io/v2, kind: PolicyException, metadata: {name: e, namespace: shop}, " +
			"spec: {exceptions: [{policyName: pid, ruleNames: ['*']}], match: {any: [{resources: {names: ['web*'], kinds: [Pod, Deployment]}}]}}}\n"
		settings = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: kyverno, namespace: plimsoll}, data: {%s}}\n"
		native   = "---\n{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: native}, spec: {validations: [{expression: 'false'}], " +
			"matchConstraints: {resourceRules: [{apiGroups: [''], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}}}\n"
		binding = "---\n{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: b}, spec: {policyName: native, validationActions: [Deny]}}\n"
	)
	const refused, honoured = "Deployment/web pid:CREATE:Pod", "--exception-namespaces=shop"
	for name, c := range map[string]struct{ stored, files, args, want string }{
		"a stored mutation fixes it":        {web + unsetsPID, pid, "", ""},
		"a mutation in the files fixes it":  {web + pid, unsetsPID, "", "no longer " + refused},
		"a file drops the mutation":         {web + pid + unsetsPID, strings.Replace(unsetsPID, "hostPID", "hostIPC", 1), "", refused},
		"the policy is stored already":      {web + pid, pid, "", "already " + refused},
		"a file replaces a stricter policy": {web + pid, strings.Replace(pid, "hostPID", "hostIPC", 1), "", "no longer " + refused},
		"a file replaces an audit":          {web + strings.Replace(pid, "Enforce", "Audit", 1), pid, "", refused},
		"a file only audits":                {web, strings.Replace(pid, "Enforce", "Audit", 1), "", ""},
		"a second rule refuses it":          {web + clusterPolicy("team", "Pod", needsTeam), pid, "", refused},
		"an exception is honoured":          {web + exception, pid, honoured, ""},
		"an exception is not honoured":      {web + exception, pid, "", refused},
		"a file narrows an exception":       {web + pid + exception, strings.Replace(exception, "web*", "api*", 1), honoured, refused},
		"the namespace is exempt":           {web, pid, "--exclude-namespaces=shop", ""},
		"the API server has no exemptions":  {web + binding, native, "--exclude-namespaces=shop", "Deployment/web native:CREATE:Pod"},
		"a native policy has no binding":    {web, native, "", ""},
		"the settings filter it":            {web + fmt.Sprintf(settings, "resourceFilters: '[*,shop,*]'"), pid, "", ""},
		"the settings show ReplicaSets":     {web + fmt.Sprintf(settings, "resourceFilters: '[Event,*,*]'"), pid, "", "Deployment/web pid:CREATE:ReplicaSet"},
		"no violation may be kept":          {web, strings.Replace(pid, "validate: {", "validate: {allowExistingViolations: false, ", 1), "", "Deployment/web pid:UPDATE:Deployment"},
		"a restart may keep the violation":  {web, clusterPolicy("team", "Deployment", needsTeam), "", "object Deployment/web team:CREATE:Deployment"},
		"a rule refuses another operation": {object("Service/s", "", "") + clusterPolicy("team", "Service", needsTeam),
			clusterPolicy("team", "Service", strings.Replace(needsTeam, "{", "{allowExistingViolations: false, ", 1)), "", "object Service/s team:UPDATE:Service"},
		"another kind":                        {object("Service/s", "", ""), clusterPolicy("team", "Service", needsTeam), "", "object Service/s team:CREATE:Service"},
		"a wildcard spares nodes":             {"---\n{apiVersion: v1, kind: Node, metadata: {name: a}}\n", clusterPolicy("team", "No*", needsTeam), "", ""},
		"old Pods may not be deleted":         {withPod, strings.Replace(onNewPods("keep", "false"), "CREATE", "DELETE", 1), "", "Deployment/web keep:DELETE:Pod"},
		"only the controller may create Pods": {web, onNewPods("user", "request.userInfo.username == 'system:serviceaccount:kube-system:replicaset-controller'"), "", ""},
	} {
		t.Run(name, func(t *testing.T) {
			config, _ := configFor(t, c.stored, c.files, strings.Fields(c.args)...)
			if got := strings.Join(outline(run(t, config)), "; "); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestEnforcedKeepsExistingViolationsAsEnforceDoes(t *testing.T) {
	audit := strings.Replace(clusterPolicy("pid", "Pod", noHostPID), "Enforce", "Audit", 1) + clusterPolicy("enforced", "Service", noHostPID) +
		strings.Replace(onNewPods("cel", "false"), "spec: {", "spec: {validationActions: [Warn], ", 1) +
		clusterPolicy("rule", "Pod", strings.Replace(noHostPID, "{", "{failureAction: Audit, ", 1))
	config, _ := configFor(t, object("Deployment/web", "", specWithTemplate(bad)), audit)
	expect(t, run(t, config))
	files, auditing, err := Enforced(config.Files)
	if err != nil || fmt.Sprint(auditing) != "[pid cel rule]" {
		t.Fatal(auditing, err)
	}
	config.Files = files
	expect(t, run(t, config), "Deployment/web pid:CREATE:Pod rule:CREATE:Pod cel:CREATE:Pod")
}

func TestAPodIsJudgedAsItIsCreated(t *testing.T) {
	stored := object("LimitRange/l", "", "spec: {limits: [{type: Container, default: {memory: 1Gi}}]}") + object("ServiceAccount/default", "", "") +
		object("Deployment/web", "", specWithTemplate(good)) +
		object("Pod/bare", "", specOf(good+", nodeName: node, ephemeralContainers: [{name: debug}]")+", status: {podIP: 10.0.0.1}")
	for _, holds := range []string{
		"object.spec.containers[0].resources.limits.memory == '1Gi'",
		"object.spec.volumes.exists(v, has(v.projected)) && object.spec.serviceAccountName == 'default'",
		"size(object.spec.tolerations) == 2 && object.spec.enableServiceLinks && object.spec.priority == 0",
		"!has(object.spec.nodeName) && !has(object.spec.ephemeralContainers) && !has(object.status.podIP)",
		"object.metadata.name.matches('^(bare|web-[a-z0-9]{10}-[a-z0-9]{5})$')",
	} {
		config, _ := configFor(t, stored, onNewPods("holds", holds)+onNewPods("opposite", "!("+holds+")"))
		expect(t, run(t, config), "Deployment/web opposite:CREATE:Pod", "Pod/bare opposite:CREATE:Pod")
	}
	pinned := object("Pod/pinned", "managedFields: [{manager: kubectl, fieldsV1: {'f:spec': {'f:nodeName': {}}}}]", specOf(good+", nodeName: node"))
	config, _ := configFor(t, pinned, onNewPods("node", "!has(object.spec.nodeName)"))
	expect(t, run(t, config), "Pod/pinned node:CREATE:Pod")
}

func TestOtherWebhooksSidecarsComeFromAPod(t *testing.T) {
	const (
		webhook = "---\n{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: mesh}, " +
			"webhooks: [{rules: [{operations: [CREATE], apiGroups: [''], resources: [pods]}]}]}\n"
		old  = "containers: [{name: app, image: 'app:0'}, {name: removed, image: 'old:1'}]"
		seen = "containers: [{name: app, image: 'app:0', env: [{name: MESH}]}, {name: removed, image: 'old:1'}, {name: proxy, image: 'proxy:1'}]"
	)
	stored := object("Deployment/web", "", specWithTemplate(good)) + object("ReplicaSet/web-1", ownedBy("Deployment/web"), specWithTemplate(old)) +
		object("Pod/web-1-a", ownedBy("ReplicaSet/web-1"), specOf(seen)) +
		object("StatefulSet/db", "", specWithTemplate(good)) + object("ControllerRevision/db-1", "", "data: {"+specWithTemplate(old)+"}") +
		object("Pod/db-0", ownedBy("StatefulSet/db")+", labels: {controller-revision-hash: db-1}", specOf(seen)) +
		object("Deployment/podless", "", specWithTemplate(good))
	files := onNewPods("meshed", "!(object.spec.containers.map(c, c.image) == ['app:1', 'proxy:1'] && object.spec.containers[0].env[0].name == 'MESH')")
	config, _ := configFor(t, stored+webhook, files)
	r := run(t, config)
	expect(t, r, "Deployment/web meshed:CREATE:Pod", "StatefulSet/db meshed:CREATE:Pod")
	if notes := strings.Join(r.AllNotes(), "\n"); !strings.HasSuffix(notes, "no Pod that shows what: Deployment/shop/podless") {
		t.Error(notes)
	}
	// Once the webhook has gone, new Pods get no sidecar.
	config, _ = configFor(t, stored, files)
	expect(t, run(t, config))
}

func TestOwnersThatGoRoundOrCannotBeRead(t *testing.T) {
	stored := object("Database/a", ownedBy("Database/b"), "") + object("Database/b", ownedBy("Database/a"), "") +
		object("Pod/of-a", ownedBy("Database/a"), specOf(bad)) + object("Pod/of-b", ownedBy("Database/b"), specOf(bad)) +
		object("Tenant/t", ownedBy("Database/a"), "") + object("Deployment/web", ownedBy("Tenant/t"), specWithTemplate(bad)) +
		object("Pod/orphan", ownedBy("Database/gone"), specOf(bad))
	config, cluster := configFor(t, stored, clusterPolicy("pid", "Pod", noHostPID))
	expect(t, run(t, config), "Database/a pid:CREATE:Pod", "Pod/orphan pid:CREATE:Pod")
	cluster.Forbidden = []string{"tenants"}
	expect(t, run(t, config), "Database/a pid:CREATE:Pod", "Pod/orphan pid:CREATE:Pod", "Tenant/t pid:CREATE:Pod")
}

func TestWhatIsUnknownIsAGap(t *testing.T) {
	const readsSecret = `context: [{name: s, apiCall: {urlPath: /api/v1/namespaces/shop/secrets/s, default: {}}}], ` +
		`validate: {deny: {conditions: [{key: "{{s.kind || ''}}", operator: Equals, value: Secret}]}}`
	stored := object("Deployment/web", "", specWithTemplate(good)) + object("Service/s", "", "") + clusterPolicy("stored", "Pod", noHostPID)
	for _, resource := range []string{"pods", "deployments", "services", "clusterpolicies", "configmaps", "limitranges", "secrets"} {
		config, cluster := configFor(t, stored, clusterPolicy("reads", "Service", readsSecret))
		expect(t, run(t, config))
		cluster.Forbidden = []string{resource}
		if r := run(t, config); !strings.Contains(strings.Join(r.Gaps(), ""), resource) || r.Refuses() || !strings.Contains(r.headline(), "not known") {
			t.Errorf("without %s: %s: %q", resource, r.headline(), outline(r))
		}
	}
	// A stored rule that the files leave alone cannot be what newly refuses.
	config, cluster := configFor(t, stored+clusterPolicy("reads", "Pod", readsSecret), clusterPolicy("pid", "Pod", noHostPID))
	cluster.Forbidden = []string{"secrets"}
	expect(t, run(t, config))
}

func TestWrittenExceptionsAdmitOnlyTheOffenders(t *testing.T) {
	files := clusterPolicy("pid", "Pod", noHostPID) + onNewPods("cel", "!has(object.spec.hostPID)")
	config, _ := configFor(t, everyKind(), files, "--exception-namespaces=central")
	config.Exceptions = &Exceptions{Expires: time.Now().Add(time.Hour)}
	offenders := len(run(t, config).Workloads)
	var written strings.Builder
	if err := errors.Join(append(config.Exceptions.Problems, config.Exceptions.YAML(&written))...); err != nil || config.Exceptions.Len() != 2*offenders {
		t.Fatalf("%v for %d offenders in\n%s", err, offenders, &written)
	}
	config, _ = configFor(t, everyKind()+object("Deployment/web-new", "", specWithTemplate(bad))+written.String(), files, "--exception-namespaces=central")
	expect(t, run(t, config), "Deployment/web-new pid:CREATE:Pod cel:CREATE:Pod")
}

func TestRecordedRequests(t *testing.T) {
	const addsSuffix = `mutate: {patchStrategicMerge: {data: {a: "{{request.object.data.a}}x"}}}`
	config, _ := configFor(t, object("Deployment/web", "", specWithTemplate(bad))+clusterPolicy("suffix", "ConfigMap", addsSuffix),
		clusterPolicy("pid", "Pod", noHostPID)+clusterPolicy("exec", "Pod/exec", "validate: {deny: {}}")+
			clusterPolicy("once", "ConfigMap", "validate: {pattern: {data: {a: x}}}"))
	create := func(yaml string) *policy.Request {
		return new(requestFor(policy.User{Username: "dev"}, decode(documentOf(t, yaml)).Object, nil))
	}
	exec := create(object("Pod/p", "", ""))
	exec.Operation, exec.Subresource, exec.Kind.Kind = policy.Connect, "exec", "PodExecOptions"
	settings := create(object("ConfigMap/c", "", "data: {a: x}"))
	config.Recorded = func(yield func(RecordedRequest, error) bool) {
		for i, request := range []*policy.Request{exec, exec, create(object("Deployment/web", "", specWithTemplate(bad))), create(object("Pod/gone", "", specOf(bad))), settings} {
			yield(RecordedRequest{ID: fmt.Sprint("id", i), Time: time.Unix(int64(i), 0), Request: request, Mutated: true}, nil)
		}
		yield(RecordedRequest{ID: "unmutated", Request: settings}, nil)
		yield(RecordedRequest{}, errors.New("a replica has gone"))
	}
	r := run(t, config)
	expect(t, r, "Deployment/web pid:CREATE:Pod", "cannot read the recorded requests: a replica has gone")
	var got []string
	for _, e := range r.requestSection().Entries {
		got = append(got, e.Name+": "+e.Remark)
	}
	if want := "CONNECT Pod/shop/p/exec by dev: 2 times, last as id1; CREATE Pod/shop/gone by dev: 1 time, last as id3; " +
		"CREATE ConfigMap/shop/c by dev: 1 time, last as unmutated"; strings.Join(got, "; ") != want {
		t.Error(got)
	}
	if r.Workloads = nil; !r.Refuses() {
		t.Error("requests do not count for the exit code")
	}
	const uncovered = "no exception is written for a recorded request"
	config.Exceptions = &Exceptions{Expires: time.Now().Add(time.Hour)}
	if without, with := fmt.Sprint(r.AllNotes()), fmt.Sprint(run(t, config).AllNotes()); strings.Contains(without, uncovered) || !strings.Contains(with, uncovered) {
		t.Errorf("got the notes %s, and with exceptions %s", without, with)
	}
}

func TestARecordedRequestDoesNotCountAgainstWhatHasBeenFixedSince(t *testing.T) {
	const notByDev = `validate: {deny: {conditions: {all: [{key: "{{request.userInfo.username}}", operator: Equals, value: dev}]}}}`
	config, _ := configFor(t, object("Deployment/web", "", specWithTemplate(good))+object("ConfigMap/c", "", "data: {a: x}"),
		clusterPolicy("pid", "Pod", noHostPID)+clusterPolicy("a", "ConfigMap", "validate: {pattern: {data: {a: x}}}")+clusterPolicy("user", "ConfigMap", notByDev))
	config.Recorded = func(yield func(RecordedRequest, error) bool) {
		for _, yaml := range []string{object("Deployment/web", "", specWithTemplate(bad)), object("ConfigMap/c", "", "data: {a: z}")} {
			yield(RecordedRequest{Request: new(requestFor(policy.User{Username: "dev"}, decode(documentOf(t, yaml)).Object, nil))}, nil)
		}
	}
	got := run(t, config).Requests
	if len(got) != 1 || len(got[0].Rules) != 1 || got[0].Rules[0].Policy != "user" {
		t.Errorf("only the rule on users still refuses, but got %+v", got)
	}
}

func TestARecordedRequestCountsIfNoStoredObjectStandsForIt(t *testing.T) {
	const onlyControllers = `validate: {deny: {conditions: [{key: "{{request.userInfo.username}}", operator: NotEquals, value: "system:*"}]}}`
	stored := object("Database/pg", "", "") + object("StatefulSet/pg-0", ownedBy("Database/pg"), specWithTemplate(good))
	for name, c := range map[string]struct {
		rule, recorded string
		want           int
	}{
		"an operator's Job that has gone": {noHostPID, object("Job/backup", ownedBy("Database/pg"), specWithTemplate(bad)), 1},
		"a rule that spares controllers":  {onlyControllers, object("Pod/p", ownedBy("StatefulSet/pg-0"), specOf(good)), 1},
		"a Pod of an older template":      {noHostPID, object("Pod/p", ownedBy("StatefulSet/pg-0"), specOf(bad)), 0},
	} {
		file := strings.Replace(clusterPolicy("p", "Pod", c.rule), "name: p}", "name: p, annotations: {pod-policies.kyverno.io/autogen-controllers: Job}}", 1)
		config, _ := configFor(t, stored, file)
		config.Recorded = func(yield func(RecordedRequest, error) bool) {
			yield(RecordedRequest{Request: new(requestFor(policy.User{Username: "dev"}, decode(documentOf(t, c.recorded)).Object, nil))}, nil)
		}
		r := run(t, config)
		if expect(t, r); len(r.Requests) != c.want {
			t.Errorf("%s: got %v", name, r.Requests)
		}
	}
}

func TestNoExceptionIsWrittenForTheDeletionOfOnePod(t *testing.T) {
	stored := object("StatefulSet/db", "", specWithTemplate(bad)) + object("Pod/db-0", ownedBy("StatefulSet/db"), specOf(bad))
	config, _ := configFor(t, stored, strings.Replace(onNewPods("keep", "false"), "CREATE", "DELETE", 1)+clusterPolicy("pid", "Pod", noHostPID))
	config.Exceptions = &Exceptions{Expires: time.Now().Add(time.Hour)}
	run(t, config)
	if e := config.Exceptions; e.Len() != 1 || !strings.Contains(fmt.Sprint(e.Problems), "StatefulSet/shop/db is still refused") {
		t.Errorf("got %v and the problems %v", e.documents, e.Problems)
	}
}
