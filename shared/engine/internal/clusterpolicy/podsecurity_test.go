package clusterpolicy_test

import (
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/enginetest"
)

func TestPodSecurityMessage(t *testing.T) {
	job := `{apiVersion: batch/v1, kind: Job, metadata: {name: a, namespace: shop}, spec: {template: {spec: {hostPID: true}}}}`
	expect(t, "a Job", enginetest.Verdicts(validate(t, enginetest.PodRule(`validate: {podSecurity: {level: baseline, version: v1.30}}`), enginetest.Create(t, job))),
		`fail: Validation rule 'autogen-r' failed. It violates PodSecurity "baseline:v1.30": (Forbidden reason: host namespaces, field error list: [spec.template.spec.hostPID is forbidden, forbidden values found: true])`)
}

func TestPodSecurityNamesEachField(t *testing.T) {
	const (
		found = " is forbidden, forbidden values found: "
		safe  = `allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}`
		pod   = `securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}, `
	)
	for _, c := range []struct{ level, spec, want string }{
		{"baseline", `containers: [{name: a}, {name: b, ports: [{containerPort: 1}, {hostPort: 22}]}]`, "spec.containers[1].ports[1].hostPort" + found + "22"},
		{"baseline", `initContainers: [{securityContext: {capabilities: {add: [KILL, BPF, SYSLOG]}}}]`, "spec.initContainers[0].securityContext.capabilities.add" + found + "[BPF SYSLOG]"},
		{"baseline", `volumes: [{name: a, emptyDir: {}}, {name: b, hostPath: {path: /etc}}]`, "spec.volumes[1].hostPath" + found + "/etc"},
		{"baseline", `securityContext: {sysctls: [{name: kernel.shm_rmid_forced}, {name: a}]}`, "spec.securityContext.sysctls[1].name" + found + "a"},
		{"baseline", `containers: [{livenessProbe: {tcpSocket: {host: a, port: 1}}}]`, "spec.containers[0].livenessProbe.tcpSocket.host" + found + "a"},
		{"restricted", pod + `volumes: [{name: a, secret: {}}, {name: b, iscsi: {}}]`, "spec.volumes[1].iscsi: Forbidden"},
		{"restricted", pod + `containers: [{securityContext: {allowPrivilegeEscalation: false}}]`, "spec.containers[0].securityContext.capabilities.drop: Required value"},
		{"restricted", pod + `containers: [{securityContext: {` + safe + `}}, {securityContext: {runAsNonRoot: false, ` + safe + `}}]`, "spec.containers[1].securityContext.runAsNonRoot" + found + "false"},
		{
			"restricted", `securityContext: {seccompProfile: {type: Localhost}}, initContainers: [{securityContext: {runAsNonRoot: false, ` + safe + `}}], containers: [{securityContext: {` + safe + `}}]`,
			"spec.initContainers[0].securityContext.runAsNonRoot" + found + "false, spec.containers[0].securityContext.runAsNonRoot: Required value",
		},
	} {
		message := enginetest.Verdicts(validate(t, enginetest.PodRule(`validate: {podSecurity: {level: `+c.level+`}}`), enginetest.Create(t, enginetest.Pod(c.spec))))
		_, fields, _ := strings.Cut(message, "field error list: ")
		expect(t, c.spec, fields, "["+c.want+"])")
	}
}

func TestAWaivedFieldIsNotNamed(t *testing.T) {
	document := enginetest.PodRule(`validate: {podSecurity: {level: baseline, exclude: [{controlName: Privileged Containers, images: [a]}]}}`)
	pod := enginetest.Pod(`containers: [{image: a, securityContext: {privileged: true}}, {image: b, securityContext: {privileged: true}}, {image: c}]`)
	result := validate(t, document, enginetest.Create(t, pod))[0]
	_, fields, _ := strings.Cut(result.Message, "field error list: ")
	expect(t, "fields", fields, "[spec.containers[1].securityContext.privileged is forbidden, forbidden values found: true])")
	expect(t, "controls", result.Detail.Properties["controlsJSON"], `[{"ID":"privileged","Name":"Privileged Containers","Images":["a","b"]}]`)
}

func TestAWaiverCoversWhatItNamesAndNoMore(t *testing.T) {
	const (
		safe       = `allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}`
		restricted = `securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}}, `
		addAdmin   = `controlName: Capabilities, images: [a], restrictedField: "spec.containers[*].securityContext.capabilities.add", values: ["SYS_*"]`
	)
	container := func(image, context string) string {
		return `{name: ` + image + `, image: ` + image + `, securityContext: {` + context + `}}`
	}
	with := func(context string) string { return `containers: [` + container("a", context) + `]` }
	for _, c := range []struct{ level, waiver, waived, stillBroken string }{
		{"baseline", `controlName: Privileged Containers, images: ["a*"]`, `initContainers: [` + container("a", "privileged: true") + `]`, `containers: [` + container("a", "privileged: true") + "," + container("b", "privileged: true") + `]`},
		{"baseline", addAdmin, with("capabilities: {add: [SYS_ADMIN, CHOWN]}"), with("capabilities: {add: [SYS_ADMIN, NET_RAW]}")},
		{"baseline", `controlName: Host Namespaces, restrictedField: spec.hostNetwork, values: ["true"]`, `hostNetwork: true`, `hostNetwork: true, hostPID: true`},
		{"baseline", `controlName: HostPath Volumes, restrictedField: "spec.volumes[*].hostPath", values: ["/var/log/*"]`, `volumes: [{name: v, hostPath: {path: /var/log/a}}]`, `volumes: [{name: v, hostPath: {path: /}}]`},
		{"baseline", `controlName: Host Ports, images: [a], restrictedField: "spec.containers[*].ports[*].hostPort", values: ["80"]`, `containers: [{image: a, ports: [{hostPort: 80}]}]`, `containers: [{image: a, ports: [{hostPort: 80}, {hostPort: 22}]}]`},
		{"baseline", `controlName: Sysctls, restrictedField: "spec.securityContext.sysctls[*].name", values: [a]`, `securityContext: {sysctls: [{name: a}]}`, `securityContext: {sysctls: [{name: b}]}`},
		{"baseline", `controlName: SELinux`, `securityContext: {seLinuxOptions: {user: u}}`, with("seLinuxOptions: {user: u}")},
		{"baseline", `controlName: Seccomp, restrictedField: spec.securityContext.seccompProfile.type, values: [Unconfined]`, `securityContext: {seccompProfile: {type: Unconfined}}`, with("seccompProfile: {type: Unconfined}")},
		{"restricted", `controlName: Volume Types, restrictedField: "spec.volumes[*].nfs", values: ["*"]`, restricted + `volumes: [{name: v, nfs: {}}]`, restricted + `volumes: [{name: v, iscsi: {}}]`},
		{"restricted", `controlName: Running as Non-root`, with(safe + ", seccompProfile: {type: RuntimeDefault}"), restricted + with(safe+", runAsNonRoot: false")},
		{"restricted", `controlName: Privilege Escalation, images: [a], restrictedField: "spec.containers[*].securityContext.allowPrivilegeEscalation", values: ["true"]`, restricted + with("allowPrivilegeEscalation: true, capabilities: {drop: [ALL]}"), restricted + with("capabilities: {drop: [ALL]}")},
	} {
		bare := enginetest.PodRule(`validate: {podSecurity: {level: ` + c.level + `}}`)
		for want, documents := range map[string][]string{
			"fail fail": {bare},
			"pass fail": {enginetest.PodRule(`validate: {podSecurity: {level: ` + c.level + `, exclude: [{` + c.waiver + `}]}}`)},
			"skip fail": {bare, exception("a", forPods+`podSecurity: [{`+c.waiver+`}]`)},
		} {
			set, env := enginetest.Set(t, documents...), enginetest.NewCluster(t).Env()
			waived, broken := set.Validate(t.Context(), enginetest.Create(t, enginetest.Pod(c.waived)), env), set.Validate(t.Context(), enginetest.Create(t, enginetest.Pod(c.stillBroken)), env)
			expect(t, c.waiver, enginetest.Outcomes(append(waived, broken...)), want)
		}
	}
}
