package builtin

import "testing"

func TestPlural(t *testing.T) {
	for kind, want := range map[string]string{
		"Pod": "pods", "ClusterPolicy": "clusterpolicies", "GlobalContextEntry": "globalcontextentries", "Gateway": "gateways",
		"Ingress": "ingresses", "Endpoints": "endpoints", "Prometheus": "prometheuses", "Sandbox": "sandboxes",
	} {
		if got := Plural(kind); got != want {
			t.Errorf("Plural(%s) = %s, want %s", kind, got, want)
		}
	}
}
