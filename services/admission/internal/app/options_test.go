package app

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"
)

func parse(t *testing.T, args string) *options {
	t.Helper()
	o, flags := &options{}, pflag.NewFlagSet("test", pflag.ContinueOnError)
	o.register(flags)
	if err := flags.Parse(strings.Fields("--store-addr=s:1 --tls-cert-file=c --tls-private-key-file=k " + args)); err != nil {
		t.Fatal(err)
	}
	return o
}

func TestBadFlags(t *testing.T) {
	for args, want := range map[string]string{
		"--tls-cert-file=":                                           "--tls-cert-file and --tls-private-key-file are required",
		"--addr=http://:1 --client-ca-file=c":                        "--client-ca-file cannot protect an --addr without TLS",
		"--addr=https://:1 --tls-cert-file= --tls-private-key-file=": "--tls-cert-file and --tls-private-key-file are required",
		"--tls-cert-file= --tls-private-key-file=":                   "<nil>",
		"--opa-url=https://opa:8181":                                 "--opa-url must be of the form http[s]://host[:port]/v1",
		"--opa-url=http://opa/v1 --rego-namespaces=a":                "give --rego-namespaces or --opa-url, not both",
		"--opa-url=http://opa/v1 --opa-resources=Pod":                `--opa-resources: "Pod" is not a plural name, such as pods`,
		"--opa-ca-file=c":                                            "--opa-ca-file and --opa-auth-token-file need --opa-url",
		"--rego-authorization-failure=Allow":                         `--rego-authorization-failure must be Deny or NoOpinion, not "Allow"`,
		"--client-names=a":                                           "--client-names needs --client-ca-file",
		"--webhook-url=https://a --webhook-service=b":                "give --webhook-url or --webhook-service, not both",
		"--webhook-url=https://a --standalone":                       "--standalone has no cluster to register webhooks with",
		"--webhook-url=https://a":                                    "--webhook-ca-file is required to register webhooks",
		"--webhook-ca-file=c --webhook-url=http://a":                 `--webhook-url: "http://a" is not of the form https://host[:port]`,
		"--webhook-ca-file=c --webhook-url=https://a/path":           `--webhook-url: "https://a/path" is not of the form https://host[:port]`,
		"--webhook-ca-file=c --webhook-service=a/b:https":            `--webhook-service: "a/b:https" is not of the form [namespace/]name[:port]`,
		"--exclude-namespaces=kube-*":                                `--exclude-namespaces: "kube-*" is not a namespace name`,
		"--exception-namespaces=*,A":                                 `--exception-namespaces: "A" is not a namespace name`,
	} {
		o := parse(t, args)
		err := o.check()
		if err == nil {
			_, err = o.address("own")
		}
		if fmt.Sprint(err) != want {
			t.Errorf("%s: got %v, want %s", args, err, want)
		}
	}
}

func TestExceptionNamespaces(t *testing.T) {
	for args, want := range map[string]string{
		"":                           "[]",
		"--exception-namespaces=a,b": "[a b]",
		"--enablePolicyException":    "[]",
		"--exceptionNamespace=a":     "[]",
		"--enablePolicyException=true --exceptionNamespace=*": "[*]",
	} {
		if got := fmt.Sprint(parse(t, args).kyverno.Exceptions(slog.New(slog.DiscardHandler))); got != want {
			t.Errorf("%q: got %s, want %s", args, got, want)
		}
	}
}

func TestFlagsBringInterceptionBack(t *testing.T) {
	if e := parse(t, "").exemptions("own"); fmt.Sprint(e.Namespaces) != "[kube-system own]" || !e.System {
		t.Errorf("by default: %+v", e)
	}
	if e := parse(t, "--exclude-namespaces= --intercept-own-namespace --intercept-system-requests").exemptions("own"); len(e.Namespaces) > 0 || e.System {
		t.Errorf("with the flags: %+v", e)
	}
}

func TestTokenFiles(t *testing.T) {
	for content, want := range map[string]string{
		`token = "a.b="`: "a.b=", "\ufefftoken=\"a\"\r\n": "a", "package tokens\n\ntoken = \"a\"\n": "a", "a=\n": "a=",
		"": "", "token = a": "", "a\nb": "",
	} {
		o := regoOptions{tokenFile: filepath.Join(t.TempDir(), "token")}
		if err := os.WriteFile(o.tokenFile, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := o.token(); got != want || (err == nil) != (want != "") {
			t.Errorf("%q: got %q, %v", content, got, err)
		}
	}
}
