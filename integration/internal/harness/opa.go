package harness

import (
	"crypto/rand"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/pki"
)

// OPA is an OPA server that speaks HTTPS and demands a token.
type OPA struct {
	*Process

	// Flags point admission at it.
	Flags []string
}

// StartOPA serves the Rego and data files under paths, with the `matches` rule that admission provides in process, and waits until it is ready.
func (e *Env) StartOPA(t T, paths ...string) *OPA {
	t.Helper()
	addr, certs, token := e.Addr(t), e.IdentityDir(t, "opa"), rand.Text()
	guard := fmt.Sprintf("package system.authz\ndefault allow = false\nallow { input.identity == %q }\nallow { input.path == [\"health\"] }\n", token)
	opa := &OPA{Flags: []string{
		"--opa-url=https://" + addr + "/v1/",
		"--opa-ca-file=" + filepath.Join(certs, pki.CAFile),
		"--opa-auth-token-file=" + WriteFile(t, "token", fmt.Sprintf("token = %q\n", token)),
	}}
	opa.Process = StartProcess(t, e.Tool(t, "opa"), slices.Concat([]string{
		"run", "--server", "--v0-compatible", "--skip-version-check", "--log-level=error", "--addr=" + addr,
		"--tls-cert-file=" + filepath.Join(certs, pki.CertFile), "--tls-private-key-file=" + filepath.Join(certs, pki.KeyFile),
		"--authentication=token", "--authorization=basic", WriteFile(t, "guard.rego", guard), Path(t, "shared", "rego", "k8s.rego"),
	}, paths)...)
	opa.AwaitURL(t, e.HTTPClient(t), "https://"+addr+"/health")
	return opa
}
