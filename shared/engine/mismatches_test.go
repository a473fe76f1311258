package engine_test

import (
	"context"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/mismatch"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/proptest"
)

const offendingTemplate = `metadata: {name: web, namespace: shop, labels: {app.io/tier: web}}, spec: {hostPID: true,
	volumes: [{name: v, emptyDir: {}}, {name: h, hostPath: {path: /}}],
	initContainers: [{name: init, image: "b:latest", securityContext: {privileged: true}}],
	containers: [
		{name: good, image: "reg/a:1", securityContext: {privileged: false, capabilities: {drop: [ALL]}}},
		{name: app, image: "a:latest", securityContext: {privileged: true, capabilities: {add: [CHOWN, SYS_ADMIN]}}, resources: {limits: {memory: 2Gi}}}]}`

// offenders are by the path of their template.
func offenders() map[string]string {
	const metadata = "metadata: {name: web, namespace: shop}"
	return map[string]string{
		"":                                `{apiVersion: v1, kind: Pod, ` + offendingTemplate + `}`,
		"spec.template.":                  `{apiVersion: apps/v1, kind: Deployment, ` + metadata + `, spec: {template: {` + offendingTemplate + `}}}`,
		"spec.jobTemplate.spec.template.": `{apiVersion: batch/v1, kind: CronJob, ` + metadata + `, spec: {jobTemplate: {spec: {template: {` + offendingTemplate + `}}}}}`,
	}
}

func mismatchesOf(results []policy.Result) string {
	var lines []string
	for _, result := range results {
		if result.Detail == nil {
			continue
		}
		for _, m := range result.Detail.Mismatches {
			lines = append(lines, strings.TrimPrefix(fmt.Sprintf("%s: %s: %s; found %s", m.Container, m.Field, m.Wanted, m.Found), ": "))
		}
	}
	return strings.Join(lines, "\n")
}

// expectMismatches tries a Pod and its controllers. In want, ~ stands for the path of the template.
func expectMismatches(t *testing.T, document string, want ...string) {
	t.Helper()
	set := enginetest.Set(t, document)
	for template, object := range offenders() {
		request := enginetest.Create(t, object)
		results := set.Validate(t.Context(), request, &policy.Env{Explain: true})
		if got, want := mismatchesOf(results), strings.ReplaceAll(strings.Join(want, "\n"), "~", template); got != want {
			t.Errorf("%s\non a %s gave\n%s\nwant\n%s", document, request.Kind.Kind, got, want)
			return
		}
		if got := mismatchesOf(set.Validate(t.Context(), request, &policy.Env{})); got != "" {
			t.Errorf("without an explanation: %s", got)
		}
	}
}

func TestMismatchesOfPatterns(t *testing.T) {
	for validate, want := range map[string][]string{
		`pattern: {spec: {containers: [{=(securityContext): {=(privileged): "false"}}], =(initContainers): [{image: "!*:latest"}]}}`: {
			`init: image: text not like "*:latest"; found "b:latest"`, `app: securityContext.privileged: false or unset; found true`},
		`pattern: {spec: {containers: [{resources: {limits: {memory: "<=1Gi"}}}]}}`: {
			`good: resources.limits.memory: at most 1Gi; found nothing`, `app: resources.limits.memory: at most 1Gi; found "2Gi"`},
		`pattern: {spec: {containers: [{(image): "reg/*", name: "x-* | y-*"}]}}`: {`good: name: text like "x-*" or "y-*"; found "good"`},
		`pattern: {spec: {volumes: [{X(hostPath): "null"}]}}`:                    {`~spec.volumes[1].hostPath: unset; found {path: "/"}`},
		`pattern: {spec: {^(volumes): [{name: tmp}]}}`: {
			`~spec.volumes: an entry whose name is "tmp"; found [{emptyDir: {}, name: "v"}, {hostPath: {path: "/"}, name: "h"}]`},
		`pattern: {metadata: {namespace: prod, labels: {"app.io/*": db}}}`: {
			`~metadata.labels["app.io/tier"]: "db"; found "web"`, `metadata.namespace: "prod"; found "shop"`},
		`anyPattern: [{spec: {hostPID: false}}, {spec: {initContainers: [{image: "?*@*"}]}}]`: {
			`~spec.hostPID: false (alternative 1); found true`, `init: image: text like "?*@*" (alternative 2); found "b:latest"`},
		`foreach: [{list: "request.object.spec.[containers, initContainers][]", pattern: {image: "reg/*"}}]`: {
			`app: image: text like "reg/*"; found "a:latest"`, `init: image: text like "reg/*"; found "b:latest"`},
		`podSecurity: {level: baseline}`: {
			`app: securityContext.capabilities.add: no entry "SYS_ADMIN"; found ["CHOWN", "SYS_ADMIN"]`, `~spec.hostPID: false or unset; found true`,
			`~spec.volumes[1].hostPath: unset; found {path: "/"}`,
			`init: securityContext.privileged: false or unset; found true`, `app: securityContext.privileged: false or unset; found true`},
	} {
		expectMismatches(t, enginetest.PodRule(`validate: {`+validate+`}`), want...)
	}
}

func TestMismatchesOfConditions(t *testing.T) {
	condition := func(key, operator, value string) string {
		return fmt.Sprintf(`{key: %q, operator: %s, value: %s}`, key, operator, value)
	}
	deny := func(block string, conditions ...string) string {
		return `deny: {conditions: {` + block + `: [` + strings.Join(conditions, ", ") + `]}}`
	}
	each := func(list, body string) string { return `foreach: [{list: "` + list + `", ` + body + `}]` }
	hostPID, named := condition("{{ request.object.spec.hostPID }}", "Equals", "true"), condition("{{ request.object.metadata.name }}", "NotEquals", "db")
	for validate, want := range map[string][]string{
		deny("any", hostPID, condition("{{ request.operation }}", "Equals", "DELETE"), named): {
			`~spec.hostPID: false; found true`, `metadata.name: "db"; found "web"`},
		deny("all", hostPID, named): {`~spec.hostPID: false (alternative 1); found true`, `metadata.name: "db" (alternative 2); found "web"`},
		deny("all", condition("{{ request.object.spec.containers[].securityContext.capabilities.add[] }}", "AnyNotIn", "[CHOWN, KILL]")): {
			`app: securityContext.capabilities.add[1]: one of ["CHOWN", "KILL"]; found "SYS_ADMIN"`},
		deny("all", condition("{{ request.object.spec.volumes[].hostPath | length(@) }}", "GreaterThan", "0")): {
			`~spec.volumes[1].hostPath: unset; found {path: "/"}`},
		deny("all", condition("hostname", "AnyNotIn", `"{{ keys(request.object.spec) }}"`)): {`~spec.hostname: a value; found nothing`},
		each("request.object.spec.containers", deny("all", condition("ALL", "AnyNotIn", "\"{{ element.securityContext.capabilities.drop[] || `[]` }}\""))): {
			`app: securityContext.capabilities.drop: an entry "ALL"; found nothing`},
		each("request.object.spec.containers", each("element.securityContext.capabilities.add", deny("all", condition("{{ element }}", "Equals", `"SYS_*"`)))): {
			`app: securityContext.capabilities.add[1]: text not like "SYS_*"; found "SYS_ADMIN"`},
		each("request.object.spec.containers", deny("all", condition("{{ length(element.image) }}", "GreaterThan", "7"))): {
			`app: length(element.image): at most 7; found 8`},
		// The order of a list that a function has made is not that of the object.
		each("reverse(request.object.spec.containers)", deny("all", condition("{{ element.name }}", "Equals", "app"))): {
			`element.name: a value other than "app"; found "app"`},
	} {
		expectMismatches(t, enginetest.PodRule(`validate: {`+validate+`}`), want...)
	}
}

func TestMismatchesOfCEL(t *testing.T) {
	privileged := []string{`app: securityContext.privileged: false or unset; found true`, `init: securityContext.privileged: false or unset; found true`}
	for expression, want := range map[string][]string{
		`variables.all.all(c, c.?securityContext.?privileged.orValue(false) == false)`:                                         privileged,
		`variables.all.all(c, !has(c.securityContext) || !has(c.securityContext.privileged) || !c.securityContext.privileged)`: privileged,
		`!variables.all.exists(c, c.?securityContext.?privileged.orValue(false))`:                                              privileged,
		`size(variables.all.filter(c, c.?securityContext.?privileged.orValue(false))) == 0`:                                    privileged,
		`variables.all.map(c, c.?securityContext.?privileged.orValue(false) != true).all(ok, ok)`:                              privileged,
		`cel.bind(cs, variables.all, cs.all(i, c, !c.?securityContext.?privileged.orValue(false)))`:                            privileged,
		`variables.all.filter(c, c.name != 'app').map(c, c.image).all(i, ['reg/', 'x/'].exists(r, i.startsWith(r)))`: {
			`init: image: text that starts with "reg/" or "x/"; found "b:latest"`},
		`object.spec.containers.all(c, has(c.resources) && has(c.resources.limits) && quantity(c.resources.limits.memory).isLessThan(quantity('1Gi')))`: {
			`good: resources.limits.memory: less than "1Gi"; found nothing`, `app: resources.limits.memory: less than "1Gi"; found "2Gi"`},
		`object.spec.containers.all(c, c.securityContext.capabilities.?drop.orValue([]).exists(d, d == 'ALL'))`: {
			`app: securityContext.capabilities.drop: an entry "ALL"; found nothing`},
		`object.spec.containers.map(c, c.securityContext.capabilities.?add.orValue([])).flatten().all(a, a in ['CHOWN', 'KILL'])`: {
			`app: securityContext.capabilities.add[1]: one of ["CHOWN", "KILL"]; found "SYS_ADMIN"`},
		`['app.io/tier', 'team'].all(l, l in object.metadata.labels)`: {`~metadata.labels.team: a value; found nothing`},
		`object.metadata.labels.all(k, !k.contains('/'))`:             {`a key of ~metadata.labels: text that does not contain "/"; found "app.io/tier"`},
		`object.spec.volumes.all(v, has(v.emptyDir) || has(v.csi))`: {
			`~spec.volumes[1]: one of the fields emptyDir or csi; found {hostPath: {path: "/"}, name: "h"}`},
		`!object.spec.hostPID || request.namespace == 'ops'`: {
			`~spec.hostPID: false (alternative 1); found true`, `request.namespace: "ops" (alternative 2); found "shop"`},
		`object.spec.hostPID ? 1 >= size(object.spec.containers) : true`:            {`~spec.containers: a size of at most 1; found a size of 2`},
		`object.spec.initContainers.all(c, c.image.split(':')[1] != 'latest')`:      {`init: c.image.split(":")[1]: a value other than "latest"; found "latest"`},
		`true && object.spec.initContainers.all(c, sets.contains(['x'], [c.name]))`: {`init: sets.contains(["x"], [c.name]): true; found false, as c.name is "init"`},
	} {
		variables := fmt.Sprintf(`variables: [{name: all, expression: %q}], `, allContainers)
		expectMismatches(t, validatingPolicy(fmt.Sprintf(`%s validations: [{expression: "true"}, {expression: %q}]`, variables, expression)), want...)
		expectMismatches(t, enginetest.PodRule(fmt.Sprintf(`validate: {cel: {%s expressions: [{expression: %q}]}}`, variables, expression)), want...)
	}
	// Here an error counts as a failure.
	expectMismatches(t, enginetest.PodRule(`validate: {cel: {expressions: [{expression: "object.spec.os.name == 'linux'"}]}}`), `~spec.os.name: "linux"; found nothing`)

	native := strings.NewReplacer("policies.kyverno.io", "admissionregistration.k8s.io", "ValidatingPolicy", "ValidatingAdmissionPolicy").
		Replace(validatingPolicy(`validations: [{expression: "!object.spec.hostPID"}]`))
	results := enginetest.Set(t, native).Validate(t.Context(), enginetest.Create(t, offenders()[""]), &policy.Env{Explain: true})
	if got := mismatchesOf(results); got != "spec.hostPID: false; found true" {
		t.Errorf("a ValidatingAdmissionPolicy gave %q", got)
	}
}

func TestMismatchesOfImages(t *testing.T) {
	inBothKinds(t, "reg.example/*", func(t *testing.T, document string) {
		object := workloadOf("apps/v1", "Deployment", "", "reg.example/a:alice@(alice)", "reg.example/b:bob@(bob)", "reg.example/c:bob@(bob)")
		plain, explained := &enginetest.Registry{}, &enginetest.Registry{}
		plain.Admit(t, enginetest.Create(t, object), nil, document)
		v := explained.Admit(t, enginetest.Create(t, object), &policy.Env{Explain: true}, document)
		got := mismatchesOf(append(v.Mutations, v.Validations...))
		if !regexp.MustCompile(`^c1: image: .*verif.*found "reg.example/b:bob@.*\nc2: image: .*found "reg.example/c:bob@.*$`).MatchString(got) {
			t.Errorf("got\n%s", got)
		}
		if len(explained.Queries) != len(plain.Queries) {
			t.Errorf("the registry was asked %d times, and %d without an explanation", len(explained.Queries), len(plain.Queries))
		}
	})
}

// sameConfigMap answers every read with one ConfigMap, and counts them.
type sameConfigMap struct{ reads int }

func (c *sameConfigMap) Read(context.Context, policy.Query) (map[string]any, error) {
	c.reads++
	return map[string]any{"data": map[string]any{"name": "db"}}, nil
}

func TestFindingMismatchesMakesNoLookup(t *testing.T) {
	const get = `resource.Get('v1', 'configmaps', 'shop', 'c').data.name`
	for document, want := range map[string]string{
		validatingPolicy(`variables: [{name: v, expression: "` + get + `"}], validations: [{expression: "object.metadata.name == variables.v"}]`): `metadata.name: "db"; found "web"`,
		validatingPolicy(`validations: [{expression: "object.metadata.name == ` + get + `"}]`):                                                    `object.metadata.name == ` + get + `: true; found false`,
		enginetest.PodRule(`validate: {foreach: [{list: request.object.spec.containers, context: [{name: c, configMap: {name: "{{ element.name }}"}}],
			pattern: {name: "{{ c.data.name }}"}}]}`): `good: name: "db"; found "good"`,
	} {
		objects := &sameConfigMap{}
		results := enginetest.Set(t, document).Validate(t.Context(), enginetest.Create(t, offenders()[""]), &policy.Env{Explain: true, Objects: objects})
		if got := mismatchesOf(results); got != want || objects.reads != 1 {
			t.Errorf("%s\nmade %d reads and gave\n%s", document, objects.reads, got)
		}
	}
}

func TestMismatchesAreBounded(t *testing.T) {
	images := make([]string, 300)
	for i := range images {
		images[i] = strings.Repeat("x", 1000)
	}
	doubling := `{name: v0, expression: "object.metadata.name == 'db'"}`
	for i := range 40 {
		doubling += fmt.Sprintf(`, {name: v%d, expression: "variables.v%d || variables.v%[2]d"}`, i+1, i)
	}
	for document, want := range map[string]int{
		enginetest.PodRule(`validate: {pattern: {spec: {containers: [{image: a}]}}}`):                            policy.MaxMismatches,
		enginetest.PodRule(`validate: {foreach: [{list: request.object.spec.containers, pattern: {image: a}}]}`): policy.MaxMismatches,
		validatingPolicy(`validations: [{expression: "object.spec.containers.all(c, c.image == 'a')"}]`):         policy.MaxMismatches,
		validatingPolicy(`variables: [` + doubling + `], validations: [{expression: "variables.v40"}]`):          1,
	} {
		result := enginetest.Set(t, document).Validate(t.Context(), enginetest.Create(t, podOf(images...)), &policy.Env{Explain: true})[0]
		if text := mismatchesOf([]policy.Result{result}); result.Outcome != policy.Fail || strings.Count(text, "; found ") != want || len(text) > 2500 {
			t.Errorf("%s gave %s and\n%s", document, result.Outcome, text)
		}
	}
}

func TestAMismatchFindsWhatTheObjectHolds(t *testing.T) {
	isPath, step := regexp.MustCompile(`^spec[\w.\[\]]*$`), regexp.MustCompile(`\w+`)
	checked := 0
	for _, document := range neighbours() {
		set := enginetest.Set(t, document)
		proptest.Check(t, func(draw *rapid.T) {
			request := enginetest.Create(t, drawWorkload(draw, rapid.SampledFrom([]string{"Pod", "Deployment"}).Draw(draw, "kind")))
			for _, result := range set.Validate(t.Context(), request, &policy.Env{Explain: true}) {
				if hasSome := result.Detail != nil && len(result.Detail.Mismatches) > 0; hasSome != (result.Outcome == policy.Fail) {
					draw.Fatalf("%s gave %s and %+v", document, result.Outcome, result.Detail)
				}
				for i := 0; result.Outcome == policy.Fail && i < len(result.Detail.Mismatches); i++ {
					if m := result.Detail.Mismatches[i]; isPath.MatchString(m.Field) {
						checked++
						if actual := mismatch.Root(request.Object, nil).Follow(step.FindAllString(m.Field, -1)...).Shown(); actual != m.Found {
							draw.Fatalf("%s gave %+v, and the object has %s", document, m, actual)
						}
					}
				}
			}
		})
	}
	if checked == 0 {
		t.Error("no failure named a field")
	}
}
