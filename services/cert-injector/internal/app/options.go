package app

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/plimsoll-io/plimsoll/services/cert-injector/internal/inject"
	"github.com/plimsoll-io/plimsoll/services/cert-injector/internal/issuer"
	"github.com/plimsoll-io/plimsoll/shared/leader"
)

const day = 24 * time.Hour

type options struct {
	storeAddrs  []string
	identityDir *pflag.Flag

	limits     inject.Limits
	injectable map[string]*bool // by resource
	gates      map[string]string

	elect    bool
	election leader.Options

	profiling    bool
	profilerAddr string

	issue          bool
	policy         issuer.Policy
	identities     []string
	webhookSecret  string
	webhookService string
	webhookHosts   []string
}

func (o *options) register(flags *pflag.FlagSet) {
	o.identityDir = flags.Lookup("identity-dir")
	flags.StringSliceVar(&o.storeAddrs, "store-addr", nil, "`host:port` of a store; repeat it for each, in order of preference")

	flags.StringSliceVar(&o.limits.Namespaces, "source-namespaces", nil, "take CAs only from these `namespaces`; cainjector's --namespace")
	flags.StringSliceVar(&o.limits.Ignored, "ignore-namespaces", nil, "take no CA from these `namespaces`")
	flags.BoolVar(&o.limits.Certificates, "enable-certificates-data-source", true, "honour cert-manager.io/inject-ca-from")
	o.injectable = map[string]*bool{}
	for _, kind := range inject.Kinds() {
		o.injectable[kind.Resource] = flags.Bool("enable-"+kind.Resource+"-injectable", true, "inject into "+kind.Resource)
	}
	flags.StringToStringVar(&o.gates, "feature-gates", nil, "cainjector's `gates`; CAInjectorMerging=false replaces bundles instead of merging")

	flags.BoolVar(&o.elect, "leader-elect", true, "inject only while holding a Lease")
	flags.StringVar(&o.election.Namespace, "leader-election-namespace", "", "`namespace` of the Lease; by default --namespace")
	flags.DurationVar(&o.election.LeaseDuration, "leader-election-lease-duration", 15*time.Second, "how long a standby waits for a silent leader")
	flags.DurationVar(&o.election.RenewDeadline, "leader-election-renew-deadline", 10*time.Second, "how long a leader goes on without a renewal")
	flags.DurationVar(&o.election.RetryPeriod, "leader-election-retry-period", 2*time.Second, "time between attempts to take or renew the Lease")

	flags.BoolVar(&o.profiling, "enable-profiling", false, "serve /debug/pprof/ on --profiler-address")
	flags.StringVar(&o.profilerAddr, "profiler-address", "localhost:6060", "`address` for --enable-profiling")

	flags.BoolVar(&o.issue, "issue-certificates", true, "keep Plimsoll's own certificates in Secrets in --namespace")
	flags.StringVar(&o.policy.CASecret, "caSecretName", "plimsoll-ca", "`name` of the CA's Secret")
	flags.StringVar(&o.webhookSecret, "tlsSecretName", "plimsoll-admission-tls", "`name` of the Secret for the webhooks' certificate; empty for none")
	flags.StringVar(&o.webhookService, "webhook-service", "plimsoll-admission", "`name` of the Service in --namespace that this certificate is for")
	flags.StringSliceVar(&o.webhookHosts, "webhook-hosts", nil, "further DNS names and IP addresses (`hosts`) for it")
	flags.StringSliceVar(&o.identities, "identities", []string{"store", "admission", name, "cleanup", "decryption", "background", "image-verifier"},
		"who gets a gRPC identity, as `service[=secret]`; the Secret is by default plimsoll-<service>-identity")
	flags.TextVar(&o.policy.Algorithm, "tlsKeyAlgorithm", issuer.ECDSA, "`algorithm` of new keys: ECDSA, RSA or Ed25519")
	flags.DurationVar(&o.policy.CALifetime, "ca-lifetime", 365*day, "how long a new CA is valid")
	flags.DurationVar(&o.policy.LeafLifetime, "certificate-lifetime", 150*day, "how long a new certificate is valid, if its CA lasts")
	flags.DurationVar(&o.policy.RenewBefore, "renewBefore", 15*day, "how long before its expiry a CA or certificate is replaced")
	flags.DurationVar(&o.policy.Propagation, "propagation-delay", 10*time.Minute, "the longest that a changed Secret takes to reach a Pod")
}

// complete checks the flags, and fills in what follows from them.
func (o *options) complete(namespace string) error {
	o.election.Namespace = cmp.Or(o.election.Namespace, namespace)
	switch {
	case len(o.storeAddrs) == 0:
		return errors.New("--store-addr is required")
	case len(o.limits.Namespaces) > 0 && len(o.limits.Ignored) > 0:
		return errors.New("give --source-namespaces or --ignore-namespaces, not both")
	case o.election.RetryPeriod <= 0 || o.election.RenewDeadline <= o.election.RetryPeriod || o.election.LeaseDuration <= o.election.RenewDeadline:
		return errors.New("--leader-election-retry-period, -renew-deadline and -lease-duration must be positive, and each longer than the one before")
	case !o.issue && !o.hasIdentityDir():
		return errors.New("--issue-certificates=false needs --identity-dir")
	case !o.issue && len(o.kinds()) == 0:
		return errors.New("there is nothing to do: --issue-certificates and every --enable-*-injectable are false")
	}
	_, gatesErr := o.merging()
	err := errors.Join(gatesErr,
		checkNames("--source-namespaces", validation.IsDNS1123Label, o.limits.Namespaces...),
		checkNames("--ignore-namespaces", validation.IsDNS1123Label, o.limits.Ignored...),
		checkNames("--leader-election-namespace", validation.IsDNS1123Label, o.election.Namespace),
	)
	if err != nil || !o.issue {
		return err
	}
	return errors.Join(o.checkLifetimes(), o.completeLeaves(namespace))
}

func (o *options) hasIdentityDir() bool { return o.identityDir.Value.String() != "" }

func (o *options) kinds() []inject.Kind {
	return slices.DeleteFunc(inject.Kinds(), func(kind inject.Kind) bool { return !*o.injectable[kind.Resource] })
}

func (o *options) merging() (merge bool, err error) {
	merge = true
	for gate, text := range o.gates {
		on, err := strconv.ParseBool(text)
		switch {
		case err != nil:
			return false, fmt.Errorf("--feature-gates: %s must be true or false, not %q", gate, text)
		case gate == "CAInjectorMerging":
			merge = on
		case !slices.Contains([]string{"ServerSideApply", "AllAlpha", "AllBeta"}, gate): // These do nothing in cainjector either.
			return false, fmt.Errorf("--feature-gates: there is no gate %q", gate)
		}
	}
	return merge, nil
}

func (o *options) checkLifetimes() error {
	switch p := o.policy; {
	case p.Propagation < time.Second:
		return errors.New("--propagation-delay must be at least 1s")
	case p.RenewBefore/3 < p.Propagation:
		return fmt.Errorf("--renewBefore (%s) must be at least three times --propagation-delay (%s), so that a rotation fits", p.RenewBefore, p.Propagation)
	case p.CALifetime <= p.RenewBefore || p.CALifetime-p.RenewBefore < 3*p.Propagation:
		return fmt.Errorf("--ca-lifetime (%s) must exceed --renewBefore (%s) by three times --propagation-delay (%s)", p.CALifetime, p.RenewBefore, p.Propagation)
	case p.LeafLifetime <= p.RenewBefore || p.LeafLifetime-p.RenewBefore < 3*p.Propagation:
		return fmt.Errorf("--certificate-lifetime (%s) must exceed --renewBefore (%s) by three times --propagation-delay (%s)", p.LeafLifetime, p.RenewBefore, p.Propagation)
	}
	return nil
}

func (o *options) completeLeaves(namespace string) error {
	problems := []error{checkNames("--caSecretName", validation.IsDNS1123Subdomain, o.policy.CASecret)}
	for _, entry := range o.identities {
		service, secret, named := strings.Cut(entry, "=")
		if !named {
			secret = "plimsoll-" + service + "-identity"
		}
		problems = append(problems, checkNames("--identities", validation.IsDNS1123Label, service))
		if named {
			problems = append(problems, checkNames("--identities", validation.IsDNS1123Subdomain, secret))
		}
		o.policy.Leaves = append(o.policy.Leaves, issuer.Identity(service, secret))
	}
	if o.webhookSecret != "" {
		// The first is the name that the API server checks.
		hosts := []string{o.webhookService + "." + namespace + ".svc", o.webhookService + "." + namespace, o.webhookService}
		o.policy.Leaves = append(o.policy.Leaves, issuer.Leaf{Secret: o.webhookSecret, Hosts: append(hosts, o.webhookHosts...)})
		problems = append(problems,
			checkNames("--tlsSecretName", validation.IsDNS1123Subdomain, o.webhookSecret),
			checkNames("--webhook-service", validation.IsDNS1123Label, o.webhookService),
			checkNames("--webhook-hosts", hostProblems, o.webhookHosts...))
	}
	if !o.hasIdentityDir() && !slices.ContainsFunc(o.policy.Leaves, func(l issuer.Leaf) bool { return l.Service == name }) {
		problems = append(problems, fmt.Errorf("--identities must include %s, unless --identity-dir is given", name))
	}
	secrets := o.policy.Secrets()
	for i, secret := range secrets {
		if slices.Contains(secrets[:i], secret) {
			problems = append(problems, fmt.Errorf("the Secret %s is named for two certificates", secret))
		}
	}
	return errors.Join(problems...)
}

func hostProblems(host string) []string {
	if net.ParseIP(host) != nil {
		return nil
	}
	return validation.IsDNS1123Subdomain(strings.ToLower(host))
}

func checkNames(flag string, problems func(string) []string, names ...string) error {
	for _, candidate := range names {
		if len(problems(candidate)) > 0 {
			return fmt.Errorf("%s: %q is not a valid name", flag, candidate)
		}
	}
	return nil
}
