package app

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/regopolicy"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/rego"
	"github.com/plimsoll-io/plimsoll/shared/settings"
	"github.com/plimsoll-io/plimsoll/shared/textfile"
)

// regoOptions say where Rego is, and what its errors lead to.
type regoOptions struct {
	namespaces                             []string
	admissionFailure, authorizationFailure string

	url, caFile, tokenFile string
	timeout                time.Duration
	resources, operations  []string
}

func (o *regoOptions) register(flags *pflag.FlagSet) {
	flags.StringSliceVar(&o.namespaces, "rego-namespaces", nil, "`namespaces` whose ConfigMaps labelled openpolicyagent.org/policy=rego hold Rego")
	flags.StringVar(&o.admissionFailure, "rego-admission-failure", "Deny", "`result` of an admission that Rego or OPA cannot decide: Deny or Allow")
	flags.StringVar(&o.authorizationFailure, "rego-authorization-failure", "Deny", "`result` of an authorization that Rego or OPA cannot decide: Deny or NoOpinion")
	flags.StringVar(&o.url, "opa-url", "", "ask the OPA server at this `URL`, such as https://localhost:8181/v1, instead of evaluating Rego")
	flags.StringVar(&o.caFile, "opa-ca-file", "", "`file` with CAs for OPA's certificate, beside the system's")
	flags.StringVar(&o.tokenFile, "opa-auth-token-file", "", "`file` with OPA's bearer token, alone or as token = \"...\"")
	flags.DurationVar(&o.timeout, "opa-timeout", 2*time.Second, "how long OPA may take over a decision")
	flags.StringSliceVar(&o.resources, "opa-resources", []string{rego.AnyKind}, "plural `names` of the resources that OPA is asked about in ordinary admission; empty for none")
	flags.StringSliceVar(&o.operations, "opa-operations", []string{"CREATE", "UPDATE"}, "`operations` that OPA is asked about in ordinary admission")
}

var pluralName = regexp.MustCompile(`^(\*|[a-z][a-z0-9-]*)$`)

func (o *regoOptions) check() error {
	address, err := url.Parse(o.url)
	switch {
	case o.admissionFailure != "Deny" && o.admissionFailure != "Allow":
		return fmt.Errorf("--rego-admission-failure must be Deny or Allow, not %q", o.admissionFailure)
	case o.authorizationFailure != "Deny" && o.authorizationFailure != "NoOpinion":
		return fmt.Errorf("--rego-authorization-failure must be Deny or NoOpinion, not %q", o.authorizationFailure)
	case o.url == "" && o.caFile+o.tokenFile != "":
		return errors.New("--opa-ca-file and --opa-auth-token-file need --opa-url")
	case o.url == "":
		return settings.CheckNamespaces("--rego-namespaces", o.namespaces)
	case len(o.namespaces) > 0:
		return errors.New("give --rego-namespaces or --opa-url, not both")
	case err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" || address.User != nil || address.RawQuery != "" ||
		!strings.HasSuffix(strings.TrimRight(o.url, "/"), "/v1"):
		return errors.New("--opa-url must be of the form http[s]://host[:port]/v1")
	case o.timeout <= 0:
		return errors.New("--opa-timeout must be positive")
	}
	for _, name := range o.resources {
		if !pluralName.MatchString(name) {
			return fmt.Errorf("--opa-resources: %q is not a plural name, such as pods", name)
		}
	}
	if len(o.operations) == 0 || slices.ContainsFunc(o.operations, func(name string) bool { return !slices.Contains(policy.Operations(), policy.Operation(name)) }) {
		return fmt.Errorf("--opa-operations must be some of %v, not %v", policy.Operations(), o.operations)
	}
	return nil
}

func (a *admission) regoFollower() (*regopolicy.Follower, error) {
	o := &a.rego
	config := regopolicy.Config{
		Namespaces: sets.List(sets.New(o.namespaces...)), Folder: a.standalone, Cluster: a.cluster, Log: a.rt.Log,
		Failure: regopolicy.Failure{AllowAdmission: o.admissionFailure == "Allow", NoOpinion: o.authorizationFailure == "NoOpinion"},
	}
	if o.url != "" {
		roots, err := o.roots()
		if err != nil {
			return nil, fmt.Errorf("--opa-ca-file: %w", err)
		}
		token, err := o.token()
		if err != nil {
			return nil, fmt.Errorf("--opa-auth-token-file: %w", err)
		}
		config.Server = rego.NewServer(rego.ServerConfig{URL: o.url, Roots: roots, Token: token, Timeout: o.timeout})
		config.ServerURL, config.ServerOutline = o.url, o.outline()
	}
	return regopolicy.NewFollower(config), nil
}

// outline stands for the modules of a server, which cannot be seen from here.
func (o *regoOptions) outline() rego.Outline {
	outline := rego.Outline{
		Denies:     map[rego.Package]sets.Set[string]{rego.Admission: sets.New(o.resources...)},
		Operations: sets.Set[policy.Operation]{}, Patches: true,
	}
	for _, name := range o.operations {
		outline.Operations.Insert(policy.Operation(name))
	}
	outline.Subresources = outline.Operations.Has(policy.Connect)
	return outline
}

func (o *regoOptions) roots() (*x509.CertPool, error) {
	if o.caFile == "" {
		return nil, nil
	}
	pem, err := os.ReadFile(o.caFile)
	if err != nil {
		return nil, err
	}
	roots, err := x509.SystemCertPool()
	if err == nil && !roots.AppendCertsFromPEM(textfile.DecodeJoined(pem)) {
		err = fmt.Errorf("%s holds no PEM certificate", o.caFile)
	}
	return roots, err
}

var (
	assignedToken = regexp.MustCompile(`(?m)^\s*token\s*=\s*"([!#-~]+)"`)
	bareToken     = regexp.MustCompile(`^\s*([!#-~]+)\s*$`)
)

func (o *regoOptions) token() (string, error) {
	if o.tokenFile == "" {
		return "", nil
	}
	content, err := os.ReadFile(o.tokenFile)
	if err != nil {
		return "", err
	}
	for _, form := range []*regexp.Regexp{assignedToken, bareToken} {
		if match := form.FindStringSubmatch(string(textfile.Decode(content))); match != nil {
			return match[1], nil
		}
	}
	return "", fmt.Errorf(`%s must hold a token, alone or as token = "..."`, o.tokenFile)
}
