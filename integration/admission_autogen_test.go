package integration

import "testing"

// expectAutogenStatus needs the policies no-host-pid and no-host-ipc.
func (r admissionRig) expectAutogenStatus(t *testing.T) {
	t.Helper()
	r.awaitField(t, "clusterpolicy/no-host-pid", "{.status.autogen.rules[1].match..kinds[*]}", "batch/v1/CronJob")
	const configs = "{.status.autogen.configs.*.targets[0].kind} {.status.autogen.configs.defaults.spec.failurePolicy}"
	edit := func(spec string) {
		r.MustKubectl(t, "", "patch", "validatingpolicy/no-host-ipc", "--type=merge", "--patch", `{"spec": {`+spec+`}}`)
	}
	r.awaitField(t, "validatingpolicy/no-host-ipc", "{.status.autogen.configs.cronjobs.targets[0].kind}", "CronJob")
	edit(`"failurePolicy": "Fail", "autogen": {"podControllers": {"controllers": ["jobs"]}}`)
	r.awaitField(t, "validatingpolicy/no-host-ipc", configs, "Job Fail")
	edit(`"failurePolicy": null, "autogen": {"podControllers": {"controllers": ["deployments"]}}`)
	r.awaitField(t, "validatingpolicy/no-host-ipc", configs+".", "Deployment .")
}
