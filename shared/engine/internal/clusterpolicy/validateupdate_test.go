package clusterpolicy_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// unprivileged forbids privileged containers and hostPID, in each type of rule.
func unprivileged() map[string]string {
	const (
		pattern = `{spec: {=(hostPID): false, containers: [{=(securityContext): {=(privileged): false}}]}}`
		hostPID = "{key: \"{{ request.object.spec.hostPID || `false` }}\", operator: Equals, value: true}"
		noPID   = `!has(object.spec.hostPID)`
		all     = `object.spec.containers.all(c, !has(c.securityContext) || !has(c.securityContext.privileged))`
	)
	return map[string]string{
		"pattern":    `pattern: ` + pattern,
		"anyPattern": `anyPattern: [{spec: {runtimeClassName: sandbox, lost: "?*"}}, ` + pattern + `]`,
		"foreach": "foreach: [{list: request.object.spec.containers, pattern: {=(securityContext): {=(privileged): false}}}," +
			"{list: '[request.object.spec]', deny: {conditions: [" + hostPID + "]}}]",
		"deny":                       `deny: {conditions: {any: [` + hostPID + `, {key: [true], operator: AnyIn, value: "{{ request.object.spec.containers[].securityContext.privileged }}"}]}}`,
		"podSecurity":                `podSecurity: {level: baseline}`,
		"cel":                        `cel: {expressions: [{expression: "` + noPID + `"}, {expression: "` + all + `"}]}`,
		"cel that needs a container": `cel: {expressions: [{expression: "object.spec.containers[0].name != '' && ` + all + ` && ` + noPID + `"}]}`,
		"one cel expression":         `cel: {variables: [{name: all, expression: "` + all + `"}], expressions: [{expression: "variables.all && ` + noPID + `"}]}`,
	}
}

func TestAnUpdateMayKeepViolationsButNotAddOne(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	randomSpec := func() (spec string, violations []string) {
		var containers []string
		for _, i := range random.Perm(4)[:1+random.IntN(4)] {
			context := []string{"", "securityContext: {runAsUser: 5}", "securityContext: {privileged: true}"}[random.IntN(3)]
			containers = append(containers, fmt.Sprintf("{name: c%d, image: 'app:%d', %s}", i, random.IntN(2), context))
			if strings.Contains(context, "privileged") {
				violations = append(violations, fmt.Sprint(i))
			}
		}
		spec = "containers: [" + strings.Join(containers, ",") + "]"
		if random.IntN(3) == 0 {
			return spec + ", hostPID: true", append(violations, "hostPID")
		}
		return spec, violations
	}
	deployment := func(spec string) string {
		return `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: shop}, spec: {template: {spec: {` + spec + `}}}}`
	}
	rules := unprivileged()
	for _, name := range slices.Sorted(maps.Keys(rules)) {
		set, seen := enginetest.Set(t, enginetest.PodRule("validate: {"+rules[name]+"}")), map[string]int{}
		for i := range 300 {
			old, had := randomSpec()
			spec, has := randomSpec()
			want := "skip"
			if len(has) == 0 {
				want = "pass"
			} else if slices.ContainsFunc(has, func(violation string) bool { return !slices.Contains(had, violation) }) {
				want = "fail"
			}
			seen[want]++
			object := []func(string) string{enginetest.Pod, deployment}[i%2]
			if got := set.Validate(t.Context(), enginetest.Update(t, object(old), object(spec)), &policy.Env{}); enginetest.Outcomes(got) != want {
				t.Errorf("%s:\nfrom %s\n  to %s\nwant %s, got %s", name, object(old), object(spec), want, enginetest.Verdicts(got))
				break
			}
		}
		if seen["skip"] < 10 || seen["fail"] < 10 {
			t.Errorf("%s: the updates were too much alike: %v", name, seen)
		}
	}
}

func TestWhatCountsAsAnotherViolation(t *testing.T) {
	cel := func(expression string) string { return `cel: {expressions: [{expression: "` + expression + `"}]}` }
	adds := func(capabilities string) string {
		return `containers: [{name: a, securityContext: {capabilities: {add: [` + capabilities + `]}}}]`
	}
	const (
		eachCapability = `foreach: [{list: request.object.spec.containers, context: [{name: added, variable: {jmesPath: element.securityContext.capabilities.add}}],
			deny: {conditions: [{key: "{{ added }}", operator: AnyNotIn, value: [CHOWN]}]}}]`
		limited          = `pattern: {spec: {containers: [{limits: {cpu: "*", memory: "*"}}]}}`
		podOrEach        = `anyPattern: [{spec: {safe: true, containers: [{=(safe): true}]}}, {spec: {containers: [{safe: true}]}}]`
		bothOrNone       = `object.spec.containers.all(c, has(c.request) == has(c.limit))`
		safe             = `object.spec.containers.all(c, !has(c.bad))`
		one, two         = `containers: [{name: a, bad: 1}]`, `containers: [{name: a, bad: 1}, {name: b, bad: 1}]`
		ownedAndSafe     = `deny: {conditions: [{key: "{{ !(request.object.spec.owner) || request.object.spec.containers[?bad] }}", operator: NotEquals, value: false}]}`
		throughVariables = `cel: {variables: [{name: spec, expression: object.spec}, {name: ok, expression: "has(variables.spec.owner) && variables.spec.containers.all(c, !has(c.bad))"}],
			expressions: [{expression: variables.ok}]}`
		noWildcards = `object.spec.rules.all(r, !('*' in r.verbs))`
	)
	for _, c := range []struct{ validate, old, spec, want string }{
		{`pattern: {spec: {drop: [a, b]}}`, `drop: [a, b, x]`, `drop: [b, x]`, "fail"},
		{`pattern: {spec: {drop: [a, b]}}`, `drop: [a, x]`, `drop: [a, b, x]`, "skip"},
		{`pattern: {spec: {tier: gold}}`, `tier: tin`, `tier: lead`, "skip"},
		{limited, `containers: [{name: a}]`, `containers: [{name: a, limits: {cpu: 1}}]`, "skip"},
		{limited, `containers: [{name: a, limits: {cpu: 1}}]`, `containers: [{name: a}]`, "fail"},
		{`pattern: {spec: {X(debug): null}}`, `debug: [{name: a}]`, `debug: [{name: a}, {name: b}]`, "fail"},
		{`pattern: {spec: {ports: [{port: ">1024"}]}}`, `ports: [{port: 80}]`, `ports: [{port: 8080}, {port: 80}]`, "skip"},
		{`pattern: {spec: {ports: [{port: ">1024"}]}}`, `ports: [{port: 80}]`, `ports: [{port: 80}, {port: 22}]`, "fail"},
		{`pattern: {spec: {metadata: {labels: {"=(x-*)": ok}}}}`, `metadata: {labels: {x-a: b}}`, `metadata: {labels: {x-a: b, x-c: d}}`, "fail"},
		{podOrEach, `containers: [{name: a}]`, `containers: [{name: a}, {name: b}]`, "fail"},
		{podOrEach, `containers: [{name: a}]`, `containers: [{name: a}, {name: b, safe: true}]`, "skip"},
		{podOrEach, `safe: true, containers: [{name: a, safe: false}]`, `safe: true, containers: [{name: a, safe: false}, {name: b}]`, "skip"},
		{eachCapability, adds("NET_RAW"), adds("CHOWN, NET_RAW"), "skip"},
		{eachCapability, adds("NET_RAW"), adds("NET_RAW, SYS_ADMIN"), "fail"},
		{`podSecurity: {level: baseline}`, adds("NET_RAW, SYS_ADMIN"), adds("CHOWN, SYS_ADMIN"), "skip"},
		{`podSecurity: {level: baseline}`, adds("NET_RAW"), adds("SYS_ADMIN"), "fail"},
		{`podSecurity: {level: baseline}`, `hostPID: true`, `hostPID: true, hostIPC: true`, "fail"},
		{`podSecurity: {level: restricted}`, `containers: [{name: a}]`, `containers: [{name: a, securityContext: {runAsNonRoot: true}}]`, "skip"},
		{`podSecurity: {level: restricted}`, `containers: [{name: a}]`, `containers: [{name: a}, {name: b}]`, "fail"},
		{cel(`has(object.spec.owner)`), `a: 1`, `a: 2`, "skip"},
		{cel(`object.spec.owner == 'a'`), `a: 1`, `a: 2`, "skip"},
		{cel(`has(object.spec.owner)`) + `, allowExistingViolations: false`, `a: 1`, `a: 2`, "fail"},
		{cel(noWildcards), `rules: [{verbs: ["*"]}]`, `rules: [{verbs: [get]}, {verbs: ["*"], more: 1}]`, "skip"},
		{cel(noWildcards), `rules: [{verbs: ["*"]}]`, `rules: [{verbs: ["*"]}, {verbs: ["*"]}]`, "fail"},
		{cel(bothOrNone), `containers: [{name: a, request: 1}, {name: b, request: 1}]`, `containers: [{name: a, request: 1, limit: 1}, {name: b, request: 1}]`, "skip"},
		{cel(`size(object.spec.items) < 2`), `items: [a, b, c]`, `items: [c, a]`, "skip"},
		{cel(`size(object.spec.items) < 2`), `items: [a, b]`, `items: [a, b, c]`, "fail"},
		{cel(`object.spec.hosts.all(h, h in object.spec.tls)`), `hosts: [a, b], tls: [a]`, `hosts: [a, b, c], tls: [a, c]`, "skip"},
		{cel(`object.spec.hosts.all(h, h in object.spec.tls)`), `hosts: [a, b], tls: [a]`, `hosts: [a, b, c], tls: [a]`, "fail"},
		{cel(`object.spec.mounts.all(m, !(m.volume in object.spec.volumes))`), `mounts: [{name: a, volume: v}], volumes: [v]`, `mounts: [{name: a, volume: v}, {name: b, volume: v}], volumes: [v]`, "fail"},

		// These fail even when the object is emptied.
		{cel(`has(object.spec.owner) && ` + safe), one, two, "fail"},
		{cel(`has(object.spec.owner) && ` + safe), one, `containers: [{name: a, bad: 1}, {name: b}]`, "skip"},
		{cel(`object.spec.containers.exists(c, c.name == 'a') && ` + safe), one, two, "fail"},
		{cel(`object.spec.containers.all(c, has(c.limit) && !has(c.bad))`), `containers: [{name: a}]`, one, "fail"},
		{cel(`object.spec.containers.all(c, has(c.limit) && !has(c.bad))`), one, `containers: [{name: a}]`, "skip"},
		{cel(`size(object.spec.containers) > 0 ? ` + safe + ` : false`), one, two, "fail"},
		{cel(`size(object.spec.containers) > 0 ? ` + safe + ` : false`), one, one + `, a: 1`, "skip"},
		{throughVariables, one, two, "fail"},
		{throughVariables, one, one + `, a: 1`, "skip"},
		{cel(`has(object.spec.tags) ? 'team' in object.spec.tags : false`), `tags: {a: b}`, `tags: {a: b, c: d}`, "skip"},
		{cel(`'team' in object.spec.tags`), `tags: [a]`, `tags: [b]`, "fail"},
		{ownedAndSafe, one, two, "fail"},
		{ownedAndSafe, one, one + `, a: 1`, "skip"},
		{`deny: {conditions: [{key: "{{ request.object.spec.tier || '' }}", operator: NotEquals, value: gold}]}`, `tier: tin`, `tier: lead`, "skip"},

		// These are about the request, and not about the stored object.
		{cel(`object.spec.a == oldObject.spec.a`), `a: 1`, `a: 2`, "fail"},
		{cel(`request.operation != 'UPDATE'`), `a: 1`, `a: 2`, "fail"},
		{cel(`request.userInfo.username == 'admin'`), `a: 1`, `a: 2`, "fail"},
		{`deny: {conditions: [{key: "{{ request.userInfo.username }}", operator: NotEquals, value: admin}]}`, `a: 1`, `a: 2`, "fail"},
		{`deny: {conditions: [{key: "{{ request.oldObject.spec.a || 'none' }}", operator: NotEquals, value: "{{ request.object.spec.a }}"}]}`, `a: b`, `a: c`, "fail"},
		{`message: "{{ request.userInfo.username }}", pattern: {spec: {a: 3}}`, `a: 1`, `a: 2`, "skip"},
	} {
		results := validate(t, enginetest.PodRule("validate: {"+c.validate+"}"), enginetest.Update(t, enginetest.Pod(c.old), enginetest.Pod(c.spec)))
		expect(t, c.validate+" from "+c.old+" to "+c.spec, enginetest.Outcomes(results), c.want)
	}
}

func TestTheMessageNamesTheAddedViolation(t *testing.T) {
	const a, b = `{name: a, securityContext: {privileged: true}}`, `{name: b, securityContext: {privileged: true}}`
	request := enginetest.Update(t, enginetest.Pod("containers: ["+a+"]"), enginetest.Pod("containers: ["+a+","+b+"]"))
	expect(t, "message", enginetest.Verdicts(validate(t, enginetest.PodRule("validate: {"+unprivileged()["pattern"]+"}"), request)),
		"fail: validation error: rule r failed at path /spec/containers/0/securityContext/privileged/ (the update adds a violation at /spec/containers/b/securityContext/privileged/)")
}

func TestARuleAboutWhoAsksLeavesNothingStuck(t *testing.T) {
	document := enginetest.PodRule(`exclude: {subjects: [{kind: User, name: admin}]}, validate: {deny: {}}`)
	service := func(finalizers, spec string) string {
		return `{apiVersion: v1, kind: Service, metadata: {name: web, namespace: shop, finalizers: [` + finalizers + `]}, spec: {` + spec + `}}`
	}
	document = strings.Replace(document, "[Pod]", "[Service]", 1)
	edit := enginetest.Update(t, service("a/b", "a: 1"), service("a/b", "a: 2"))
	expect(t, "an edit", enginetest.Outcomes(validate(t, document, edit)), "fail")
	edit.User.Username = "system:kube-controller-manager"
	expect(t, "a controller's edit", enginetest.Outcomes(validate(t, document, edit)), "skip")
	expect(t, "a finalizer", enginetest.Outcomes(validate(t, document, enginetest.Update(t, service("a/b", "a: 1"), service("", "a: 1")))), "skip")
}

func TestALockHoldsForObjectsThatExist(t *testing.T) {
	cel := func(expression string) string {
		return `validate: {cel: {expressions: [{expression: "` + expression + `"}]}}`
	}
	const (
		admin       = `exclude: {subjects: [{kind: User, name: admin}]}, `
		controllers = `exclude: {subjects: [{kind: Group, name: "system:nodes"}, {kind: ServiceAccount, namespace: kube-system, name: job-controller}]}, `
		notWeb      = `object.metadata.?labels.?app.orValue('') != 'web'`
		denyWeb     = `validate: {deny: {conditions: [{key: "{{ request.object.metadata.labels.app || '' }}", operator: Equals, value: web}]}}`
	)
	for _, c := range []struct{ fields, want string }{
		{admin + cel("false"), "fail"},
		{controllers + cel("false"), "fail"},
		{cel("request.operation == 'DELETE'"), "fail"},
		{cel(notWeb + " && request.operation == 'DELETE'"), "fail"},
		{cel(notWeb + " && request.operation != 'DELETE'"), "skip"},
		{`celPreconditions: [{name: a, expression: "has(object.spec)"}], ` + cel(notWeb), "fail"},
		{`validate: {deny: {conditions: [{key: "{{ request.operation }}", operator: NotEquals, value: DELETE}]}}`, "fail"},
		{admin + cel(notWeb), "fail"},
		{admin + denyWeb, "fail"},
		{`exclude: {subjects: [{kind: Group, name: "system:masters"}]}, ` + denyWeb, "fail"},
		{`exclude: {subjects: [{kind: ServiceAccount, namespace: cd, name: deployer}]}, ` + denyWeb, "fail"},
		{admin + `validate: {pattern: {metadata: {labels: {=(app): "!web"}}}}`, "fail"},
		{admin + `validate: {pattern: {metadata: {labels: {X(app): null}}}}`, "fail"},
		{admin + `validate: {pattern: {metadata: {labels: {team: "?*"}}}}`, "skip"},
		{controllers + cel(notWeb), "skip"},
		{controllers + denyWeb, "skip"},
	} {
		request := enginetest.Update(t, enginetest.Pod("a: 1"), enginetest.Pod("a: 2"))
		expect(t, c.fields, enginetest.Outcomes(validate(t, enginetest.PodRule(c.fields), request)), c.want)
	}
}

func TestDenyingASubresourceIsNoExistingViolation(t *testing.T) {
	request := enginetest.Update(t, enginetest.Pod(""), enginetest.Pod("ephemeralContainers: [{name: debug}]"))
	request.Subresource, request.ParentKind = "ephemeralcontainers", "Pod"
	document := strings.Replace(enginetest.PodRule(`validate: {deny: {}}`), "[Pod]", "[Pod/ephemeralcontainers]", 1)
	expect(t, "outcome", enginetest.Outcomes(validate(t, document, request)), "fail")
}

func TestServicesHearOnlyOfTheTwoRealObjects(t *testing.T) {
	cluster := enginetest.NewCluster(t)
	cluster.Answer = []any{"good"}
	set := enginetest.Set(t, enginetest.PodRule(`context: [{name: allowed, apiCall: {method: POST, service: {url: "https://example.test"}}}],
		validate: {deny: {conditions: [{key: "{{ request.object.spec.items }}", operator: AnyNotIn, value: "{{ allowed }}"}]}}`))
	request := enginetest.Update(t, enginetest.Pod("items: [good, bad]"), enginetest.Pod("items: [good, bad, worse]"))
	expect(t, "outcome", enginetest.Outcomes(set.Validate(t.Context(), request, cluster.Env())), "fail")
	expect(t, "calls", fmt.Sprint(len(cluster.Calls)), "2")
}

func TestAnObjectTooLargeToCompareCanStillChangeItsMetadata(t *testing.T) {
	document := enginetest.ClusterPolicy(`validationFailureAction: Enforce, rules: [
		{name: a, match: {resources: {kinds: [Pod]}}, validate: {cel: {expressions: [{expression: "object.spec.items.all(i, i == 0)"}]}}},
		{name: b, match: {resources: {kinds: [Pod]}}, validate: {pattern: {kind: Pod}}}]`)
	old := enginetest.Pod("items: [" + strings.Repeat("1,", 5000) + "]")
	expect(t, "a label", enginetest.Outcomes(validate(t, document, enginetest.Update(t, old, strings.Replace(old, "app: web", "app: db", 1)))), "skip pass")
	expect(t, "an item", enginetest.Outcomes(validate(t, document, enginetest.Update(t, old, strings.Replace(old, "[1,", "[2,1,", 1)))), "fail pass")
}

func TestNotesOnExistingViolations(t *testing.T) {
	for fields, want := range map[string]string{
		`validate: {pattern: {metadata: {labels: {team: "?*"}}}}`:                    "",
		`validate: {failureAction: Audit, podSecurity: {level: baseline}}`:           "",
		`validate: {allowExistingViolations: false, podSecurity: {level: baseline}}`: "",
		`validate: {podSecurity: {level: baseline}}`:                                 "an update may keep a violation but not add one",
		`validate: {` + unprivileged()["pattern"] + `}`:                              "an update may keep a violation but not add one",
		`validate: {` + unprivileged()["deny"] + `}`:                                 "an update may keep a violation but not add one",
		`validate: {` + unprivileged()["cel"] + `}`:                                  "an update may keep a violation that the object already has",
		`exclude: {clusterRoles: [admin]}, validate: {deny: {}}`:                     "this rule is about the request",
	} {
		note, _, _ := strings.Cut(strings.Join(enginetest.Compile(t, enginetest.PodRule(fields)).Info().Differences, ""), ",")
		expect(t, fields, strings.TrimPrefix(note, "spec.rules[0].validate: "), want)
	}
}
