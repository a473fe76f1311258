package harness

import (
	"path/filepath"
	"slices"
	"strconv"

	"github.com/plimsoll-io/plimsoll/shared/pki"
)

// StartStore starts a store and waits until it is ready. Without a cluster, pass --policies.
func (e *Env) StartStore(t T, cluster *Cluster, args ...string) *Service {
	t.Helper()
	s := e.LaunchStore(t, cluster, args...)
	s.WaitReady(t)
	return s
}

// LaunchStore is StartStore without the wait.
func (e *Env) LaunchStore(t T, cluster *Cluster, args ...string) *Service {
	t.Helper()
	return e.launch(t, "store", cluster, nil, func(s *Service) []string { return append([]string{"--addr=" + s.Addr}, args...) })
}

// StartAdmission starts admission and waits until it is ready. Without a cluster it is standalone. With one it
// registers its own URL as the webhook, unless args hold `--webhook-url=`, and the webhook configurations and
// Leases are deleted when the test ends.
func (e *Env) StartAdmission(t T, cluster *Cluster, stores []*Service, args ...string) *Service {
	t.Helper()
	s := e.LaunchAdmission(t, cluster, stores, args...)
	s.WaitReady(t)
	return s
}

// LaunchAdmission is StartAdmission without the wait.
func (e *Env) LaunchAdmission(t T, cluster *Cluster, stores []*Service, args ...string) *Service {
	t.Helper()
	if cluster != nil {
		t.Cleanup(func() { cluster.RemoveWebhooksAndLeases(t) })
	}
	return e.launch(t, "admission", cluster, nil, func(s *Service) []string {
		flags := []string{
			"--addr=" + s.Addr, "--cleanup-service-account=",
			"--tls-cert-file=" + filepath.Join(s.IdentityDir, pki.CertFile),
			"--tls-private-key-file=" + filepath.Join(s.IdentityDir, pki.KeyFile),
		}
		for _, store := range stores {
			flags = append(flags, "--store-addr="+store.Addr)
		}
		if cluster == nil {
			flags = append(flags, "--standalone")
		} else {
			flags = append(flags, "--webhook-url="+s.URL(), "--webhook-ca-file="+filepath.Join(s.IdentityDir, pki.CAFile))
		}
		return slices.Concat(flags, e.AdmissionFlags, args)
	})
}

// StartBackground starts the background service and waits until it is ready.
func (e *Env) StartBackground(t T, cluster *Cluster, store *Service, args ...string) *Service {
	t.Helper()
	t.Cleanup(func() { cluster.RemoveBackgroundLease(t) })
	s := e.launch(t, "background", cluster, nil, func(s *Service) []string {
		return append([]string{"--addr=" + s.Addr, "--store-addr=" + store.Addr}, args...)
	})
	s.WaitReady(t)
	return s
}

// StartImageVerifier starts the image verifier and waits until it is ready. Without a cluster it is standalone. It trusts the
// CAs in caFile, if that is given. Pass its Addr to the other services as --image-verifier-addr.
func (e *Env) StartImageVerifier(t T, cluster *Cluster, caFile string, args ...string) *Service {
	t.Helper()
	var wrapper []string
	if caFile != "" {
		wrapper = []string{"env", "SSL_CERT_FILE=" + caFile}
	}
	s := e.launch(t, "image-verifier", cluster, wrapper, func(s *Service) []string {
		return append([]string{"--addr=" + s.Addr, "--standalone=" + strconv.FormatBool(cluster == nil)}, args...)
	})
	s.name = "plimsoll-image-verifier"
	s.WaitReady(t)
	return s
}

// StartCleanup starts the cleanup service and waits until it is ready.
func (e *Env) StartCleanup(t T, cluster *Cluster, store *Service, args ...string) *Service {
	t.Helper()
	s := e.LaunchCleanup(t, cluster, store, args...)
	s.WaitReady(t)
	return s
}

// LaunchCleanup is StartCleanup without the wait.
func (e *Env) LaunchCleanup(t T, cluster *Cluster, store *Service, args ...string) *Service {
	t.Helper()
	t.Cleanup(func() { _ = cluster.removeLease("cleanup") }) // The test may have stopped the API server.
	return e.launch(t, "cleanup", cluster, nil, withStore(store.Addr, args))
}

// LaunchDecryption starts decryption without waiting for it. wrapper, if given, is a command that executes its arguments.
func (e *Env) LaunchDecryption(t T, cluster *Cluster, store *Service, wrapper []string, args ...string) *Service {
	t.Helper()
	t.Cleanup(func() { cluster.RemoveDecryptionLease(t) })
	return e.launch(t, "decryption", cluster, wrapper, withStore(store.Addr, args))
}

// LaunchCertInjector starts cert-injector without waiting for it. It has an identity from the harness's CA, unless
// args hold `--identity-dir=`, and issues no certificates, unless they hold `--issue-certificates`.
func (e *Env) LaunchCertInjector(t T, cluster *Cluster, storeAddr string, args ...string) *Service {
	t.Helper()
	return e.launch(t, "cert-injector", cluster, nil, withStore(storeAddr, append([]string{"--issue-certificates=false"}, args...)))
}

func withStore(addr string, args []string) func(*Service) []string {
	return func(*Service) []string { return append([]string{"--store-addr=" + addr}, args...) }
}

// launch starts a service under its own roles, with the flags that all services take and then its own.
func (e *Env) launch(t T, name string, cluster *Cluster, wrapper []string, ownFlags func(*Service) []string) *Service {
	t.Helper()
	binary := e.Binary(t, "plimsoll-"+name)
	s := &Service{Addr: e.Addr(t), OpsAddr: e.Addr(t), IdentityDir: e.IdentityDir(t, name)}
	flags := []string{"--ops-addr=" + s.OpsAddr, "--identity-dir=" + s.IdentityDir, "--namespace=" + Namespace, "--log-format=text", "--shutdown-delay=0"}
	if cluster != nil {
		flags = append(flags, "--kubeconfig="+cluster.ServiceKubeconfig(t, name))
	}
	if wrapper == nil && e.Wrap != nil {
		wrapper = e.Wrap(t, name)
	}
	line := slices.Concat(wrapper, []string{binary}, flags, ownFlags(s))
	s.Process = StartProcess(t, line[0], line[1:]...)
	return s
}
