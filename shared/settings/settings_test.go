package settings

import (
	"context"
	"errors"
	"slices"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/policy"
)

func parse(t *testing.T, data map[string]string) *Settings {
	t.Helper()
	s := Parse(data)
	if len(s.Problems) > 0 {
		t.Fatal(s.Problems)
	}
	return s
}

func TestResourceFilters(t *testing.T) {
	pod := policy.Request{Kind: schema.GroupVersionKind{Version: "v1", Kind: "Pod"}, Resource: schema.GroupVersionResource{Version: "v1", Resource: "pods"}, Namespace: "shop", Name: "web"}
	exec := pod
	exec.Kind.Kind, exec.ParentKind, exec.Subresource = "PodExecOptions", "Pod", "exec"
	namespace := policy.Request{Kind: schema.GroupVersionKind{Version: "v1", Kind: "Namespace"}, Resource: schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}, Namespace: "shop", Name: "shop"}

	for filters, want := range map[string][3]bool{
		"[Pod,*,*]":                          {true, false, false},
		"[Pod/*,*,*]":                        {true, true, false},
		"[Pod/?*,*,*]":                       {false, true, false},
		"[Pod.exec,*,*]":                     {false, true, false},
		"[*/exec,*,*]":                       {false, true, false},
		"[v1/Pod,sh*,w?b]":                   {true, false, false},
		"[*/Pod,*,*]":                        {true, false, false},
		"[v1/Pod/exec,*,*]":                  {false, true, false},
		"[*/v1/Pod/exec,*,*]":                {false, true, false},
		"[apps/*/*,*,*]":                     {false, false, false},
		"[*/*/*,*,*]":                        {true, false, true},
		"[*,shop,*]":                         {true, false, true},
		"[*/*,shop,*]":                       {true, true, true},
		"[*/*,other,*]":                      {false, false, false},
		"[Namespace,,shop]":                  {false, false, true},
		"[Pod]":                              {false, false, false},
		"[Event,*,*]\r\n [Pod, shop, web]\n": {true, false, false},
	} {
		s := parse(t, map[string]string{"resourceFilters": filters})
		if got := [3]bool{s.Ignores(t.Context(), &pod, nil), s.Ignores(t.Context(), &exec, nil), s.Ignores(t.Context(), &namespace, nil)}; got != want {
			t.Errorf("%q ignores a Pod, an exec and a Namespace: %v, want %v", filters, got, want)
		}
	}

	s := parse(t, map[string]string{"resourceFilters": "[*/*,a,*][*/*,b*,*][Pod,c,*][*/*,d,x]"})
	if got := s.IgnoredNamespaces(); !slices.Equal(got, []string{"a"}) {
		t.Errorf("wholly ignored namespaces: %v, want [a]", got)
	}
}

type bindings struct{ err error }

func (b bindings) RolesOf(context.Context, policy.User) (policy.BoundRoles, error) {
	return policy.BoundRoles{
		Roles: []string{"shop:editor", "bank:teller"}, ClusterRoles: []string{"view"},
		ByNamespace: map[string][]string{"shop": {"admin"}, "bank": {"edit"}},
	}, b.err
}

func TestExcludedUsers(t *testing.T) {
	request := &policy.Request{Namespace: "bank", User: policy.User{Username: "https://id.example/ann", Groups: []string{"dev", "ops"}}}
	for _, test := range []struct {
		data map[string]string
		err  error
		want bool
	}{
		{data: nil},
		{data: map[string]string{"excludeGroups": "qa, ops"}, want: true},
		{data: map[string]string{"excludeUsernames": "https://*"}, want: true},
		{data: map[string]string{"excludeUsernames": "*,!*/ann"}},
		{data: map[string]string{"excludeUsernames": "*", "excludeGroups": "!dev"}},
		{data: map[string]string{"excludeRoles": "shop:*"}, want: true},
		{data: map[string]string{"excludeClusterRoles": "view"}, want: true},
		{data: map[string]string{"excludeClusterRoles": "admin"}},
		{data: map[string]string{"excludeClusterRoles": "edit"}, want: true},
		{data: map[string]string{"excludeRoles": "*:editor"}},
		{data: map[string]string{"excludeRoles": "*:teller"}, want: true},
		{data: map[string]string{"excludeGroups": "dev", "excludeClusterRoles": "!admin"}},
		{data: map[string]string{"excludeGroups": "dev", "excludeClusterRoles": "!view"}},
		{data: map[string]string{"excludeClusterRoles": "view"}, err: errors.New("down")},
	} {
		if got := parse(t, test.data).Ignores(t.Context(), request, bindings{test.err}); got != test.want {
			t.Errorf("%v with error %v: ignored is %v", test.data, test.err, got)
		}
	}
}

func TestBadValues(t *testing.T) {
	for _, test := range [][3]string{
		{"resourceFilters", "[Pod,*,*] Node,*,*]", `expected [kind,namespace,name] at "Node,*,*]"`},
		{"resourceFilters", "[a/b/c/d/e,*,*]", `expected [[group/]version/]Kind[/subresource], got "a/b/c/d/e"`},
		{"webhooks", `{"namespaceSelecter":{}}`, `json: unknown field "namespaceSelecter"`},
		{"webhooks", `[{},{}]`, "expected one object with namespaceSelector and objectSelector"},
		{"webhooks", `{"objectSelector":{"matchExpressions":[{"key":"a","operator":"Is"}]}}`, `objectSelector.matchExpressions[0].operator: Invalid value: "Is": not a valid selector operator`},
		{"webhookLabels", `{"a":"b"} x`, "invalid character 'x' after top-level value"},
		{"matchConditions", `[{"name":"a"}]`, "condition 0 needs a name and an expression"},
		{"defaultRegistry", "https://quay.io", `"https://quay.io" is not a registry's host name`},
		{"generateSuccessEvents", "yes", `"yes" is neither true nor false`},
		{"excludeGroup", "dev", "there is no such setting"},
		{"maxContextSize", "4Mi", "it has no effect in Plimsoll"},
	} {
		problems := Parse(map[string]string{test[0]: test[1]}).Problems
		if len(problems) != 1 || problems[0].Key != test[0] || problems[0].Err.Error() != test[2] {
			t.Errorf("%s: %s gave %v, want %s", test[0], test[1], problems, test[2])
		}
	}
}

func TestABadValueCostsOnlyItself(t *testing.T) {
	s := Parse(map[string]string{
		"resourceFilters": "[*/*,a,*][Pod,x[*/*,b,*] Node] [a/b/c/d/e,*,*][*/*,c,*][",
		"defaultRegistry": "a b", "webhookLabels": `{"c":"not valid"}`, "enableDefaultRegistryMutation": "false", "newKey": "1",
	})
	if got := s.IgnoredNamespaces(); !slices.Equal(got, []string{"a", "b", "c"}) {
		t.Errorf("the filters that can be read cover %v", got)
	}
	if s.DefaultRegistry != "" || s.Labels != nil || !s.KeepImageNames || len(s.Invalid()) != 3 {
		t.Errorf("got %+v", s)
	}
	for key, pauses := range map[string]bool{"resourceFilters": true, "webhooks": true, "defaultRegistry": true, "webhookLabels": false, "newKey": false} {
		if err := Parse(map[string]string{key: "not valid"}).CheckScope(); (err != nil) != pauses {
			t.Errorf("a bad %s gives %v", key, err)
		}
	}
}
