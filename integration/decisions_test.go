package integration

import (
	"bufio"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	replicav1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/replica/v1"
	"github.com/plimsoll-io/plimsoll/shared/pki"
)

const decisionsPolicy = `
apiVersion: policies.kyverno.io/v1
kind: ValidatingPolicy
metadata: {name: small-configs}
spec:
  validationActions: [Deny]
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %s}}
  validations: [{expression: "object.data.size == 'small'", message: keep it small}]`

func TestAnyReplicaAnswersForTheDecisionsOfAll(t *testing.T) {
	cluster, caFile := env.Cluster(t), harness.WriteFile(t, "ca.crt", string(env.CA(t).PEM()))
	shop, stores := cluster.NewNamespace(t), []*harness.Service{env.StartStore(t, cluster)}
	cluster.Apply(t, fmt.Sprintf(decisionsPolicy, shop))
	api, first, second := env.Addr(t), env.Addr(t), env.Addr(t)
	flags := []string{"--replicas=" + first + "," + second, "--api-client-ca-file=" + caFile}
	// The first is the only one that the API server calls, and the second the only one that the CLI does.
	judging := env.StartAdmission(t, cluster, stores, append(flags, "--replica-addr="+first, "--api-addr=127.0.0.1:0")...)
	deny := func(name string) (id string) {
		judging.Await(t, "a denial with an ID", func() error {
			out, _ := cluster.Kubectl("", "create", "configmap", name, "-n", shop, "--from-literal=size=huge", "--dry-run=server")
			found := regexp.MustCompile(`Warning: plimsoll why (\S+)`).FindStringSubmatch(out)
			if found == nil {
				return fmt.Errorf("kubectl printed %s", out)
			}
			id = found[1]
			return nil
		})
		return id
	}
	id := deny("one")
	asking := env.StartAdmission(t, cluster, stores, append(flags, "--replica-addr="+second, "--api-addr="+api, "--webhook-url=")...)
	certFile, keyFile := apiUserFiles(t, "dana")
	as := func(args ...string) []string {
		return slices.Concat(args, []string{"--server", api, "--ca-file", caFile, "--cert-file", certFile, "--key-file", keyFile})
	}
	harness.Check(t, apiCLI(t, "", as("why", id)...).shows(2, `"dana" may not get decisions.plimsoll.io in the namespace of`))
	harness.Check(t, apiCLI(t, "", as("decisions")...).shows(0, "you see only your own requests", "no such decision"))
	harness.Check(t, apiCLI(t, "", as("status")...).shows(0, "policies: revision", "subscriptions are withheld"))

	grant := func(role string, shows ...string) {
		cluster.MustKubectl(t, "", "create", "rolebinding", role, "-n", shop, "--user=dana", "--clusterrole="+role)
		asking.Await(t, "the right", func() error { return apiCLI(t, "", as("why", id)...).shows(0, shows...) })
	}
	grant("plimsoll-decisions", "DENIED CREATE ConfigMap "+shop+"/one (dry run)", "FAIL small-configs", "withheld", "may not get configmaps")
	cluster.Apply(t, `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reads-configs},
		rules: [{apiGroups: [""], resources: [configmaps, namespaces], verbs: [get]}]}`)
	grant("reads-configs", "keep it small", "data.size: wanted", "huge")
	harness.Check(t, apiCLI(t, "", as("why", "configmap/one", "-n", shop, "--exception")...).shows(0, "kind: PolicyException", "expiresAt", "honours no exceptions"))

	follow := exec.CommandContext(t.Context(), env.Binary(t, "plimsoll"), as("decisions", "-n", shop, "--follow", "--limit=1")...)
	output, err := follow.StdoutPipe()
	harness.Check(t, err)
	harness.Check(t, follow.Start())
	t.Cleanup(func() { _ = follow.Wait() }) // The test's end kills it.
	lines := bufio.NewScanner(output)
	expect := func(start string) {
		t.Helper()
		if !lines.Scan() || !strings.HasPrefix(lines.Text(), start+" ") {
			t.Fatalf("got the line %q, want %s", lines.Text(), start)
		}
	}
	expect("ID")
	expect(id)
	expect(deny("two"))
	asking.Restart(t)
	expect(deny("three"))

	judging.Stop(t)
	harness.Check(t, apiCLI(t, "", as("why", id)...).shows(2, "has gone, or does not answer"))
	harness.Check(t, apiCLI(t, "", as("decisions", "-n", shop)...).shows(0, "1 of admission's replicas did not answer"))
	judging.Restart(t)
	asking.Await(t, "the other replica", func() error {
		return apiCLI(t, "", as("why", id)...).shows(2, "has gone, and decisions are kept only in memory")
	})

	// A question names its own caller, so no other service may ask one.
	identity, err := pki.LoadIdentity(stores[0].IdentityDir, nil)
	harness.Check(t, err)
	conn, err := grpc.NewClient(first, grpc.WithTransportCredentials(credentials.NewTLS(identity.ClientConfig("admission"))))
	harness.Check(t, err)
	defer conn.Close()
	_, err = replicav1.NewReplicaServiceClient(conn).ListDecisions(t.Context(), &replicav1.ListDecisionsRequest{Caller: &policyv1.User{Groups: []string{"system:masters"}}})
	apiRefused(t, err, codes.PermissionDenied, "only admission")
}
