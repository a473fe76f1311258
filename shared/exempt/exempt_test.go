package exempt_test

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/exempt"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// workloads returns the requests of each kind of workload, as Kubernetes' controllers make them.
func workloads(t *testing.T, name, namespace string) map[string][]*policy.Request {
	t.Helper()
	named := func(kind, name, rest string) *policy.Request {
		return create(t, kind, fmt.Sprintf("name: %q, namespace: %s%s", name, namespace, rest))
	}
	pod := func(kind, owner, rest string) *policy.Request {
		return create(t, "v1/Pod", fmt.Sprintf("generateName: %q, namespace: %s%s%s", owner+"-", namespace, ownedBy(kind, owner), rest))
	}
	rollout := func(kind, label, hash string) []*policy.Request {
		labels := fmt.Sprintf(", labels: {%s: %q}", label, hash)
		return []*policy.Request{named("apps/v1/ReplicaSet", name+"-"+hash, ownedBy(kind, name)+labels), pod("apps/v1/ReplicaSet", name+"-"+hash, labels)}
	}
	run := func(minute string) []*policy.Request {
		return []*policy.Request{named("batch/v1/Job", name+"-"+minute, ownedBy("batch/v1/CronJob", name)), pod("batch/v1/Job", name+"-"+minute, "")}
	}
	all := map[string][]*policy.Request{
		"Deployment": slices.Concat([]*policy.Request{named("apps/v1/Deployment", name, "")},
			rollout("apps/v1/Deployment", "pod-template-hash", "5d4f7c9b8"), rollout("apps/v1/Deployment", "pod-template-hash", "6675849")),
		"Rollout": slices.Concat(
			rollout("argoproj.io/v1alpha1/Rollout", "rollouts-pod-template-hash", "7b9c"), rollout("argoproj.io/v1alpha1/Rollout", "rollouts-pod-template-hash", "8d4f")),
		"CronJob":     slices.Concat([]*policy.Request{named("batch/v1/CronJob", name, "")}, run("29978204"), run("31600000")),
		"dated Job":   {named("batch/v1/Job", name+"-20300131", ""), pod("batch/v1/Job", name+"-20300131", "")},
		"StatefulSet": {named("apps/v1/StatefulSet", name, ""), named("v1/Pod", name+"-0", ownedBy("apps/v1/StatefulSet", name))},
		"custom":      {pod("apps.kruise.io/v1/StatefulSet", name, ""), named("v1/Pod", "runner-7", ownedBy("apps.kruise.io/v1beta1/StatefulSet", name))},
		"Pod":         {named("v1/Pod", name, "")},
		"static Pod":  {named("v1/Pod", name+"-node1", ownedBy("v1/Node", "node1"))},
	}
	for _, kind := range []string{"apps/v1/DaemonSet", "apps/v1/ReplicaSet", "batch/v1/Job"} {
		all[kind] = []*policy.Request{named(kind, name, ""), pod(kind, name, "")}
	}
	return all
}

func TestAnyRequestOfAWorkloadAdmitsAllOfItAndNoNeighbour(t *testing.T) {
	own := workloads(t, "web.1", "shop")
	var neighbours []*policy.Request
	for _, other := range [][2]string{{"web.1-api", "shop"}, {"web.1-2", "shop"}, {"web-1", "shop"}, {"web", "shop"}, {"web.1", "bank"}} {
		for _, requests := range workloads(t, other[0], other[1]) {
			neighbours = append(neighbours, requests...)
		}
	}
	for policyName, document := range podPolicies() {
		for kind, requests := range own {
			t.Run(policyName+"/"+kind, func(t *testing.T) {
				var first []map[string]any
				for _, request := range requests {
					c := newCluster(t, document)
					exceptions := c.except(request)
					if first == nil {
						first = exceptions
					} else if !reflect.DeepEqual(exceptions, first) {
						t.Errorf("%s gives\n%v\nand another request of its workload\n%v", describe(request), exceptions, first)
					}
					c.expect(true, requests...)
					c.expect(false, neighbours...)
					for otherKind, others := range own {
						if otherKind != kind {
							c.expect(false, others...)
						}
					}
					c.now = expires()
					c.expect(false, requests...)
				}
			})
		}
	}
}

func TestWorkloadsWithUnusualNames(t *testing.T) {
	long := strings.Repeat("a", 70)
	hashed := ", labels: {pod-template-hash: 5d4f}"
	for name, c := range map[string]struct{ denied, pod, neighbour *policy.Request }{
		"a Job with generateName": {
			create(t, "batch/v1/Job", "generateName: migrate-, name: migrate-x7k2p"),
			create(t, "v1/Pod", "name: migrate-b2c4d-zzzzz"+ownedBy("batch/v1/Job", "migrate-b2c4d")),
			create(t, "v1/Pod", "name: migrate-users-zzzzz"+ownedBy("batch/v1/Job", "migrate-users")),
		},
		"a Pod with generateName": {
			create(t, "v1/Pod", "generateName: debug-, name: debug-x7k2p"),
			create(t, "v1/Pod", "generateName: debug-, name: debug-b2c4d"),
			create(t, "v1/Pod", "generateName: debug-db-, name: debug-db-b2c4d"),
		},
		"a Job made by hand from a CronJob": {
			create(t, "batch/v1/Job", "name: now"+ownedBy("batch/v1/CronJob", "backup")),
			create(t, "v1/Pod", "generateName: now-"+ownedBy("batch/v1/Job", "now")),
			create(t, "v1/Pod", "generateName: now-2-"+ownedBy("batch/v1/Job", "now-2")),
		},
		"an operator's Job": {
			create(t, "batch/v1/Job", "name: run-1"+ownedBy("example.com/v1/Backup", "db")),
			create(t, "v1/Pod", "generateName: run-1-"+ownedBy("batch/v1/Job", "run-1")),
			create(t, "batch/v1/Job", "name: run-2"+ownedBy("example.com/v1/Backup", "files")),
		},
		"a name that is cut in its Pods'": {
			create(t, "apps/v1/Deployment", "name: "+long),
			create(t, "v1/Pod", "name: "+long[:58]+"x7k2p"+ownedBy("apps/v1/ReplicaSet", long+"-5d4f")+hashed),
			create(t, "v1/Pod", "name: "+long[:58]+"b2c4d"+ownedBy("apps/v1/ReplicaSet", long+"a-5d4f")+hashed),
		},
	} {
		for policyName, document := range podPolicies() {
			t.Run(name+"/"+policyName, func(t *testing.T) {
				cluster := newCluster(t, document)
				cluster.except(c.denied)
				cluster.expect(true, c.denied, c.pod)
				cluster.expect(false, c.neighbour)
			})
		}
	}
}

func TestOtherRulesStillApply(t *testing.T) {
	hostPID := strings.Replace(privileged, "{", "{hostPID: true, ", 1)
	sidecar := strings.Replace(privileged, "[", "[{name: other, image: 'other:1', securityContext: {privileged: true}}, ", 1)
	for name, c := range map[string]struct{ rules, worse string }{
		"another rule":                   {podRule("a", noPrivileged) + "," + podRule("a-b", noHostPID), hostPID},
		"a rule that a wildcard matches": {podRule("a*", noPrivileged) + "," + podRule("a-b", noHostPID), hostPID},
		"another control":                {podRule("a", noPrivileged) + "," + podRule("b", "{podSecurity: {level: baseline}}"), hostPID},
		"another image":                  {podRule("b", "{podSecurity: {level: baseline}}"), sidecar},
	} {
		t.Run(name, func(t *testing.T) {
			cluster := newCluster(t, clusterPolicy(c.rules))
			cluster.except(create(t, "v1/Pod", "name: web"))
			cluster.expect(true, createWith(t, "v1/Pod", "name: web", strings.Replace(privileged, "app:1", "app:2", 1)))
			cluster.expect(false, createWith(t, "v1/Pod", "name: web", c.worse))
		})
	}
}

func TestEveryPodSecurityControlIsWaivedByName(t *testing.T) {
	const context = `windowsOptions: {hostProcess: true}, appArmorProfile: {type: Unconfined}, seLinuxOptions: {user: root},
  seccompProfile: {type: Unconfined}, runAsNonRoot: false, runAsUser: 0`
	spec := `{hostNetwork: true, volumes: [{name: v, hostPath: {path: /}}], securityContext: {sysctls: [{name: kernel.msgmax, value: "1"}], ` + context + `},
  containers: [{name: app, image: "localhost:5000/app", ports: [{hostPort: 80}],
  securityContext: {privileged: true, procMount: Unmasked, capabilities: {add: [SYS_ADMIN]}, ` + context + `}}]}`
	c := newCluster(t, clusterPolicy(podRule("r", "{podSecurity: {level: restricted}}")))
	request := createWith(t, "v1/Pod", "name: web", spec)
	controls := map[string]bool{}
	for _, waiver := range jsonvalue.List(c.except(request)[0], "spec", "podSecurity") {
		controls[jsonvalue.String(waiver, "controlName")] = true
	}
	c.expect(true, request)
	if len(controls) != 15 {
		t.Errorf("waived %v, and not all 15 controls", controls)
	}

	// The format has no name for this control, so the whole rule is needed.
	probe := createWith(t, "v1/Pod", "name: probe", `{containers: [{name: a, image: a, livenessProbe: {httpGet: {host: other, port: 80}}}]}`)
	c.except(probe)
	c.expect(true, probe)
}

func TestDeletionAndExecAreForOneUserAndObject(t *testing.T) {
	remove := func(name, user string) *policy.Request {
		r := create(t, "v1/Pod", "name: "+name+ownedBy("apps/v1/StatefulSet", "db"))
		r.Operation, r.OldObject, r.Object, r.User.Username = policy.Delete, r.Object, nil, user
		return r
	}
	connect := func(subresource, parentKind, name, user string) *policy.Request {
		return &policy.Request{
			Operation: policy.Connect, Kind: schema.GroupVersionKind{Version: "v1", Kind: "PodExecOptions"},
			Resource: schema.GroupVersionResource{Version: "v1", Resource: "pods"}, Subresource: subresource, ParentKind: parentKind,
			Namespace: "shop", Name: name, User: policy.User{Username: user}, Object: map[string]any{"command": []any{"sh"}},
		}
	}
	for name, document := range refusals() {
		for _, parentKind := range []string{"Pod", ""} {
			requests := []*policy.Request{
				remove("db-0", "a*"), connect("exec", parentKind, "db-0", "a*"), create(t, "v1/Pod", "name: db-0"),
				remove("db-1", "a*"), remove("db-0", "ab"), connect("exec", parentKind, "db-1", "a*"),
				connect("exec", parentKind, "db-0", "ab"), connect("attach", parentKind, "db-0", "a*"),
			}
			for i, request := range requests[:3] {
				t.Run(fmt.Sprint(name, "/", request.Operation, parentKind), func(t *testing.T) {
					c := newCluster(t, document)
					c.except(request)
					c.expect(true, request)
					c.expect(false, slices.Delete(slices.Clone(requests), i, i+1)...)
				})
			}
		}
	}
}

func TestNamesStayText(t *testing.T) {
	names := []string{
		"*", "?", "a", "a*", "ab", "{{ request.name }}", "{{", "}}", "$(./a)", `a' || 'b`, `a" || true || "`, `a\`, "`true`", "a\nb", "é", "1", "1.0", "60s", "1m", "[a]",
	}
	builders := map[string]func(string) *policy.Request{
		"object": func(name string) *policy.Request {
			return createWith(t, "rbac.authorization.k8s.io/v1/ClusterRole", fmt.Sprintf(`name: %q, namespace: ""`, name), "{}")
		},
		"generateName": func(name string) *policy.Request {
			return create(t, "batch/v1/Job", fmt.Sprintf("generateName: %q", name))
		},
		"owner": func(name string) *policy.Request {
			return create(t, "v1/Pod", "name: p"+ownedBy("example.com/v1/App", name))
		},
		"owner's kind": func(name string) *policy.Request {
			return create(t, "v1/Pod", "name: p"+ownedBy("example.com/v1/K"+strings.ReplaceAll(name, "/", ""), "o"))
		},
		"CronJob": func(name string) *policy.Request {
			return create(t, "v1/Pod", "name: p"+ownedBy("batch/v1/Job", name+"-29978204"))
		},
		"Deployment": func(name string) *policy.Request {
			return create(t, "v1/Pod", "name: p, labels: {pod-template-hash: h}"+ownedBy("apps/v1/ReplicaSet", name+"-h"))
		},
	}
	for group, document := range refusals() {
		for place, build := range builders {
			t.Run(group+"/"+place, func(t *testing.T) {
				var requests []*policy.Request
				for _, name := range names {
					requests = append(requests, build(name))
				}
				for i, request := range requests {
					c := newCluster(t, document)
					c.except(request)
					c.expect(true, request)
					c.expect(false, slices.Delete(slices.Clone(requests), i, i+1)...)
				}
			})
		}
	}
}

func TestTheGroupTellsKindsApart(t *testing.T) {
	for _, document := range refusals() {
		c := newCluster(t, document)
		service, namespace := createWith(t, "v1/Service", "name: web", "{}"), createWith(t, "v1/Namespace", `name: web, namespace: ""`, "{}")
		namespace.Namespace = "web"
		c.except(service)
		c.except(namespace)
		c.expect(true, service, namespace)
		c.expect(false, createWith(t, "serving.knative.dev/v1/Service", "name: web", "{}"), createWith(t, "v1/Service", "name: web, namespace: web", "{}"))
	}
}

func TestWhatNoExceptionCovers(t *testing.T) {
	pod := create(t, "v1/Pod", "name: web")
	judged := func(rules string) []policy.Result { return newCluster(t, clusterPolicy(rules)).judge(pod) }
	invalid, _ := engine.Builtin().CompileStored(toJSON(t, clusterPolicy(podRule("r", "{pattern: {a: '{{ ( }}'}}"))))
	const tooEarly = `no exception can cover ClusterPolicy "p", which gives an error before it looks at exceptions`
	for _, c := range []struct {
		request *policy.Request
		results []policy.Result
		options exempt.Options
		want    string
	}{
		{pod, []policy.Result{{Policy: &policy.Info{Kind: schema.GroupVersionKind{Kind: "Rego"}, Name: "rego"}, Outcome: policy.Fail}}, options(),
			`PolicyExceptions do not apply to Rego, so "rego" itself must be changed`},
		{pod, (&cluster{t: t, policies: []*engine.Policy{invalid}}).judge(pod), options(), tooEarly},
		{pod, judged(podRule("r", "{deny: {}}, preconditions: [{key: '{{ length(`1`) }}', operator: Equals, value: 1}]")), options(), tooEarly},
		{pod, judged(podRule("a?", noPrivileged) + "," + podRule("ab", noHostPID)), options(),
			`an exception cannot name the rule "a?" of "p" without naming another; rename one of them`},
		{pod, judged(podRule("r", noPrivileged)), exempt.Options{}, "an exception needs a time at which it expires"},
		{create(t, "v1/Pod", `name: web, namespace: ""`), judged(podRule("r", noPrivileged)), options(),
			"Pod web has no namespace, so its exception would apply in all of them"},
	} {
		if exceptions, err := exempt.For(c.request, c.results, c.options); exceptions != nil || fmt.Sprint(err) != c.want {
			t.Errorf("got %v and %v, want %s", exceptions, err, c.want)
		}
	}
}

func TestRenewingKeepsTheName(t *testing.T) {
	for _, document := range podPolicies() {
		c := newCluster(t, document)
		nameOf := func(namespace string, expires time.Time) string {
			pod := create(t, "v1/Pod", "name: web, namespace: "+namespace)
			exceptions, err := exempt.For(pod, c.judge(pod), exempt.Options{Namespace: "exceptions", Expires: expires})
			if err != nil {
				t.Fatal(err)
			}
			return jsonvalue.String(exceptions[0], "metadata", "name")
		}
		first, renewed, other := nameOf("shop", expires()), nameOf("shop", expires().Add(time.Hour)), nameOf("bank", expires())
		if first != renewed || first == other {
			t.Errorf("the names are %s, renewed %s, and for another namespace %s", first, renewed, other)
		}
	}
}

func TestTheNextControllerRevisionIsAdmitted(t *testing.T) {
	revision := func(owner, hash string) *policy.Request {
		return createWith(t, "apps/v1/ControllerRevision", "name: "+owner+"-"+hash+ownedBy("apps/v1/StatefulSet", owner), "{}")
	}
	for _, document := range refusals() {
		c := newCluster(t, document)
		c.except(revision("db", "5d4f"))
		c.expect(true, revision("db", "7b9c"))
		c.expect(false, revision("db-2", "5d4f"))
	}
}
