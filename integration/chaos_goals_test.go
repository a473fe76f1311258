package integration

import (
	"encoding/json"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
)

func (s *state) edit(name string, change func(*storedObject)) {
	object := s.objects[name]
	change(&object)
	s.objects[name] = object
}

// put adds an object, or sets the given fields of it.
func (s *state) put(name, fields string) {
	s.edit(name, func(o *storedObject) {
		_, key, _ := strings.Cut(name, " ")
		o.Metadata.Name, o.Metadata.UID = path.Base(key), types.UID(name)
		if err := json.Unmarshal([]byte("{"+fields+"}"), o); err != nil {
			panic(err)
		}
	})
}

func passesOf(policies ...string) string {
	var results []string
	for _, name := range policies {
		results = append(results, `{"policy": "`+name+`", "result": "pass"}`)
	}
	return `"results": [` + strings.Join(results, ", ") + "]"
}

func convergedState() *state {
	s := &state{objects: map[string]storedObject{}, deafStores: replicaCount, probe: "probe-2-", ca: []byte("new"), replacedCA: []byte("old")}
	for name, fields := range map[string]string{
		"ConfigMap shop/kept":           ``,
		"ConfigMap shop/spared":         ``,
		"ConfigMap shop/settings":       `"data": {"serial": "2"}`,
		"Namespace lasting":             `"metadata": {"labels": {"tier": "strict"}}`,
		"ConfigMap lasting/copy":        `"data": {"serial": "2"}`,
		"ConfigMap lasting/probe-1-a":   `"data": {"by": "admin"}`,
		"ConfigMap lasting/probe-2-a":   `"data": {"by": "admin"}`,
		"ServiceAccount lasting/user-1": ``,
		"ConfigMap lasting/user-1":      ``,
		chaosTally:                      `"data": {"marks": "- user-1 user-2"}`,
		"Pod shop/lasting":              ``,
		"PolicyReport shop/lasting":     `"scope": {"name": "lasting"}, ` + passesOf("by-lookup", "edited", "no-host-ipc"),
		"PolicyReport shop/settings":    `"scope": {"name": "settings"}, ` + passesOf("mutates"),
		"Parent shop/parent":            `"metadata": {"annotations": {"value": "2"}}`,
		"Secret shop/child":             `"data": {"value": "Mg=="}`,
		"Secret shop/vandalized":        `"data": {"value": "aW50YWN0"}`,
		"Secret source":                 `"data": {"ca.crt": "Mg=="}`,
		"Webhooks target":               `"webhooks": [{"clientConfig": {"caBundle": "MTI="}}]`,
	} {
		s.put(name, fields)
	}
	for range herdSize {
		s.herd = append(s.herd, map[string]string{"kept": "", "spared": "", "settings": ""})
	}
	return s
}

func TestADoctoredStateHasNotConverged(t *testing.T) {
	with := func(name, fields string) func(*state) { return func(s *state) { s.put(name, fields) } }
	without := func(name string) func(*state) { return func(s *state) { delete(s.objects, name) } }
	for i, test := range []struct {
		unmet  string
		doctor func(*state)
	}{
		{"", func(*state) {}},
		{"admission", with("Pod brief-1/bad-1", "")},
		{"admission", func(s *state) { s.admission = errors.New("locked out") }},
		{"copies", without("ConfigMap lasting/copy")},
		{"copies", with("ConfigMap lasting/copy", `"data": {"serial": "1"}`)},
		{"requests", without("ConfigMap lasting/probe-2-a")},
		{"orphans", without("ServiceAccount lasting/user-1")},
		{"reports", without("PolicyReport shop/lasting")},
		{"reports", without("Pod shop/lasting")},
		{"reports", with("PolicyReport shop/lasting", passesOf("by-lookup", "edited"))},
		{"reports", with("PolicyReport shop/lasting", `"results": [{"policy": "edited", "result": "error"}, {"policy": "no-host-ipc", "result": "pass"}]`)},
		{"children", with("Secret shop/child", `"data": {"value": "MQ=="}`)},
		{"children", without("Secret shop/vandalized")},
		{"bundle", with("Secret source", `"data": {"ca.crt": "Mw=="}`)},
		{"bundle", without("Secret source")},
		{"litter subscribers", with("ConfigMap shop/litter-1", "")},
		{"subscribers", func(s *state) { s.herd[7]["settings"] = "1" }},
		{"subscribers", func(s *state) { s.herd = s.herd[1:] }},
		{"subscribers", func(s *state) { s.deafStores-- }},
		{"certificates", func(s *state) { s.ca = s.replacedCA }},
		{"certificates", func(s *state) { s.certificates = errors.New("two CAs") }},
	} {
		s := convergedState()
		test.doctor(s)
		if got := s.unmet(); strings.Join(slices.Sorted(maps.Keys(got)), " ") != test.unmet {
			t.Errorf("case %d: got %v, want %q", i, got, test.unmet)
		}
	}
}
