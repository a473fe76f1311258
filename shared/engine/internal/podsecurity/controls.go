package podsecurity

import psa "k8s.io/pod-security-admission/policy"

// control is a row of the standards: its name there, and the fields that it restricts.
type control struct {
	name   string
	checks []psa.CheckID
	fields []restrictedField
}

type place uint8

const (
	inPod place = 1 << iota
	inContainer
	inMetadata
)

// restrictedField is a field, by its path under a Pod's spec or metadata, or under a container.
// [*] is every element of a list, and a last key that ends in * is every key with that prefix.
type restrictedField struct {
	in   place
	path []string
	// compliant replaces a waived value. If nil, the value is removed.
	compliant any
	// required marks a field that violates the control by being absent.
	required bool
	// absent, if set, is the value that a waiver must allow for the field to be left out.
	absent any
}

const every = "[*]"

func controls() []control {
	const both = inPod | inContainer
	security := func(keys ...string) []string { return append([]string{"securityContext"}, keys...) }
	return []control{
		{"HostProcess", []psa.CheckID{"windowsHostProcess"}, []restrictedField{{in: both, path: security("windowsOptions", "hostProcess")}}},
		{"Host Namespaces", []psa.CheckID{"hostNamespaces"}, []restrictedField{
			{in: inPod, path: []string{"hostNetwork"}}, {in: inPod, path: []string{"hostPID"}}, {in: inPod, path: []string{"hostIPC"}},
		}},
		{"Privileged Containers", []psa.CheckID{"privileged"}, []restrictedField{{in: inContainer, path: security("privileged")}}},
		{"Capabilities", []psa.CheckID{"capabilities_baseline", "capabilities_restricted"}, []restrictedField{
			{in: inContainer, path: security("capabilities", "add")},
			{in: inContainer, path: security("capabilities", "drop"), compliant: []any{"ALL"}, required: true},
		}},
		{"HostPath Volumes", []psa.CheckID{"hostPathVolumes"}, []restrictedField{{in: inPod, path: []string{"volumes", every, "hostPath"}}}},
		{"Host Ports", []psa.CheckID{"hostPorts"}, []restrictedField{{in: inContainer, path: []string{"ports", every, "hostPort"}}}},
		{"AppArmor", []psa.CheckID{"appArmorProfile"}, []restrictedField{
			{in: both, path: security("appArmorProfile", "type"), compliant: "RuntimeDefault"},
			{in: inMetadata, path: []string{"annotations", "container.apparmor.security.beta.kubernetes.io/*"}},
		}},
		{"SELinux", []psa.CheckID{"seLinuxOptions"}, []restrictedField{
			{in: both, path: security("seLinuxOptions", "type")},
			{in: both, path: security("seLinuxOptions", "user")},
			{in: both, path: security("seLinuxOptions", "role")},
		}},
		{"/proc Mount Type", []psa.CheckID{"procMount", "procMount_restricted"}, []restrictedField{{in: inContainer, path: security("procMount")}}},
		{"Seccomp", []psa.CheckID{"seccompProfile_baseline", "seccompProfile_restricted"}, []restrictedField{
			{in: both, path: security("seccompProfile", "type"), compliant: "RuntimeDefault", required: true},
		}},
		{"Sysctls", []psa.CheckID{"sysctls"}, []restrictedField{{in: inPod, path: security("sysctls", every, "name"), compliant: "kernel.shm_rmid_forced"}}},
		{volumeTypes, []psa.CheckID{"restrictedVolumes"}, []restrictedField{{in: inPod, path: []string{"volumes", every, "*"}}}},
		{"Privilege Escalation", []psa.CheckID{"allowPrivilegeEscalation"}, []restrictedField{
			{in: inContainer, path: security("allowPrivilegeEscalation"), compliant: false, required: true, absent: "nil"},
		}},
		{"Running as Non-root", []psa.CheckID{"runAsNonRoot"}, []restrictedField{{in: both, path: security("runAsNonRoot"), compliant: true, required: true}}},
		{"Running as Non-root user", []psa.CheckID{"runAsUser"}, []restrictedField{{in: both, path: security("runAsUser")}}},
	}
}

// volumeTypes restricts which keys a volume has rather than what they hold.
const volumeTypes = "Volume Types"

func (c *control) places() (places place) {
	for _, f := range c.fields {
		places |= f.in
	}
	return places
}
