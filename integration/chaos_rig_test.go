package integration

import (
	"fmt"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/imagetest"
	"github.com/plimsoll-io/plimsoll/shared/pki"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

const (
	chaosNamespace = "shop"
	replicaCount   = 2
)

// suiteRig is every service with two replicas, on certificates that cert-injector issues.
type suiteRig struct {
	admissionRig

	replicas   []replica
	stores     *harness.Proxy
	injection  injectorRig
	decryption decryptionRig
	registry   *imagetest.Registry
	// replacedCA is set to firstCA once a rotation has been asked for.
	firstCA, replacedCA []byte

	// herd are further subscribers, each with a connection of its own, to the versions of the ConfigMaps in chaosNamespace.
	herd []*storeclient.View[string]
	// deafStores counts the stores that have a subscriber that does not read.
	deafStores atomic.Int32
}

type replica struct {
	*harness.Service

	name string
}

func (r replica) String() string { return r.name }

func startSuiteRig(t *testing.T) *suiteRig {
	t.Helper()
	cluster := env.NewCluster(t, harness.ClusterOptions{ControllerManager: true})
	cluster.MustKubectl(t, "", "create", "namespace", chaosNamespace)
	r := &suiteRig{admissionRig: admissionRig{Cluster: cluster, namespace: chaosNamespace}, stores: env.StartProxy(t)}
	r.injection = injectorRig{cluster, chaosNamespace}
	store, webhooks, inbox := &harness.Service{Addr: r.stores.Addr}, env.StartProxy(t), env.StartHeadless(t)
	two := func(name string, front *harness.Proxy, launch func() *harness.Service) (last *harness.Service) {
		for i := range replicaCount {
			last = launch()
			r.replicas = append(r.replicas, replica{last, fmt.Sprintf("%s-%d", name, i)})
			if front != nil {
				front.Add(last)
			}
		}
		return last
	}
	mount := func(secret string) string { return pkiRig{cluster, harness.Namespace}.mount(t, secret, time.Second) }
	identity := func(service string) string { return "--identity-dir=" + mount("plimsoll-"+service+"-identity") }

	two("cert-injector", nil, func() *harness.Service {
		return env.LaunchCertInjector(t, cluster, store.Addr, "--identity-dir=", "--issue-certificates", "--webhook-hosts=127.0.0.1", "--propagation-delay=5s")
	})
	two("store", r.stores, func() *harness.Service { return env.LaunchStore(t, cluster, identity("store")) })
	verifiers := env.StartProxy(t)
	r.registry = startRegistry(t)
	two("image-verifier", verifiers, func() *harness.Service {
		return env.StartImageVerifier(t, cluster, r.registry.CAFile, identity("image-verifier"), "--shutdown-delay=1s")
	})
	r.admission = two("admission", webhooks, func() *harness.Service {
		dir := mount(pkiWebhook)
		return env.LaunchAdmission(t, cluster, []*harness.Service{store}, identity("admission"), "--webhook-url=https://"+webhooks.Addr,
			"--tls-cert-file="+filepath.Join(dir, pki.CertFile), "--tls-private-key-file="+filepath.Join(dir, pki.KeyFile),
			"--webhook-ca-file="+filepath.Join(dir, pki.CAFile), "--background-addr="+inbox.Target, "--cleanup-service-account=plimsoll-cleanup",
			"--image-verifier-addr="+verifiers.Addr, "--shutdown-delay=1s")
	})
	two("background", nil, func() *harness.Service {
		return inbox.Add(func(addr string) *harness.Service {
			return env.StartBackground(t, cluster, store, identity("background"), "--addr="+addr, "--image-verifier-addr="+verifiers.Addr)
		})
	})
	two("cleanup", nil, func() *harness.Service { return env.LaunchCleanup(t, cluster, store, identity("cleanup")) })
	service := two("decryption", nil, func() *harness.Service { return env.LaunchDecryption(t, cluster, store, nil, identity("decryption")) })
	for _, replica := range r.replicas {
		replica.WaitReady(t)
	}
	r.decryption = decryptionRig{Cluster: cluster, service: service}.in(t, chaosNamespace)
	r.firstCA = pkiRig{cluster, harness.Namespace}.awaitSettled(t, nil)
	return r
}
