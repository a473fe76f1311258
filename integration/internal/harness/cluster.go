package harness

import (
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"path/filepath"
	"slices"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/pki"
)

// Namespace is the one that Plimsoll's services run in.
const Namespace = "plimsoll"

// ClusterOptions changes what NewCluster sets up.
type ClusterOptions struct {
	APIServerFlags      []string // added last, so they win
	Bare                bool     // without Plimsoll's namespace, roles and CRDs
	NoAudit             bool
	AuthorizationConfig string // a file, in place of RBAC alone
	// ControllerManager runs one for as long as the cluster. See [Cluster.StartControllerManager].
	ControllerManager bool
	// ServiceAccounts gives Pods their tokens. Every Pod then needs a ServiceAccount, which only a controller makes.
	ServiceAccounts bool
}

// Cluster is an API server with RBAC, and its etcd.
type Cluster struct {
	Kubeconfig string       // of an administrator, the user "admin"
	Config     *rest.Config // the same, without a rate limit
	Client     *kube.Client // the same
	APIServer  *Process     // after Start, call WaitReady
	Etcd       *Process

	env      *Env
	url      string
	etcdURL  string
	kubectl  string
	dir      string
	auditLog string
	// controllers is the controller manager that ClusterOptions.ControllerManager starts, or nil.
	controllers *Process
}

// NewCluster starts a cluster for one test. Prefer [Env.Cluster].
func (e *Env) NewCluster(t T, options ClusterOptions) *Cluster {
	t.Helper()
	c := &Cluster{env: e, kubectl: e.kubernetesBinary(t, "kubectl"), dir: t.TempDir()}
	etcdURL, addr, token := c.startEtcd(t), e.Addr(t), rand.Text()
	c.url, c.etcdURL = "https://"+addr, etcdURL
	flags := c.apiServerFlags(t, addr, etcdURL, token)
	if options.AuthorizationConfig != "" {
		flags = append(flags, "--authorization-config="+options.AuthorizationConfig)
	} else {
		flags = append(flags, "--authorization-mode=RBAC")
	}
	if !options.ServiceAccounts {
		flags = append(flags, "--disable-admission-plugins=ServiceAccount")
	}
	if !options.NoAudit {
		c.auditLog = filepath.Join(c.dir, "audit.log")
		flags = append(flags, "--audit-log-path="+c.auditLog, "--audit-log-maxsize=0",
			"--audit-policy-file="+WriteFile(t, "audit.yaml", auditPolicy))
	}
	c.APIServer = StartProcess(t, e.kubernetesBinary(t, "kube-apiserver"), slices.Concat(flags, options.APIServerFlags)...)

	c.Kubeconfig = c.writeKubeconfig(t, token)
	c.connect(t)
	c.WaitReady(t)
	if !options.Bare {
		c.InstallRoles(t)
		c.InstallCRDs(t)
	}
	if options.ControllerManager {
		c.controllers = c.StartControllerManager(t)
	}
	return c
}

func (c *Cluster) connect(t T) {
	t.Helper()
	var err error
	c.Config, err = kube.Config(c.Kubeconfig, "test")
	Check(t, err)
	c.Config.QPS = -1
	c.Client, err = kube.New(c.Config)
	Check(t, err)
}

// StartControllerManager runs the garbage collector, Namespace deletion, the aggregation of ClusterRoles and any
// further controllers until the test ends. It does not wait for them. The garbage collector takes up to 30 seconds
// to notice a CRD that is installed later.
func (c *Cluster) StartControllerManager(t T, controllers ...string) *Process {
	t.Helper()
	controllers = append([]string{"garbagecollector", "namespace", "clusterrole-aggregation"}, controllers...)
	return StartProcess(t, c.env.kubernetesBinary(t, "kube-controller-manager"), "--kubeconfig="+c.Kubeconfig,
		"--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=500", "--controllers="+strings.Join(controllers, ","))
}

func (c *Cluster) startEtcd(t T) (url string) {
	t.Helper()
	url, peer := "http://"+c.env.Addr(t), "http://"+c.env.Addr(t)
	c.Etcd = StartProcess(t, c.env.etcd(t), "--data-dir="+c.etcdDir(), "--unsafe-no-fsync", "--log-level=error",
		"--quota-backend-bytes=8589934592", // Ten times the benchmark's crowd passes the default.
		"--listen-client-urls="+url, "--advertise-client-urls="+url,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)
	c.Etcd.AwaitURL(t, http.DefaultClient, url+"/readyz")
	return url
}

func (c *Cluster) apiServerFlags(t T, addr, etcdURL, adminToken string) []string {
	t.Helper()
	host, port, err := net.SplitHostPort(addr)
	Check(t, err)
	certs := c.env.IdentityDir(t, "apiserver")
	cert, key := filepath.Join(certs, pki.CertFile), filepath.Join(certs, pki.KeyFile)
	return []string{
		"--etcd-servers=" + etcdURL,
		"--bind-address=" + host, "--secure-port=" + port, "--advertise-address=" + host,
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=127.9.0.0/16",
		"--tls-cert-file=" + cert, "--tls-private-key-file=" + key,
		"--service-account-key-file=" + cert, "--service-account-signing-key-file=" + key,
		"--service-account-issuer=" + c.url,
		"--token-auth-file=" + WriteFile(t, "tokens.csv", adminToken+",admin,admin,system:masters\n"),
		"--allow-privileged",
	}
}

// WaitReady waits until the API server is ready and has made its built-in namespaces.
func (c *Cluster) WaitReady(t T) {
	t.Helper()
	for _, path := range []string{"/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system"} {
		c.APIServer.Await(t, "the API server to serve "+path, func() error {
			_, err := c.Client.Raw(context.Background(), http.MethodGet, path, nil, 1<<20)
			return err
		})
	}
}

// Resume starts an API server that was killed. It restarts the cluster's controller manager too, which backs off for
// long and cannot follow a restored etcd.
func (c *Cluster) Resume(t T) {
	t.Helper()
	if c.controllers != nil {
		c.controllers.Kill(t)
		defer c.controllers.Start(t)
	}
	c.APIServer.Start(t)
	c.WaitReady(t)
}

// ServiceKubeconfig returns a kubeconfig for the ServiceAccount plimsoll-<service>, with the chart's roles.
func (c *Cluster) ServiceKubeconfig(t T, service string) string {
	t.Helper()
	return c.accountKubeconfig(t, Namespace, "plimsoll-"+service)
}

func (c *Cluster) accountKubeconfig(t T, namespace, name string) string {
	t.Helper()
	ref := kube.Ref{
		Resource:  schema.GroupVersionResource{Version: "v1", Resource: "serviceaccounts"},
		Namespace: namespace, Name: name, Subresource: "token",
	}
	var reply authenticationv1.TokenRequest
	Check(t, c.Client.Create(context.Background(), ref, []byte(`{"spec": {"expirationSeconds": 86400}}`), &reply))
	return c.writeKubeconfig(t, reply.Status.Token)
}

// ServiceUser returns the user name that the API server knows a service by.
func ServiceUser(service string) string {
	return fmt.Sprintf("system:serviceaccount:%s:plimsoll-%s", Namespace, service)
}

func (c *Cluster) writeKubeconfig(t T, token string) string {
	t.Helper()
	const name = "test"
	path := filepath.Join(t.TempDir(), "kubeconfig")
	Check(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: c.url, CertificateAuthorityData: c.env.CA(t).PEM()}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path))
	return path
}
