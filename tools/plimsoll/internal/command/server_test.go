package command_test

import "testing"

func TestServerFlagsAreCheckedBeforeAnyCall(t *testing.T) {
	files{"pod.yaml": pod("name: web"), "team.yaml": needsTeam(), "two": "a b\n", "bare/up.json": "{}"}.enter(t)
	const server = " --server 127.0.0.1:1"
	for line, want := range map[string]string{
		"apply team.yaml -r pod.yaml -n shop":                 "--namespace needs --server",
		"apply team.yaml -r pod.yaml" + server:                "a server applies its own policies, so leave out team.yaml",
		"explain -r pod.yaml -s a=b" + server:                 "--set is for policies in files",
		"apply -r pod.yaml --operation CONNECT" + server:      "only as a recorded AdmissionReview",
		"apply -r pod.yaml" + server:                          "say who you are with one of",
		"status --token-file two":                             "needs --server, without which the kubeconfig",
		"status --kubeconfig none":                            "reading the kubeconfig",
		"why":                                                 "give the ID from a denial's warning",
		"why a-1 --expires-in 0s":                             "--expires-in must be positive",
		"decisions --verdict refused":                         `expected denied, warned, error or allowed, got "refused"`,
		"decisions -A -n shop":                                "not both",
		"decisions web":                                       `"web" is not of the form KIND/NAME`,
		"status --state-dir ." + server:                       "not both",
		"status --cert-file two" + server:                     "--cert-file and --key-file go together",
		"status --token-file two" + server:                    "two should hold one token and nothing else",
		"status --token-file two --ca-file pod.yaml" + server: "--ca-file: pod.yaml: no PEM certificate found",
		"status --token-file two --server https://plimsoll":   `"plimsoll" is not of the form host:port`,
		"status --state-dir .":                                "no `plimsoll up` is ready in .",
		"status --state-dir bare":                             "does not run admission",
	} {
		run(line).has(t, 2, want)
	}
}
