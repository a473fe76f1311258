package podsecurity

import (
	"regexp"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/mismatch"
)

// pathStep is a key, or else what a Field's Path has in brackets.
var pathStep = regexp.MustCompile(`\[[^\]]*\]|[^.\[]+`)

// Mismatches names each forbidden field below pod, which is the Pod or the Pod template.
func (v Violations) Mismatches(pod *mismatch.Field) (found []mismatch.Finding) {
	for _, violation := range v {
		if len(violation.Fields) == 0 {
			control := pod.Expression("the control "+violation.Name, nil)
			found = append(found, mismatch.Finding{Field: control, Wanted: []string{"it to be met"}, Found: violation.Detail})
		}
		for _, f := range violation.Fields {
			if mismatch.Enough(found) {
				return found
			}
			at, key := pod, ""
			for _, step := range pathStep.FindAllString(f.Path, -1) {
				key = strings.Trim(step, "[]")
				at = at.Follow(key)
			}
			// A restricted check comes after the baseline one for the same field, and asks for more.
			found = slices.DeleteFunc(found, func(earlier mismatch.Finding) bool { return earlier.Field.Is(at) })
			found = append(found, mismatch.Want(at, allowed(violation.ID, key, f)...)...)
		}
	}
	return found
}

// allowed says what a check allows in the field with the given key.
func allowed(check, key string, f Field) []string {
	const unset, profiles = mismatch.Unset, `"RuntimeDefault" or "Localhost"`
	inherited := ""
	if f.Value == nil {
		inherited = ", here or in the Pod's securityContext"
	}
	switch {
	case check == "windowsHostProcess", check == "hostNamespaces", check == "privileged":
		return []string{"false", unset}
	case key == "drop":
		return []string{mismatch.Entry + `"ALL"`}
	case key == "add" && len(f.Items) == 1:
		return []string{mismatch.NoEntry + mismatch.Show(f.Items[0])}
	case key == "add":
		return []string{mismatch.OneOf(f.Items, false)}
	case check == "hostPorts":
		return []string{"0", unset}
	case check == "appArmorProfile" && key != "type":
		return []string{`"runtime/default"`, mismatch.StartsWith + `"localhost/"`, unset}
	case check == "appArmorProfile", check == "seccompProfile_baseline":
		return []string{profiles, unset}
	case check == "seccompProfile_restricted":
		return []string{profiles + inherited}
	case check == "seLinuxOptions" && key == "type":
		return []string{`a type for containers, such as "container_t"`, unset}
	case key == "procMount":
		return []string{`"Default"`, unset}
	case check == "sysctls":
		return []string{`a safe sysctl, such as "net.ipv4.tcp_syncookies"`}
	case check == "allowPrivilegeEscalation":
		return []string{"false"}
	case check == "runAsNonRoot":
		return []string{"true" + inherited}
	case check == "runAsUser":
		return []string{mismatch.OtherThan + "0", unset}
	case slices.Contains([]string{"hostPathVolumes", "restrictedVolumes", "seLinuxOptions", "hostProbesAndHostLifecycle"}, check):
		return []string{unset}
	default:
		return []string{"a value that the standard allows"}
	}
}
