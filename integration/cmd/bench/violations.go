package main

import "strings"

// violations are edits of podJSON, as pairs of old and new text, that each break the Pod Security Standards in another
// way. The API server accepts them all.
func violations() map[string][]string {
	const (
		pod       = `"restartPolicy":`
		podPolicy = `"runAsNonRoot":true`
		container = `"readOnlyRootFilesystem":true`
		escalates = `"allowPrivilegeEscalation":false`
	)
	add := func(at, fields string) []string { return []string{at, fields + "," + at} }
	return map[string][]string{
		"apparmor":       add(`"example.com/revision"`, `"container.apparmor.security.beta.kubernetes.io/app":"unconfined"`),
		"capability":     add(`"drop":`, `"add":["SYS_ADMIN"]`),
		"chown":          add(`"drop":`, `"add":["CHOWN"]`),
		"drops-nothing":  {`"drop":["ALL"]`, ``},
		"escalation":     {escalates, `"allowPrivilegeEscalation":true`},
		"host-ipc":       add(pod, `"hostIPC":true`),
		"host-path":      {`"emptyDir":{}`, `"hostPath":{"path":"/etc"}`},
		"host-port":      add(`"containerPort":9090`, `"hostPort":9090`),
		"host-process":   append(add(pod, `"hostNetwork":true`), add(container, `"windowsOptions":{"hostProcess":true}`)...),
		"init-container": add(pod, `"initContainers":[{"name":"setup","image":"registry.example.com/shop/setup:1"}]`),
		"may-be-root":    {podPolicy, `"runAsNonRoot":false`},
		"nfs":            {`"emptyDir":{}`, `"nfs":{"server":"nfs.example.com","path":"/"}`},
		"no-seccomp":     {`,"seccompProfile":{"type":"RuntimeDefault"}`, ``},
		"privileged":     {`"privileged":false`, `"privileged":true`, escalates, `"allowPrivilegeEscalation":true`},
		"proc-mount":     append(add(pod, `"hostUsers":false`), add(container, `"procMount":"Unmasked"`)...),
		"root":           add(container, `"runAsUser":0`),
		"selinux-type":   add(podPolicy, `"seLinuxOptions":{"type":"spc_t"}`),
		"selinux-user":   add(container, `"seLinuxOptions":{"user":"system_u"}`),
		"sysctl":         add(podPolicy, `"sysctls":[{"name":"kernel.msgmax","value":"65536"}]`),
		"unconfined":     {`"RuntimeDefault"`, `"Unconfined"`},
	}
}

// variedPods returns a compliant Pod and one for each violation, by their names.
func variedPods(namespace string) map[string]string {
	edits, pods := violations(), map[string]string{}
	edits["compliant"] = nil
	for name, edit := range edits {
		pods[name] = strings.NewReplacer(append(edit, `"name":"web-0"`, `"name":"`+name+`"`)...).Replace(podJSON(0, namespace, false))
	}
	return pods
}
