package integration

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/encryption/razee"
	"github.com/plimsoll-io/plimsoll/shared/encryption/razee/plaintext"
)

func TestDecryption(t *testing.T) {
	began, r := time.Now(), startDecryptionRig(t)
	t.Run("tenants", func(t *testing.T) {
		for name, test := range map[string]func(*testing.T, decryptionRig){
			"lifecycle": decryptionLifecycle, "convergence": decryptionConvergence, "modes": decryptionModes,
			"labels": decryptionLabels, "confinement": decryptionConfinement, "ownership": decryptionOwnership, "formats": decryptionFormats,
			"limits": decryptionLimits,
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				test(t, r.tenant(t))
			})
		}
	})
	t.Run("trust", func(t *testing.T) { decryptionTrust(t, r) })
	t.Run("impersonation", func(t *testing.T) { decryptionImpersonation(t, r) })
	t.Run("lock", func(t *testing.T) { decryptionLock(t, r) })
	for _, event := range r.Audit(t, began) {
		if event.User.Username == harness.ServiceUser("decryption") && (event.Verb == "watch" || event.Verb == "list") {
			t.Errorf("decryption asked for %s", event.RequestURI)
		}
	}
}

func decryptionInventory(t *testing.T, parent razee.Resource, want ...string) {
	t.Helper()
	slices.Sort(want)
	if diff := cmp.Diff(want, slices.Sorted(maps.Keys(parent.Status.Children))); diff != "" {
		t.Errorf("status.children (-want +got):\n%s", diff)
	}
}

func decryptionLifecycle(t *testing.T, r decryptionRig) {
	const list = `---
{"apiVersion": "v1", "kind": "list", "items": [
  {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "data": {"a": "b"}},
  {"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "b"}, "data": {"value": "Mg=="}}]}]}`
	r.put(t, "p", decryptionSpec(r.seal(t, decryptionYAML("a", "1"), list), r.seal(t, decryptionYAML("d", "4"))))
	parent := r.await(t, "p", "Applied", "4 children are applied")
	decryptionInventory(t, parent, r.path("a"), r.path("b"), r.path("d"), "/api/v1/namespaces/"+r.namespace+"/configmaps/c")
	want := razee.Entry{Reconcile: "true", User: "razeedeploy", UID: string(r.expect(t, "b", "2").Metadata.UID)}
	if got := parent.Status.Children[r.path("b")]; got != want || !slices.Equal(parent.Metadata.Finalizers, []string{"children.encryptedresource.deploy.razee.io"}) {
		t.Errorf("the entry is %+v and the finalizers are %v", got, parent.Metadata.Finalizers)
	}
	if table := strings.Fields(r.MustKubectl(t, "", "get", "er", "--namespace="+r.namespace)); strings.Join(table[:7], " ") != "NAME READY REASON AGE p True Applied" {
		t.Errorf("kubectl prints %v", table)
	}

	// One bad message stops neither the others nor the last good children.
	r.put(t, "p", decryptionSpec([]byte("nonsense"), r.seal(t, decryptionYAML("a", "new"))))
	r.await(t, "p", "DecryptionFailed", `Failed to decrypt "spec.resources[0]": it is neither an OpenPGP nor an age message`)
	unchanged := r.expect(t, "a", "new").Metadata.ResourceVersion
	r.expect(t, "b", "2")

	// Read as kubectl reads them, two files joined without --- would be only the second.
	const file = "apiVersion: v1\nkind: Secret\nmetadata: {name: %s}\nstringData: {value: new}\n"
	r.holds(t, "p", "InvalidManifest", fmt.Sprintf(file, "b"), fmt.Sprintf(file, "a"))
	r.expect(t, "b", "2")

	decryptionInventory(t, r.holds(t, "p", "Applied", decryptionYAML("a", "new")), r.path("a"))
	r.expect(t, "b", decryptionAbsent)
	if r.expect(t, "a", "new").Metadata.ResourceVersion != unchanged {
		t.Error("an unchanged child was written")
	}
	r.finalize(t, "p")
	r.expect(t, "a", decryptionAbsent)
}

func decryptionLimits(t *testing.T, r decryptionRig) {
	documents := make([]string, plaintext.DefaultMaxDocuments+1)
	for i := range documents {
		documents[i] = decryptionYAML(fmt.Sprintf("a%0250d", i), "1")
	}
	r.put(t, "p", decryptionSpec(r.seal(t, documents...)))
	r.await(t, "p", "LimitExceeded", "there are more than 2000 documents")

	// One fewer is allowed, and etcd stores the parent, but not with an inventory of such long names.
	r.put(t, "p", decryptionSpec(r.seal(t, documents[1:]...)))
	decryptionInventory(t, r.await(t, "p", "Unavailable", "Failed to list the children in the status: status 500 Internal Server Error: it is too large for etcd"))
	r.expect(t, fmt.Sprintf("a%0250d", 1), decryptionAbsent)
	r.finalize(t, "p")
}

// The service's only timer for these is five minutes, so each step needs the store's notice.
func decryptionConvergence(t *testing.T, r decryptionRig) {
	spec := decryptionSpec(r.seal(t, decryptionYAML("a", "1")))
	spec.Auth.PrivateKeyRef = decryptionReference("", "late", "key")
	r.put(t, "p", spec)
	r.await(t, "p", "KeyNotFound", "there is no Secret "+r.namespace+"/late with the entry key")
	right, wrong := map[string]string{"key": r.identity.String()}, map[string]string{"key": r.tenant(t).identity.String()}
	step := func(what string, change, converged func()) {
		began := time.Now()
		change()
		converged()
		t.Logf("%s: converged in %s", what, time.Since(began).Round(time.Millisecond))
	}
	applied, restored := func() { r.await(t, "p", "Applied", "") }, func() { r.eventually(t, "a", "1") }
	step("a late key", func() { r.putSecret(t, "late", right) }, applied)
	step("a deleted child", func() { r.delete(t, "secrets", "a") }, restored)
	step("an edited child", func() { r.patch(t, r.ref("secrets", "a"), `{"stringData": {"value": "edited"}}`) }, restored)
	step("a child replaced without its marks", func() { r.putSecret(t, "a", map[string]string{"value": "replaced"}) }, restored)
	step("a wrong key", func() { r.putSecret(t, "late", wrong) }, func() { r.await(t, "p", "DecryptionFailed", "not encrypted to this key") })
	r.expect(t, "a", "1")
	step("the right key again", func() { r.putSecret(t, "late", right) }, applied)
	step("a deleted key", func() { r.delete(t, "secrets", "late") }, func() { r.await(t, "p", "KeyNotFound", "") })
	r.expect(t, "a", "1")
	r.finalize(t, "p")
	r.expect(t, "a", decryptionAbsent)
}

func decryptionModes(t *testing.T, r decryptionRig) {
	documents := func(value, more string) (all []string) {
		for _, mode := range []string{"Apply", "StrategicMergePatch", "EnsureExists"} {
			all = append(all, fmt.Sprintf("---\n{apiVersion: v1, kind: Secret, stringData: {value: %q%s}, metadata: {name: %s, "+
				"finalizers: [example.test/ours], labels: {kapitan.razee.io/mode: %s}}}\n", value, more, strings.ToLower(mode), mode))
		}
		return all
	}
	r.holds(t, "p", "Applied", documents("1", ", dropped: x")...)
	want := map[string]string{
		"apply":               "2 [theirs value] [example.test/ours]",
		"strategicmergepatch": "2 [theirs value] [example.test/ours example.test/theirs]",
		"ensureexists":        "1 [dropped theirs value] [example.test/ours example.test/theirs]",
	}
	for name := range want {
		r.patch(t, r.ref("secrets", name), `{"stringData": {"theirs": "x"}, "metadata": {"finalizers": ["example.test/ours", "example.test/theirs"]}}`)
	}
	r.holds(t, "p", "Applied", documents("2", "")...)
	for name, want := range want {
		secret := r.expect(t, name, want[:1])
		if got := fmt.Sprintf("%s %v %v", want[:1], slices.Sorted(maps.Keys(secret.Data)), secret.Metadata.Finalizers); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func decryptionLabels(t *testing.T, r decryptionRig) {
	const leave, remove = `labels: {deploy.razee.io/Reconcile: "False"}`, `labels: {deploy.razee.io/Reconcile: "TRUE"}`
	r.holds(t, "p", "Applied", decryptionYAML("a", "1"), decryptionYAML("left", "1", leave), decryptionYAML("removed", "1", remove))

	r.patch(t, r.ref("secrets", "a"), `{"metadata": {"labels": {"deploy.razee.io/debug": "true"}}}`)
	r.holds(t, "p", "Paused", decryptionYAML("a", "2"), decryptionYAML("removed", "1", remove))
	r.expect(t, "a", "1")
	r.expect(t, "left", "1")
	r.patch(t, r.ref("secrets", "a"), `{"metadata": {"labels": {"deploy.razee.io/debug": null}}}`)
	r.eventually(t, "a", "2")

	// No pass need come between the label and the deletion.
	r.patch(t, r.ref(razee.Plural, "p"), `{"metadata": {"labels": {"deploy.razee.io/Reconcile": "false"}}}`)
	r.finalize(t, "p")
	r.expect(t, "a", "2")
	r.expect(t, "removed", decryptionAbsent)
}

func decryptionConfinement(t *testing.T, r decryptionRig) {
	other := r.tenant(t)
	r.holds(t, "moved", "NotAllowed", decryptionYAML("a", "1", "namespace: "+other.namespace))
	other.expect(t, "a", decryptionAbsent)

	r.put(t, "kind", decryptionSpec(r.seal(t, "{apiVersion: v1, kind: ServiceAccount, metadata: {name: a}}")))
	r.await(t, "kind", "NotAllowed", "it is neither a Secret nor a ConfigMap")

	spec := decryptionSpec(other.seal(t, decryptionYAML("a", "1")))
	spec.Auth.PrivateKeyRef = decryptionReference(other.namespace, "key", "key")
	r.put(t, "key", spec)
	r.await(t, "key", "NotAllowed", "Failed to read privateKey: it is outside the namespace "+r.namespace)

	spec = decryptionSpec(r.seal(t, decryptionYAML("a", "1")))
	spec.ClusterAuth.ImpersonateUser = "somebody"
	r.put(t, "user", spec)
	r.await(t, "user", "NotAllowed", "only a parent in one of --trusted-namespaces may impersonate")
	r.expect(t, "a", decryptionAbsent)
}

func decryptionOwnership(t *testing.T, r decryptionRig) {
	r.putSecret(t, "theirs", map[string]string{"value": "theirs"})
	r.holds(t, "first", "Applied", decryptionYAML("a", "first"))
	r.put(t, "second", decryptionSpec(r.seal(t, decryptionYAML("a", "second"), decryptionYAML("theirs", "second"))))
	decryptionInventory(t, r.await(t, "second", "NotOwned", "it belongs to another EncryptedResource"))
	r.holds(t, "ensure", "Applied", decryptionYAML("theirs", "ensure", "labels: {deploy.razee.io/mode: EnsureExists}"))
	r.finalize(t, "ensure")

	// A status that names them proves nothing, with or without their UIDs.
	status := r.ref(razee.Plural, "forged")
	status.Subresource = "status"
	r.holds(t, "forged", "InvalidManifest", "kind: Secret")
	r.patch(t, status, map[string]razee.Status{"status": {Children: map[string]razee.Entry{
		r.path("a"): {}, r.path("theirs"): {UID: string(r.expect(t, "theirs", "theirs").Metadata.UID)}, r.path("key"): {},
		"/api/v1/namespaces/" + r.namespace + "/secrets": {},
	}}})
	r.finalize(t, "forged")
	r.finalize(t, "second")
	r.expect(t, "a", "first")
	r.expect(t, "theirs", "theirs")

	r.put(t, "third", decryptionSpec(r.seal(t, decryptionYAML("theirs", "third"))))
	r.await(t, "third", "NotOwned", "annotate it with plimsoll.io/encrypted-resource="+r.namespace+"/third")
	r.MustKubectl(t, "", "annotate", "secret/theirs", "--namespace="+r.namespace, "plimsoll.io/encrypted-resource="+r.namespace+"/third")
	r.eventually(t, "theirs", "third")
}

// decryptionGrant binds rules to a user in one namespace or, without one, in all.
func decryptionGrant(t *testing.T, r decryptionRig, name, namespace, user, rules string) {
	t.Helper()
	binding := "kind: ClusterRoleBinding, metadata: {name: %[1]s}"
	if namespace != "" {
		binding = "kind: RoleBinding, metadata: {name: %[1]s, namespace: " + namespace + "}"
	}
	r.Apply(t, fmt.Sprintf("---\n{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: %[1]s}, rules: %[3]s}\n---\n"+
		"{apiVersion: rbac.authorization.k8s.io/v1, "+binding+", subjects: [{kind: User, name: %[2]q}],\n"+
		" roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: %[1]s}}", "decryption-test-"+name, user, rules))
}

func decryptionTrust(t *testing.T, r decryptionRig) {
	documents, tenants := []string{"---\n{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: decrypted, namespace: ignored}, value: 7}\n"}, []decryptionRig{}
	for range 5 {
		tenants = append(tenants, r.tenant(t))
		documents = append(documents, decryptionYAML("pull", "1", "namespace: "+tenants[len(tenants)-1].namespace))
	}
	slices.Reverse(documents)
	r.put(t, "trust", decryptionSpec(r.seal(t, documents...)))
	parent := r.await(t, "trust", "Rejected", `"PriorityClass.scheduling.k8s.io/v1 decrypted": status 403 Forbidden: RBAC does not allow it`)
	if len(parent.Status.Children) != len(tenants) {
		t.Errorf("a child that cannot be read would block the finalizer: %v", parent.Status.Children)
	}
	for _, tenant := range tenants {
		tenant.expect(t, "pull", "1")
	}
	decryptionGrant(t, r, "kinds", "", harness.ServiceUser("decryption"),
		"[{apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [get, create, patch, delete]}]")
	r.await(t, "trust", "Applied", "6 children")
	tenants[3].delete(t, "secrets", "pull")
	tenants[3].eventually(t, "pull", "1")
	r.holds(t, "trust", "UnknownKind", "{apiVersion: example.test/v1, kind: Nothing, metadata: {name: a}}")

	r.finalize(t, "trust")
	for _, tenant := range tenants {
		tenant.expect(t, "pull", decryptionAbsent)
	}
	_, err := r.Kubectl("", "get", "priorityclass/decrypted")
	harness.Check(t, admissionRefusal(err, "not found"))
}

func decryptionImpersonation(t *testing.T, r decryptionRig) {
	allowed, forbidden := r.tenant(t), r.tenant(t)
	spec := decryptionSpec(r.seal(t, decryptionYAML("a", "1", "namespace: "+allowed.namespace), decryptionYAML("a", "1", "namespace: "+forbidden.namespace)))
	spec.ClusterAuth.ImpersonateUser = "deployer"
	r.put(t, "as", spec)
	r.await(t, "as", "Rejected", "the service may not impersonate that user")
	decryptionGrant(t, r, "impersonate", "", harness.ServiceUser("decryption"), `[{apiGroups: [""], resources: [users], resourceNames: [deployer], verbs: [impersonate]}]`)
	// The service has this key in memory, from earlier parents.
	r.await(t, "as", "Rejected", "Failed to read privateKey: Secret "+r.namespace+"/key: status 403 Forbidden: RBAC does not allow it")

	decryptionGrant(t, r, "write", allowed.namespace, "deployer", `[{apiGroups: [""], resources: [secrets], verbs: [get, create, patch, delete]}]`)
	decryptionGrant(t, r, "key", r.namespace, "deployer", `[{apiGroups: [""], resources: [secrets], verbs: [get]}]`)
	parent := r.await(t, "as", "Rejected", forbidden.namespace+`/a": status 403`)
	if entry := parent.Status.Children[allowed.path("a")]; entry.User != "deployer" {
		t.Errorf("the entry is %+v", entry)
	}
	allowed.expect(t, "a", "1")
	forbidden.expect(t, "a", decryptionAbsent)
	r.finalize(t, "as")
	allowed.expect(t, "a", decryptionAbsent)
}

func decryptionLock(t *testing.T, r decryptionRig) {
	tenant := r.tenant(t)
	tenant.holds(t, "changed", "Applied", decryptionYAML("a", "1"))
	tenant.holds(t, "deleted", "Applied", decryptionYAML("b", "1"))
	r.MustKubectl(t, "", "create", "configmap", "razeedeploy-config", "--namespace="+r.namespace, "--from-literal=lock-cluster= True\n")
	tenant.delete(t, razee.Plural, "deleted")
	tenant.await(t, "deleted", "ClusterLocked", "")
	if logs := admissionJSON(t, tenant.holds(t, "changed", "ClusterLocked", decryptionYAML("a", "2")).Status.Logs["info"]); !strings.Contains(logs, `{"cluster-locked":true}`) {
		t.Errorf("razee-logs.info is %s", logs)
	}
	tenant.expect(t, "a", "1")
	tenant.expect(t, "b", "1")

	r.patch(t, r.ref("configmaps", "razeedeploy-config"), `{"data": {"lock-cluster": "false"}}`)
	tenant.eventually(t, "a", "2")
	tenant.eventually(t, "b", decryptionAbsent)
}
