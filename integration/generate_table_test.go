package integration

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

// cell is one way of generating and one event, in a namespace of its own. The trigger is the ServiceAccount app, and
// the generated object is the ConfigMap out. A clone's source has that name too, in a second namespace.
type cell struct {
	mode, event string
	synchronize bool
	// want is the generated object's data after the event.
	want string
	name string
}

func (c cell) isCEL() bool { return strings.HasPrefix(c.mode, "cel") }

func (c cell) policy() string {
	if c.isCEL() {
		return "GeneratingPolicy " + c.name
	}
	return "ClusterPolicy " + c.name
}

func (c cell) out() string     { return "ConfigMap " + c.name + "/out" }
func (c cell) source() string  { return "ConfigMap " + c.name + "-1/out" }
func (c cell) trigger() string { return "ServiceAccount " + c.name + "/app" }

// spec is the policy in its first or second version, which has other data or another source.
func (c cell) spec(version int) string {
	orphan, from := c.event == "orphaned", fmt.Sprint(c.name, "-", version)
	if c.isCEL() {
		object := fmt.Sprintf(`{'apiVersion': dyn('v1'), 'kind': dyn('ConfigMap'), 'metadata': dyn({'name': 'out'}), 'data': dyn({'v': '%d'})}`, version)
		if c.mode == "celclone" {
			object = fmt.Sprintf(`resource.Get('v1', 'configmaps', '%s', 'out')`, from)
		}
		return fmt.Sprintf(`spec:
  evaluation: {synchronize: {enabled: %t}, orphanDownstreamOnPolicyDelete: {enabled: %t}}
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [serviceaccounts], operations: [CREATE]}]
    objectSelector: {matchLabels: {cell: %s}}
  matchConditions: [{name: wanted, expression: "!('off' in object.metadata.labels)"}]
  generate: [{expression: "generator.Apply(object.metadata.namespace, [%s])"}]`, c.synchronize, orphan, c.name, object)
	}
	body := map[string]string{
		"data":      fmt.Sprintf(`apiVersion: v1, kind: ConfigMap, name: out, data: {data: {v: "{{ to_number('%d') }}"}}`, version),
		"clone":     fmt.Sprintf(`apiVersion: v1, kind: ConfigMap, name: out, clone: {namespace: %s, name: out}`, from),
		"clonelist": fmt.Sprintf(`cloneList: {namespace: %s, kinds: [v1/ConfigMap], selector: {matchLabels: {copy: "yes"}}}`, from),
	}[c.mode]
	return fmt.Sprintf(`spec:
  rules:
    - name: make
      match: {resources: {kinds: [ServiceAccount], namespaces: [%s]}}
      exclude: {resources: {selector: {matchLabels: {"off": "yes"}}}}
      preconditions: [{key: "{{request.object.metadata.labels.off || 'no'}}", operator: NotEquals, value: for-now}]
      generate: {synchronize: %t, orphanDownstreamOnPolicyDelete: %t, namespace: "{{request.namespace}}", %s}`, c.name, c.synchronize, orphan, body)
}

func (c cell) prepare(t *testing.T, r *generateRig) {
	t.Helper()
	r.make(t, "Namespace "+c.name, "{}")
	for version := 1; version <= 2 && strings.Contains(c.mode, "clone"); version++ {
		r.make(t, fmt.Sprint("Namespace ", c.name, "-", version), "{}")
		r.make(t, fmt.Sprint("ConfigMap ", c.name, "-", version, "/out"), `{metadata: {labels: {copy: "yes"}}, data: {v: "%d"}}`, version)
	}
	r.make(t, c.policy(), "%s", c.spec(1))
}

func (c cell) makeTrigger(t *testing.T, r *generateRig) {
	t.Helper()
	r.make(t, c.trigger(), "metadata: {labels: {cell: %s}}", c.name)
}

func (c cell) happen(t *testing.T, r *generateRig) {
	t.Helper()
	switch c.event {
	case "born":
		c.makeTrigger(t, r)
	case "edited":
		r.patch(t, c.out(), "data: {v: edited}")
	case "extended":
		r.patch(t, c.out(), "data: {w: more}")
	case "deleted":
		r.remove(t, c.out())
	case "untriggered":
		r.remove(t, c.trigger())
	case "unmatched":
		r.patch(t, c.trigger(), `metadata: {labels: {"off": "yes"}}`)
	case "lapsed":
		r.patch(t, c.trigger(), `metadata: {labels: {"off": "for-now"}}`)
	case "revised":
		r.patch(t, c.policy(), "%s", c.spec(2))
	case "ruleless":
		r.patch(t, c.policy(), "spec: {rules: []}")
	case "withdrawn", "orphaned":
		r.remove(t, c.policy())
	case "resourced":
		r.patch(t, c.source(), "data: {v: new}")
	case "unsourced":
		r.remove(t, c.source())
	}
}

func tableCells(prefix string) (cells []cell) {
	// An empty expectation does not apply.
	table := []struct{ event, data, clone, once string }{
		{"born", "v:1", "v:1", "v:1"},
		{"edited", "v:1", "v:1", "v:edited"},
		{"extended", "v:1", "v:1", ""},
		{"deleted", "v:1", "v:1", absent},
		{"untriggered", absent, absent, "v:1"},
		{"unmatched", absent, absent, "v:1"},
		{"lapsed", absent, absent, ""},
		{"revised", "v:2", "v:1", "v:1"},
		{"ruleless", absent, "v:1", ""},
		{"withdrawn", absent, "v:1", "v:1"},
		{"orphaned", "v:1", "", ""},
		{"resourced", "", "v:new", "v:1"},
		{"unsourced", "", absent, "v:1"},
	}
	for _, row := range table {
		for _, mode := range []string{"data", "clone", "clonelist", "celdata", "celclone"} {
			c := cell{mode: mode, event: row.event, synchronize: true, want: row.data, name: prefix + "-" + mode + "-" + row.event}
			if strings.Contains(mode, "clone") {
				c.want = row.clone
			}
			// The copies of a cloneList go with their rule, and those of a GeneratingPolicy follow its edits.
			if mode == "clonelist" && slices.Contains([]string{"ruleless", "withdrawn", "orphaned"}, c.event) || mode == "celclone" && c.event == "revised" {
				c.want = row.data
			}
			if c.want != "" && (c.event != "ruleless" || !c.isCEL()) {
				cells = append(cells, c)
			}
			c.synchronize, c.want, c.name = false, row.once, c.name+"-once"
			if mode == "clone" && c.want != "" {
				cells = append(cells, c)
			}
		}
	}
	return cells
}

func testSynchronizeTable(t *testing.T, r *generateRig) {
	up, down := tableCells("up"), tableCells("down")
	check := func(cells []cell) (failure error) {
		for _, c := range cells {
			failure = errors.Join(failure, r.holds(t, c.out(), c.want))
		}
		return failure
	}
	expect := func(cells []cell) {
		t.Helper()
		r.background.Await(t, "every cell", func() error { return check(cells) })
		// What is to be kept proves nothing until the service has looked at it.
		r.settle(t)
		r.settle(t)
		harness.Check(t, check(cells))
	}
	run := func(cells []cell, around func(events func())) {
		var before []cell
		for _, c := range cells {
			c.prepare(t, r)
		}
		for _, c := range cells {
			c.want = "v:1"
			if c.event != "born" {
				c.makeTrigger(t, r)
				before = append(before, c)
			}
		}
		expect(before)
		around(func() {
			for _, c := range cells {
				c.happen(t, r)
			}
		})
		expect(cells)
	}
	run(up, func(events func()) { events() })
	run(down, func(events func()) { r.whileDown(t, events) })

	since := time.Now()
	r.whileDown(t, func() {})
	expect(append(up, down...))
	if writes := r.writes(t, since, "configmaps"); len(writes) > 0 {
		t.Errorf("a restart with nothing to do wrote %+v", writes)
	}
	for _, c := range append(up, down...) {
		if c.event != "withdrawn" && c.event != "orphaned" {
			r.remove(t, c.policy())
		}
	}
	r.idle(t)
}
