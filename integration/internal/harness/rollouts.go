package harness

import (
	"encoding/json"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
)

// Rollouts is workloads of each kind in two namespaces, and policies that some of them break. Several fail or pass only
// because of what a Pod gets on its way in. It is for comparing `plimsoll impact` with what the controllers then do.
type Rollouts struct {
	// PolicyFile is not applied until Enforce.
	PolicyFile string

	cluster *Cluster
}

// RolloutsNamespace has a LimitRange, and RolloutsUnlimited has none.
const (
	RolloutsNamespace = "rollouts"
	RolloutsUnlimited = "rollouts-unlimited"
)

// InjectLabel is on the one workload that a test's own webhook may give a container named proxy, which a policy forbids.
const InjectLabel = "inject"

type rollout struct{ kind, namespace, name, labels, spec string }

func (r rollout) String() string { return r.kind + "/" + r.name }

func rollouts() []rollout {
	const in, owned = RolloutsNamespace, "owner: a"
	return []rollout{
		{"Deployment", in, "good", owned, ""},
		{"Deployment", in, "unowned", "", ""},
		{"Deployment", in, "mutated", "", ""},
		{"Deployment", in, "token", owned + ", tokenless: 'true'", ""},
		{"Deployment", in, "sealed", owned + ", tokenless: 'true'", "automountServiceAccountToken: false"},
		{"Deployment", in, "meshed", owned + ", " + InjectLabel + ": 'true'", ""},
		{"Deployment", RolloutsUnlimited, "limitless", owned, ""},
		{"StatefulSet", in, "store", owned, ""},
		{"StatefulSet", in, "ledger", "", ""},
		{"DaemonSet", in, "agent", owned, "tolerations: [{operator: Exists}]"},
		{"DaemonSet", in, "logs", "", "tolerations: [{operator: Exists}]"},
		{"CronJob", in, "backup", owned, "restartPolicy: Never"},
		{"CronJob", in, "nightly", "", "restartPolicy: Never"},
	}
}

func (r rollout) manifest() string {
	template := fmt.Sprintf("template: {metadata: {labels: {app: %s, %s}}, spec: {terminationGracePeriodSeconds: 0, containers: [{name: app, image: %q}], %s}}",
		r.name, r.labels, PauseImage, r.spec)
	version, spec := "apps/v1", fmt.Sprintf("selector: {matchLabels: {app: %s}}, %s", r.name, template)
	switch r.kind {
	case "CronJob":
		version, spec = "batch/v1", "schedule: '0 0 29 2 *', jobTemplate: {spec: {"+template+"}}"
	case "StatefulSet":
		spec += ", podManagementPolicy: Parallel" // Without a kubelet, no Pod gets ready.
	}
	return fmt.Sprintf("---\n{apiVersion: %s, kind: %s, metadata: {name: %s, namespace: %s}, spec: {%s}}\n", version, r.kind, r.name, r.namespace, spec)
}

const rolloutsStored = `
apiVersion: kyverno.io/v1
kind: Policy
metadata: {name: add-owner, namespace: rollouts}
spec:
  rules:
    - name: owner
      match: {any: [{resources: {kinds: [Pod]}}]}
      preconditions: {all: [{key: "{{ request.object.metadata.labels.app || '' }}", operator: Equals, value: mutated}]}
      mutate: {patchStrategicMerge: {metadata: {labels: {owner: b}}}}
`

const rolloutsPolicies = `
apiVersion: kyverno.io/v1
kind: ClusterPolicy
metadata: {name: rollouts-owner}
spec:
  background: false
  validationFailureAction: Enforce
  rules:
    - name: owner
      match: {any: [{resources: {kinds: [Pod], namespaces: ["rollouts*"]}}]}
      validate: {message: an owner is required, pattern: {metadata: {labels: {owner: "?*"}}}}
---
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: rollouts-pods}
spec:
  autogen: {podControllers: {controllers: []}}
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]
  matchConditions: [{name: ours, expression: "request.namespace.startsWith('rollouts')"}]
  validations:
    - {message: a memory limit is required, expression: "object.spec.containers.all(c, has(c.resources.limits))"}
    - {message: no token, expression: "!('tokenless' in object.metadata.labels) || !has(object.spec.volumes)"}
    - {message: no proxy, expression: "object.spec.containers.all(c, c.name != 'proxy')"}
    - {message: no node may be named, expression: "!has(object.spec.nodeName)"}
`

// StartRollouts creates the workloads, and after their Pods a policy that mutates one. It needs admission, the
// controllers and exactly one Node. All of it is deleted when the test ends.
func (c *Cluster) StartRollouts(t T) *Rollouts {
	t.Helper()
	r := &Rollouts{cluster: c, PolicyFile: WriteFile(t, "rollouts.yaml", rolloutsPolicies)}
	c.Apply(t, fmt.Sprintf(`---
{apiVersion: v1, kind: Namespace, metadata: {name: %s}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: %s}}
---
{apiVersion: v1, kind: LimitRange, metadata: {name: memory, namespace: %[1]s}, spec: {limits: [{type: Container, default: {memory: 64Mi}}]}}
`, RolloutsNamespace, RolloutsUnlimited))
	var manifests strings.Builder
	for _, workload := range rollouts() {
		manifests.WriteString(workload.manifest())
	}
	c.MustKubectl(t, manifests.String(), "create", "--filename=-")
	Eventually(t, "every workload's Pod", func() error {
		pods := r.pods(t)
		for _, workload := range rollouts() {
			if workload.kind != "CronJob" && len(pods[workload.name]) == 0 {
				return fmt.Errorf("%s has none", workload)
			}
		}
		return nil
	})
	c.MustKubectl(t, rolloutsStored, "create", "--filename=-")
	return r
}

// pods returns the UIDs of each workload's.
func (r *Rollouts) pods(t T) map[string][]string {
	t.Helper()
	pods := map[string][]string{}
	for line := range strings.Lines(r.cluster.MustKubectl(t, "", "get", "pods", "--all-namespaces", "--selector=app",
		`--output=jsonpath={range .items[*]}{.metadata.namespace} {.metadata.labels.app} {.metadata.uid}{"\n"}{end}`)) {
		if fields := strings.Fields(line); strings.HasPrefix(fields[0], RolloutsNamespace) {
			pods[fields[1]] = append(pods[fields[1]], fields[2])
		}
	}
	return pods
}

// Predict runs `plimsoll impact`, and returns its workloads as Kind/name, sorted.
func (r *Rollouts) Predict(t T, plimsoll string, args ...string) (refused []string) {
	t.Helper()
	var stderr strings.Builder
	cmd := command("", plimsoll, append([]string{"impact", r.PolicyFile, "--kubeconfig=" + r.cluster.Kubeconfig, "--output=json"}, args...)...)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 1 {
		t.Fatalf("%v; want exit code 1:\n%s%s", err, out, &stderr)
	}
	var result struct{ Workloads []struct{ Kind, Name string } }
	Check(t, json.Unmarshal(out, &result))
	for _, workload := range result.Workloads {
		refused = append(refused, workload.Kind+"/"+workload.Name)
	}
	slices.Sort(refused)
	return refused
}

// Enforce applies the policies, and waits until they and the mutation are in force.
func (r *Rollouts) Enforce(t T) {
	t.Helper()
	r.cluster.Apply(t, rolloutsPolicies)
	try := func(namespace, labels string) (string, error) {
		return r.cluster.Kubectl("", "run", "probe", "--namespace="+namespace, "--image="+PauseImage, "--labels="+labels, "--dry-run=server")
	}
	Eventually(t, "the policies to be in force", func() error {
		unowned, _ := try(RolloutsNamespace, "app=probe") // The output holds the error.
		unlimited, _ := try(RolloutsUnlimited, "owner=a")
		if !strings.Contains(unowned, "an owner is required") || !strings.Contains(unlimited, "a memory limit is required") {
			return fmt.Errorf("got %q and %q", unowned, unlimited)
		}
		_, err := try(RolloutsNamespace, "app=mutated")
		return err
	})
}

// Restart restarts every workload and runs every CronJob. It waits until each has a new Pod or a denial, and returns the
// denied ones as Predict does.
func (r *Rollouts) Restart(t T) (refused []string) {
	t.Helper()
	const denial = "denied the request"
	old, pending := r.pods(t), []rollout{}
	for _, workload := range rollouts() {
		args := []string{"rollout", "restart", workload.String()}
		if workload.kind == "CronJob" {
			args = []string{"create", "job", workload.name + "-now", "--from=" + workload.String()}
		}
		if out, err := r.cluster.Kubectl("", append(args, "--namespace="+workload.namespace)...); strings.Contains(out, denial) {
			refused = append(refused, workload.String())
		} else {
			Check(t, err)
			pending = append(pending, workload)
		}
	}
	Eventually(t, "a new Pod or a denial for each workload", func() error {
		pods := r.pods(t)
		// Each message is quoted, because it has several lines.
		events := strings.Split(r.cluster.MustKubectl(t, "", "get", "events", "--all-namespaces", "--field-selector=type=Warning",
			`--output=go-template={{range .items}}{{.metadata.namespace}}/{{.involvedObject.name}}- {{printf "%q\n" .message}}{{end}}`), "\n")
		pending = slices.DeleteFunc(pending, func(w rollout) bool {
			isDenied := slices.ContainsFunc(events, func(event string) bool {
				return strings.HasPrefix(event, w.namespace+"/"+w.name+"-") && strings.Contains(event, denial)
			})
			if isDenied {
				refused = append(refused, w.String())
			}
			return isDenied || slices.ContainsFunc(pods[w.name], func(uid string) bool { return !slices.Contains(old[w.name], uid) })
		})
		if len(pending) > 0 {
			return fmt.Errorf("%v have neither", pending)
		}
		return nil
	})
	slices.Sort(refused)
	return refused
}
