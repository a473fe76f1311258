// Package live connects the CLI to a cluster as kubectl would, for reading only.
package live

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
	"github.com/plimsoll-io/plimsoll/shared/version"
)

const (
	requestsPerSecond = 100
	discoveryTimeout  = 30 * time.Second
)

// Flags choose the cluster.
type Flags struct{ kubeconfig, context string }

// Register adds --kubeconfig and --context.
func (f *Flags) Register(flags *pflag.FlagSet) {
	flags.StringVar(&f.kubeconfig, "kubeconfig", "", "kubeconfig `file`; by default $KUBECONFIG or ~/.kube/config")
	flags.StringVar(&f.context, "context", "", "the kubeconfig's `context` to use; by default its current one")
}

// Cluster is an API server that has answered.
type Cluster struct {
	// Client refuses to send anything that could change the cluster.
	Client    *kube.Client
	Server    string
	Discovery storeclient.Discovery
}

// Given reports whether a flag names the cluster.
func (f *Flags) Given() bool { return f.kubeconfig+f.context != "" }

func (f *Flags) loader() clientcmd.ClientConfig {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = f.kubeconfig
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: f.context})
}

// Namespace returns the one that the context names, if it does and can be read.
func (f *Flags) Namespace() string {
	raw, _ := f.loader().RawConfig() // Config reports the error.
	if chosen := raw.Contexts[cmp.Or(f.context, raw.CurrentContext)]; chosen != nil {
		return chosen.Namespace
	}
	return ""
}

// Config reads the kubeconfig.
func (f *Flags) Config() (*rest.Config, error) {
	config, err := f.loader().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no kubeconfig names a cluster; give one with --kubeconfig")
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config.UserAgent = "plimsoll/" + version.String()
	config.QPS, config.Burst = requestsPerSecond, requestsPerSecond
	config.WarningHandlerWithContext = rest.NoWarnings{}
	return config, nil
}

// Connect reads the kubeconfig and the cluster's discovery.
func (f *Flags) Connect(ctx context.Context) (*Cluster, error) {
	config, err := f.Config()
	if err != nil {
		return nil, err
	}
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return newReadOnly(next) })

	c := &Cluster{Server: config.Host}
	if c.Client, err = kube.New(config); err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	if c.Discovery, err = discover(ctx, config); err != nil {
		return nil, fmt.Errorf("asking %s what it serves: %w", c.Server, err)
	}
	return c, nil
}

func discover(ctx context.Context, config *rest.Config) (found storeclient.Discovery, err error) {
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return found, err
	}
	ctx, cancel := context.WithTimeout(ctx, discoveryTimeout)
	defer cancel()
	_, lists, err := client.ServerGroupsAndResourcesWithContext(ctx)
	if partial, ok := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); ok {
		for failed := range partial.Groups {
			found.Failed = append(found.Failed, failed.String())
		}
		slices.Sort(found.Failed)
	} else if err != nil {
		return found, err
	}
	for _, list := range lists {
		in := schema.FromAPIVersionAndKind(list.GroupVersion, "")
		for _, r := range list.APIResources {
			if !strings.Contains(r.Name, "/") {
				found.Resources = append(found.Resources, storeclient.APIResource{
					Group: in.Group, Version: in.Version, Kind: r.Kind, Plural: r.Name, Namespaced: r.Namespaced, Verbs: r.Verbs,
				})
			}
		}
	}
	return found, nil
}

// readOnly refuses every request that could change something, because a policy's API calls run with the user's own rights.
type readOnly struct {
	next http.RoundTripper
	// execOrProxy matches the subresources for which even a GET acts inside a Pod or on a Node.
	execOrProxy *regexp.Regexp
}

func newReadOnly(next http.RoundTripper) readOnly {
	return readOnly{
		next:        next,
		execOrProxy: regexp.MustCompile(`/api/v1/(namespaces/[^/]+/(pods|services)|nodes)/[^/]+/(exec|attach|portforward|proxy)(/|$)`),
	}
}

func (r readOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	path := request.URL.Path
	// A proxy such as Rancher puts a prefix before the API server's own paths.
	isReview := policy.IsReviewPath(path[max(0, strings.LastIndex(path, "/apis/")):])
	if !r.execOrProxy.MatchString(path) && (request.Method == http.MethodGet || request.Method == http.MethodPost && isReview) {
		return r.next.RoundTrip(request)
	}
	if request.Body != nil {
		_ = request.Body.Close() // Nothing was read from it.
	}
	return nil, errors.New("this command only reads, and that request could change something")
}
