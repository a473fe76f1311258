// Package kube is the services' light client for the API server: JSON in and out, no watch, no cache, and none
// of the generated clients, which cost a process about 13 MiB.
//
// A Client is safe for concurrent use and each call blocks until it is answered, for at most 30 seconds. Errors from
// the API server are those of k8s.io/apimachinery/pkg/api/errors. A call waits out any Retry-After that its path was given.
package kube

import (
	"errors"
	"fmt"
	"runtime"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/plimsoll-io/plimsoll/shared/version"
)

// The API server has its own fairness; this limit only stops a runaway loop.
const (
	requestsPerSecond = 500
	requestBurst      = 1000
)

// Config reads a kubeconfig file or, if none is named, the Pod's ServiceAccount. It never falls back to the user's
// default context, so that a service cannot act on a cluster by accident. The user agent is plimsoll-<service>.
func Config(kubeconfig, service string) (*rest.Config, error) {
	config, err := load(kubeconfig)
	if err != nil {
		return nil, err
	}
	config.UserAgent = fmt.Sprintf("plimsoll-%s/%s (%s/%s)", service, version.String(), runtime.GOOS, runtime.GOARCH)
	config.QPS, config.Burst = requestsPerSecond, requestBurst
	config.WarningHandlerWithContext = rest.NoWarnings{}
	return config, nil
}

func load(kubeconfig string) (*rest.Config, error) {
	if kubeconfig == "" {
		config, err := rest.InClusterConfig()
		if errors.Is(err, rest.ErrNotInCluster) {
			return nil, errors.New("not running in a Pod: name a cluster with --kubeconfig")
		}
		return config, err
	}
	file, err := (&clientcmd.ClientConfigLoadingRules{ExplicitPath: kubeconfig}).Load()
	if err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	config, err := clientcmd.NewDefaultClientConfig(*file, &clientcmd.ConfigOverrides{}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("--kubeconfig: %s has no current context with a cluster", kubeconfig)
	}
	if err != nil {
		return nil, fmt.Errorf("--kubeconfig: %s: %w", kubeconfig, err)
	}
	return config, nil
}
