package up

import (
	"io"
	"os"
	"slices"
	"strings"
	"testing"
)

func TestBadFlagsAreRefusedByName(t *testing.T) {
	t.Chdir(t.TempDir())
	if err := os.WriteFile("policy.yaml", nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for args, want := range map[string]string{
		"":                                "name a folder of policies with --policies, or a cluster with --kubeconfig",
		"--policies . --kubeconfig k":     "--policies runs without a cluster, so it cannot go with --kubeconfig",
		"--policies missing":              "--policies: open missing: no such file or directory",
		"--policies policy.yaml":          "--policies must be a folder: ",
		"--policies . --namespace A":      `--namespace: "A" is not a namespace name`,
		"--policies . --services stor":    `--services: there is no service "stor"; choose from store, image-verifier, admission`,
		"--policies . --set profile=true": "--set profile=true: write it as SERVICE.FLAG=VALUE, such as admission.log-level=debug",
		"--policies . --set store.addr=x": "--set store.addr=x: --addr is chosen by `plimsoll up`",

		"--policies . --services cert-injector":                    "cert-injector needs a cluster: use --kubeconfig",
		"--policies . --services decryption":                       "decryption needs a cluster: use --kubeconfig",
		"--policies . --state-dir policy.yaml":                     "--state-dir: mkdir ",
		"--policies . --services store --set admission.profile=1":  `--set admission.profile=1: "admission" is not among --services`,
		"--policies . --webhook-host localhost":                    "--webhook-host needs a cluster to register with: add --kubeconfig",
		"--kubeconfig k --webhook-host localhost:9443":             `--webhook-host: "localhost:9443" is not a host name or IP address; leave out the scheme and port`,
		"--kubeconfig k --webhook-host localhost --services store": "--webhook-host needs admission among --services",
	} {
		command := Command()
		command.SetArgs(append([]string{}, strings.Fields(args)...))
		command.SetErr(io.Discard)
		if err := command.ExecuteContext(t.Context()); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("up %s\n got: %v\nwant: %s", args, err, want)
		}
	}
}

func TestAMissingServiceBinaryIsNamed(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	err := run(t.Context(), options{policies: "."}, io.Discard, io.Discard)
	if err == nil || !strings.HasPrefix(err.Error(), "plimsoll-store is neither in ") {
		t.Errorf("got %v", err)
	}
}

func TestAdmissionLeavesLoopbackOnlyForAnotherHost(t *testing.T) {
	for host, want := range map[string]string{"localhost": "127.0.0.1", "127.0.0.1": "127.0.0.1", "::1": "::1", "host.docker.internal": "", "192.0.2.1": ""} {
		if listen, _ := webhookHosts(host); listen != want {
			t.Errorf("for %s admission listens on %q, want %q", host, listen, want)
		}
	}
}

func TestAdmissionIsToldWhetherTheBackgroundServiceRuns(t *testing.T) {
	for services, absent := range map[string]bool{"admission": true, "admission background": false} {
		p := planner{options: options{kubeconfig: "k", services: strings.Fields(services)}}
		args := p.admissionArgs("127.0.0.1:1", "identity")
		if slices.Contains(args, "--background-service-account=") != absent || !slices.Contains(args, "--shared-credentials") {
			t.Errorf("with %s, admission gets %q", services, args)
		}
	}
}

func TestTheVerifierBringsAdmissionOnlyIfNothingElseWouldAskIt(t *testing.T) {
	for services, want := range map[string]bool{"image-verifier": true, "image-verifier background": false, "store": false} {
		if o := (options{services: strings.Fields(services)}); o.runs(admissionName) != want {
			t.Errorf("with %s, admission runs: %t", services, !want)
		}
	}
}
