package lookup

import (
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"
	"testing/synctest"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func binding(namespace, name, roleKind, role, subjects string) *storev1.Object {
	return stored(namespace, name, fmt.Sprintf(`{"metadata":{"namespace":%q,"name":%q},"roleRef":{"kind":%q,"name":%q},"subjects":[%s]}`,
		namespace, name, roleKind, role, subjects))
}

func (r *rig) rolesOf(user string, groups ...string) string {
	r.t.Helper()
	bound, err := r.Env().Roles.RolesOf(r.t.Context(), policy.User{Username: user, Groups: groups})
	if err != nil {
		r.t.Fatal(err)
	}
	return fmt.Sprint(bound.Roles, bound.ClusterRoles, bound.ByNamespace)
}

func TestRolesAreTheSameFromEverySource(t *testing.T) {
	bindings := map[string][]*storev1.Object{
		"rolebindings": {
			binding("shop", "a", "Role", "deploy", `{"kind":"User","name":"ann"},{"kind":"Group","name":"dev"},{"kind":"ServiceAccount","name":"ci"}`),
			binding("shop", "b", "ClusterRole", "edit", `{"kind":"ServiceAccount","name":"ci","namespace":"tools"}`),
			binding("bank", "c", "Role", "audit", `{"kind":"User","name":"ann"}`),
			binding("bank", "d", "Role", "nobody", ``),
		},
		"clusterrolebindings": {binding("", "e", "ClusterRole", "view", `{"kind":"Group","name":"dev"}`)},
	}
	for name, test := range map[string]struct {
		mode       mode
		subscribed bool
	}{"cached": {withCluster, true}, "live": {withCluster, false}, "folder": {withFolder, false}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(t, test.mode)
				r.fake.objects = bindings
				r.api.handle = func(w http.ResponseWriter, request *http.Request) {
					var items []string
					for _, object := range bindings[path.Base(request.URL.Path)] {
						items = append(items, string(object.GetJson()))
					}
					fmt.Fprintf(w, `{"items":[%s]}`, strings.Join(items, ","))
				}
				r.want(&policy.Info{UsesRoles: test.subscribed})

				expect(t, "a user in a group", r.rolesOf("ann", "dev"), "[bank:audit shop:deploy] [view] map[]")
				expect(t, "a user named like a group", r.rolesOf("dev", "ann"), "[] [] map[]")
				expect(t, "a ServiceAccount of the binding's namespace", r.rolesOf("system:serviceaccount:shop:ci"), "[shop:deploy] [] map[]")
				expect(t, "one of another", r.rolesOf("system:serviceaccount:tools:ci"), "[] [] map[shop:[edit]]")
				expect(t, "the API server was asked", len(r.api.sent()) > 0, name == "live")
			})
		})
	}
}

func TestRolesFollowChangesAndAreNotGuessed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, withCluster)
		r.fake.hold("rolebindings", binding("shop", "a", "Role", "deploy", `{"kind":"User","name":"ann"}`))
		r.want(&policy.Info{UsesRoles: true})
		expect(t, "before", r.rolesOf("ann"), "[shop:deploy] [] map[]")
		r.fake.push("rolebindings", &storev1.SubscribeResponse{Deleted: []*storev1.Key{{Namespace: "shop", Name: "a"}}})
		expect(t, "after", r.rolesOf("ann"), "[] [] map[]")

		r.fake.push("rolebindings", &storev1.SubscribeResponse{Status: &storev1.Status{State: storev1.State_STATE_UNAVAILABLE}})
		_, err := r.Env().Roles.RolesOf(t.Context(), policy.User{Username: "ann"})
		expectError(t, err, "reading rolebindings.rbac.authorization.k8s.io")
	})
}

func BenchmarkRolesAmong5000Bindings(b *testing.B) {
	var objects []*storev1.Object
	for i := range 5000 {
		subject := fmt.Sprintf(`{"kind":"User","name":"user-%d@example.com"}`, i)
		objects = append(objects, binding(fmt.Sprint("team-", i%1000), fmt.Sprint("binding-", i), "Role", "developer", subject))
	}
	benchmarkHeld(b, &policy.Info{UsesRoles: true}, "rolebindings", objects, func(r *rig) { r.rolesOf("user-7@example.com", "dev") })
}
