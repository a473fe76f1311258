//go:build linux

package main

import (
	"context"
	"embed"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/pki"
)

//go:embed config
var configFiles embed.FS

// isolate.sh and the files in config/ have these addresses too.
const (
	nodeAddress      = "10.88.0.1"
	serviceRange     = "10.96.0.0/16"
	apiServerService = "10.96.0.1"

	configDir = harness.NodeDir + "/config/"
)

const usage = `The node is up. Ctrl-C removes it. In another terminal:

  %s
  plimsoll crds | kubectl create -f -
  helm install plimsoll deploy/helm/plimsoll --namespace plimsoll --create-namespace --wait

The first line opens a shell on the node, or runs its arguments there. Workloads can use the image %s.
`

// runInside starts Kubernetes, and reports whether the command succeeded. Without one it waits for ctx to end.
func runInside(ctx context.Context, t harness.T, images string, command []string) bool {
	began := time.Now()
	harness.Check(t, os.CopyFS(harness.NodeDir, configFiles))
	containerd := harness.StartProcess(t, "containerd", "--config="+configDir+"containerd.toml")
	cluster := startControlPlane(ctx, t)
	loadImages(ctx, t, containerd, images)
	startNode(t, cluster)
	t.Logf("Kubernetes started in %.0f s.", time.Since(began).Seconds())

	if len(command) == 0 {
		fmt.Printf(usage, os.Getenv(enterVariable), harness.PauseImage)
		<-ctx.Done()
		return true
	}
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	harness.Check(t, cmd.Start())
	return cmd.Wait() == nil
}

func startControlPlane(ctx context.Context, t harness.T) *harness.Cluster {
	env, certs := harness.NewEnv(), harness.NodeDir+"/pki"
	harness.Check(t, env.CA(t).WriteIdentity(certs, "apiserver", "127.0.0.1", nodeAddress, apiServerService, "kubernetes.default.svc"))
	cert, key := filepath.Join(certs, pki.CertFile), filepath.Join(certs, pki.KeyFile)
	// As under kubeadm, an approved CertificateSigningRequest makes a user.
	usersCA, usersKey := filepath.Join(certs, "users-ca.crt"), filepath.Join(certs, "users-ca.key")
	harness.Check(t, exec.CommandContext(ctx, "openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=users", "-out", usersCA, "-keyout", usersKey).Run())
	cluster := env.NewCluster(t, harness.ClusterOptions{Bare: true, NoAudit: true, ServiceAccounts: true, APIServerFlags: []string{
		"--bind-address=0.0.0.0", "--advertise-address=" + nodeAddress, "--endpoint-reconciler-type=lease",
		"--service-cluster-ip-range=" + serviceRange, "--tls-cert-file=" + cert, "--tls-private-key-file=" + key, "--client-ca-file=" + usersCA,
		"--service-account-key-file=" + cert,
		"--authorization-mode=Node", "--enable-admission-plugins=NodeRestriction", "--kubelet-preferred-address-types=InternalIP",
	}})
	harness.Check(t, os.Symlink(cluster.Kubeconfig, harness.NodeKubeconfig))

	// With their usual identities, the controllers are to policies what they are in any cluster.
	harness.StartProcess(t, "kube-controller-manager", "--kubeconfig="+kubeconfigOf(t, cluster, "system:kube-controller-manager"),
		"--use-service-account-credentials", "--root-ca-file="+filepath.Join(certs, pki.CAFile), "--leader-elect=false", "--secure-port=0",
		"--cluster-signing-cert-file="+usersCA, "--cluster-signing-key-file="+usersKey, "--service-account-private-key-file="+key,
		"--flex-volume-plugin-dir=/var/lib/kubelet/volume-plugins", "--kube-api-qps=200", "--kube-api-burst=200")
	harness.StartProcess(t, "kube-scheduler", "--kubeconfig="+kubeconfigOf(t, cluster, "system:kube-scheduler"), "--leader-elect=false", "--secure-port=0")
	return cluster
}

// kubeconfigOf has the administrator act as another user.
func kubeconfigOf(t harness.T, cluster *harness.Cluster, user string, groups ...string) string {
	config, err := clientcmd.LoadFromFile(cluster.Kubeconfig)
	harness.Check(t, err)
	for _, admin := range config.AuthInfos {
		admin.Impersonate, admin.ImpersonateGroups = user, groups
	}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	harness.Check(t, clientcmd.WriteToFile(*config, path))
	return path
}

func loadImages(ctx context.Context, t harness.T, containerd *harness.Process, folder string) {
	containerd.Await(t, "containerd to answer", func() error { return exec.CommandContext(ctx, "ctr", "version").Run() })
	tarballs, err := filepath.Glob(filepath.Join(folder, "*.tar"))
	harness.Check(t, err)
	if len(tarballs) == 0 {
		t.Fatalf("%s has no images: run `make node`", folder)
	}
	for _, tarball := range tarballs {
		harness.LoadImages(t, tarball)
	}
}

func startNode(t harness.T, cluster *harness.Cluster) {
	kubelet := harness.StartProcess(t, "kubelet", "--config="+configDir+"kubelet.yaml", "--node-ip="+nodeAddress,
		"--kubeconfig="+kubeconfigOf(t, cluster, "system:node:kind-control-plane", "system:nodes"))
	// Zeros leave the machine's settings alone.
	proxy := harness.StartProcess(t, "kube-proxy", "--kubeconfig="+kubeconfigOf(t, cluster, "system:kube-proxy"), "--proxy-mode=nftables",
		"--conntrack-max-per-core=0", "--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0", "--oom-score-adj=0")
	dns := harness.StartProcess(t, "coredns", "-conf", configDir+"Corefile")

	kubelet.Await(t, "the node to be ready", func() error {
		_, err := cluster.Kubectl("", "wait", "--for=condition=Ready", "--timeout=5s", "node/kind-control-plane")
		return err
	})
	proxy.Await(t, "kube-proxy to route the API server's Service", func() error {
		_, err := cluster.Kubectl("", "--server=https://"+apiServerService, "--request-timeout=2s", "get", "serviceaccount", "default")
		return err
	})
	dns.Await(t, "CoreDNS to be ready", func() error {
		_, err := harness.Get(http.DefaultClient, "http://"+nodeAddress+":8181/ready")
		return err
	})
}
