// Package up is `plimsoll up`: it runs services as child processes, with throwaway certificates.
//
// Services start in order, each once the one before is ready, and stop in reverse. Each child holds a pipe from this
// process as its standard input and shuts down when that closes, so none outlives it even after a SIGKILL.
package up

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/validation"
)

type options struct {
	policies    string
	kubeconfig  string
	namespace   string
	services    []string
	webhookHost string
	stateDir    string
	settings    []string
}

// Command returns the command.
func Command() *cobra.Command {
	var o options
	command := &cobra.Command{
		Use:   "up (--policies DIR | --kubeconfig FILE)",
		Short: "Run Plimsoll's services on this machine",
		Long: "Run Plimsoll's services as child processes with throwaway certificates, on a folder of policies or\n" +
			"against a cluster. A service that dies is restarted. Ctrl-C stops them all.",
		Example: "  plimsoll up --policies ./policies\n" +
			"  plimsoll up --kubeconfig ~/.kube/config --webhook-host host.docker.internal",
		Args:         cobra.NoArgs,
		SilenceUsage: true,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := o.validate(); err != nil {
				return err
			}
			signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
			if !signal.Ignored(syscall.SIGHUP) { // nohup
				signals = append(signals, syscall.SIGHUP)
			}
			ctx, stop := signal.NotifyContext(command.Context(), signals...)
			defer stop()
			// After the first signal, a second one ends the process at once.
			context.AfterFunc(ctx, stop)
			return run(ctx, o, command.OutOrStdout(), command.ErrOrStderr())
		},
	}
	flags := command.Flags()
	flags.StringVar(&o.policies, "policies", "", "serve the policies in this `folder`, with no cluster")
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "run against the current context of this kubeconfig `file`")
	flags.StringVar(&o.namespace, "namespace", "plimsoll", "`namespace` for the services' Leases; created if missing")
	flags.StringSliceVar(&o.services, "services", []string{storeName, admissionName}, "`names` of the services to run; the store always runs")
	flags.StringVar(&o.webhookHost, "webhook-host", "", "register webhooks that reach this machine at `host`, and remove them on exit")
	flags.StringVar(&o.stateDir, "state-dir", "", "write <service>.log, ca.crt and up.json to this `folder`")
	flags.StringArrayVar(&o.settings, "set", nil, "pass a flag to a service, as `SERVICE.FLAG=VALUE`; repeatable")
	return command
}

func (o *options) validate() error {
	controller := slices.IndexFunc(controllerNames(), o.runs)
	switch {
	case o.policies == "" && o.kubeconfig == "":
		return errors.New("name a folder of policies with --policies, or a cluster with --kubeconfig")
	case o.policies != "" && o.kubeconfig != "":
		return errors.New("--policies runs without a cluster, so it cannot go with --kubeconfig")
	case o.webhookHost != "" && o.kubeconfig == "":
		return errors.New("--webhook-host needs a cluster to register with: add --kubeconfig")
	case o.kubeconfig == "" && controller >= 0:
		return fmt.Errorf("%s needs a cluster: use --kubeconfig", controllerNames()[controller])
	case o.webhookHost != "" && !o.runs(admissionName):
		return errors.New("--webhook-host needs admission among --services")
	case o.webhookHost != "" && !validHost(o.webhookHost):
		return fmt.Errorf("--webhook-host: %q is not a host name or IP address; leave out the scheme and port", o.webhookHost)
	case len(validation.IsDNS1123Label(o.namespace)) > 0:
		return fmt.Errorf("--namespace: %q is not a namespace name", o.namespace)
	}
	for _, name := range o.services {
		if !slices.Contains(serviceNames(), name) {
			return fmt.Errorf("--services: there is no service %q; choose from %s", name, strings.Join(serviceNames(), ", "))
		}
	}
	for _, setting := range o.settings {
		if err := o.validateSetting(setting); err != nil {
			return fmt.Errorf("--set %s: %w", setting, err)
		}
	}
	if o.policies != "" {
		return readableFolder(o.policies)
	}
	return nil
}

func (o *options) validateSetting(setting string) error {
	key, _, hasValue := strings.Cut(setting, "=")
	service, flag, _ := strings.Cut(key, ".")
	switch {
	case !hasValue || flag == "" || strings.HasPrefix(flag, "-"):
		return errors.New("write it as SERVICE.FLAG=VALUE, such as admission.log-level=debug")
	case !o.runs(service):
		return fmt.Errorf("%q is not among --services", service)
	case slices.Contains([]string{"addr", "api-addr", "ops-addr", "identity-dir", "supervised"}, flag):
		return fmt.Errorf("--%s is chosen by `plimsoll up`", flag)
	}
	return nil
}

func (o *options) runs(service string) bool {
	named := func(name string) bool { return slices.Contains(o.services, name) }
	// The verifier only answers other services, so it brings admission if none of them is named.
	if service == admissionName && named(verifierName) && !slices.ContainsFunc(verifierCallers(), named) {
		return true
	}
	return service == storeName || named(service)
}

func validHost(host string) bool {
	if ip, err := netip.ParseAddr(host); err == nil {
		return ip.Zone() == "" && !ip.IsUnspecified()
	}
	return len(validation.IsDNS1123Subdomain(strings.ToLower(host))) == 0
}

func readableFolder(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("--policies: %w", err)
	}
	defer dir.Close()
	if _, err := dir.ReadDir(1); err != nil && !errors.Is(err, io.EOF) {
		return fmt.Errorf("--policies must be a folder: %w", err)
	}
	return nil
}
