package integration

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/imageverify/imagetest"
)

// imagesRig has two replicas of the verifier behind a proxy, and a policy that demands cosign's key for one registry.
type imagesRig struct {
	admissionRig

	verifiers []*harness.Service
	registry  *imagetest.Registry
	cosign    *cosign
}

func TestImagesAreVerified(t *testing.T) {
	cluster, front := env.Cluster(t), env.StartProxy(t)
	r := &imagesRig{registry: startRegistry(t)}
	r.cosign = newCosign(t, r.registry)
	for range 2 {
		verifier := env.StartImageVerifier(t, cluster, r.registry.CAFile)
		r.verifiers = append(r.verifiers, verifier)
		front.Add(verifier)
	}
	r.admissionRig = startAdmissionRig(t, cluster, "--image-verifier-addr="+front.Addr)
	old := pushImage(r.registry, "old")
	r.MustKubectl(t, "", "run", "old", "--image="+old.Tagged+"@"+old.Digest, "--namespace="+r.namespace)
	r.enforce(t, harness.SignedImagesPolicy("signed", r.registry.Host, r.cosign.publicKey))
	r.awaitImage(t, old.Tagged, imageUnverified)

	t.Run("signatures", r.checkSignatures)
	t.Run("reports", func(t *testing.T) { r.checkReports(t, front.Addr) })
	t.Run("a private registry", r.checkPrivateRegistry)
	t.Run("a slow registry", r.checkSlowRegistry)
	t.Run("restarts", r.checkRestarts)
}

func (r *imagesRig) refusal(image, text string) error {
	_, err := tryImage(r.Cluster, r.namespace, image)
	return admissionRefusal(err, text)
}

func (r *imagesRig) awaitImage(t *testing.T, image, refusal string) {
	t.Helper()
	harness.Eventually(t, "the verdict on "+image, func() error { return r.refusal(image, refusal) })
}

func (r *imagesRig) awaitPinned(t *testing.T, image imagetest.Image, pullSecrets ...corev1.LocalObjectReference) {
	t.Helper()
	harness.Eventually(t, image.Tagged+" to be pinned", func() error { return imagePinned(r.Cluster, r.namespace, image, pullSecrets...) })
}

func (r *imagesRig) checkSignatures(t *testing.T) {
	for layout, flags := range map[string][]string{
		"bundle":   nil,
		"tags":     {"--new-bundle-format=false"},
		"referrer": {"--new-bundle-format=false", "--registry-referrers-mode=oci-1-1"},
	} {
		signed := r.cosign.sign(t, pushImage(r.registry, layout), flags...)
		r.awaitPinned(t, signed)
		forged := pushImage(r.registry, "forged-"+layout)
		forged.Sign(imagetest.NewKey(), imagetest.Layout(layout), nil)
		harness.Check(t, r.refusal(forged.Tagged, imageUnverified+" "+forged.Tagged))

		// For a while the tag may still give the signed digest, but never the one that it has moved to.
		moved := r.registry.Push("shop/"+layout, "v1", `{"config": {"User": "root"}}`)
		if err := imagePinned(r.Cluster, r.namespace, signed); err != nil {
			harness.Check(t, admissionRefusal(err, imageUnverified))
		}
		harness.Check(t, r.refusal(moved.Tagged+"@"+moved.Digest, imageUnverified))
	}
	harness.Check(t, r.refusal(pushImage(r.registry, "unsigned").Tagged, imageUnverified))

	// Where nothing is pinned, a moved tag must be seen at once.
	registry, key := startRegistry(t), imagetest.NewKey()
	r.enforce(t, harness.SignedImagesPolicy("unpinned", registry.Host, key.PEM, `"mutateDigest": false`, `"verifyDigest": false`))
	r.awaitImage(t, pushImage(registry, "unsigned").Tagged, imageUnverified)
	image := pushImage(registry, "web")
	image.Sign(key, imagetest.Bundle, nil)
	harness.Check(t, r.refusal(image.Tagged, ""))
	registry.Push("shop/web", "v1", `{"config": {"User": "root"}}`)
	harness.Check(t, r.refusal(image.Tagged, imageUnverified))
}

func (r *imagesRig) checkReports(t *testing.T, verifierAddr string) {
	r.MustKubectl(t, "", "run", "new", "--image="+r.cosign.sign(t, pushImage(r.registry, "new")).Tagged, "--namespace="+r.namespace)
	lookupAggregateRoles(t, r.Cluster)
	env.StartBackground(t, r.Cluster, r.store, "--image-verifier-addr="+verifierAddr)
	for pod, result := range map[string]string{"old": "fail", "new": "pass"} {
		r.awaitField(t, "policyreports", "{.items[?(@.scope.name=='"+pod+"')].results[?(@.policy=='signed')].result}", result)
	}

	policy := harness.WriteFile(t, "policy.json", harness.SignedImagesPolicy("signed", r.registry.Host, r.cosign.publicKey))
	scan := []string{"scan", policy, "--kubeconfig=" + r.Kubeconfig, "--namespace=" + r.namespace, "--detailed-results"}
	runWithRegistry(t, r.registry, 1, "no registry is contacted without --registry", scan...)
	runWithRegistry(t, r.registry, 1, "pass: 1, fail: 1, warn: 0, error: 0", append(scan, "--registry")...)
	runWithRegistry(t, r.registry, 1, "pass: 1, fail: 1, warn: 0, error: 0", append(scan, "--lookup-allow-registries="+r.registry.Host)...)
	runWithRegistry(t, r.registry, 1, "--lookup-allow-registries", append(scan, "--lookup-allow-registries="+startRegistry(t).Host)...)
}

func (r *imagesRig) checkPrivateRegistry(t *testing.T) {
	registry, key := startRegistry(t), imagetest.NewKey()
	registry.Intercept(func(w http.ResponseWriter, request *http.Request) bool {
		if user, password, _ := request.BasicAuth(); user == "ann" && password == "hunter2" {
			return false
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
		return true
	})
	image := pushImage(registry, "private")
	image.Sign(key, imagetest.Tags, nil)
	login := func(namespace, name string) string {
		return fmt.Sprintf(`{apiVersion: v1, kind: Secret, type: kubernetes.io/dockerconfigjson, metadata: {namespace: %s, name: %s},
  stringData: {.dockerconfigjson: '{"auths": {%q: {"username": "ann", "password": "hunter2"}}}', tls.crt: ""}}`, namespace, name, registry.Host)
	}
	r.Apply(t, strings.Join([]string{
		"---", login(harness.Namespace, "login"), "---", login(r.namespace, "pull"), "---", login(r.namespace, "granted"),
		"---", strings.Replace(login(harness.Namespace, "certificate"), "tls.crt", "tls.key", 1),
	}, "\n"))
	r.MustKubectl(t, "", "create", "role", "pull", "--verb=get", "--resource=secrets", "--resource-name=granted", "--namespace="+r.namespace)
	r.MustKubectl(t, "", "create", "rolebinding", "pull", "--role=pull", "--user="+harness.ServiceUser("image-verifier"), "--namespace="+r.namespace)

	r.enforce(t, harness.SignedImagesPolicy("private", registry.Host, key.PEM))
	r.awaitImage(t, image.Tagged, "denied the request")
	r.awaitPinned(t, image, corev1.LocalObjectReference{Name: "granted"})
	// What one Pod's login has shown is not shown to a Pod without it.
	harness.Check(t, r.refusal(image.Tagged, "denied the request"))
	harness.Check(t, admissionRefusal(imagePinned(r.Cluster, r.namespace, image, corev1.LocalObjectReference{Name: "pull"}), "denied the request"))

	r.enforce(t, harness.SignedImagesPolicy("private", registry.Host, key.PEM, `"imageRegistryCredentials": {"secrets": ["certificate"]}`))
	r.awaitImage(t, image.Tagged, "which no policy may use")
	r.enforce(t, harness.SignedImagesPolicy("private", registry.Host, key.PEM, `"imageRegistryCredentials": {"secrets": ["login"]}`))
	r.awaitPinned(t, image)
}

func (r *imagesRig) checkSlowRegistry(t *testing.T) {
	registry, key := startRegistry(t), imagetest.NewKey()
	r.enforce(t, harness.SignedImagesPolicy("slow", registry.Host, key.PEM))
	r.enforce(t, admissionNoHostPID("host-pid", "Enforce"))
	r.awaitPod(t, "Host PID is not allowed", "hostPID")
	r.awaitImage(t, pushImage(registry, "unsigned").Tagged, imageUnverified)
	quick, slow := r.cosign.sign(t, pushImage(r.registry, "quick")), pushImage(registry, "slow")
	slow.Sign(key, imagetest.Bundle, nil)

	arrived, gate := make(chan struct{}), make(chan struct{})
	arrive, release := sync.OnceFunc(func() { close(arrived) }), sync.OnceFunc(func() { close(gate) })
	registry.Intercept(func(http.ResponseWriter, *http.Request) bool {
		arrive()
		<-gate
		return false
	})
	var waiting sync.WaitGroup
	defer waiting.Wait()
	defer release()
	for range 20 {
		waiting.Go(func() { _, _ = tryImage(r.Cluster, r.namespace, slow.Tagged) }) // These may time out on a loaded machine.
	}
	select {
	case <-arrived:
	case <-time.After(harness.Patience):
		t.Fatal("the slow registry was never asked")
	}
	harness.Check(t, imagePinned(r.Cluster, r.namespace, quick))
	r.expectPod(t, "Host PID is not allowed", "hostPID")
	release()
	r.awaitPinned(t, slow)
}

func (r *imagesRig) checkRestarts(t *testing.T) {
	registry, key := startRegistry(t), imagetest.NewKey()
	r.enforce(t, harness.SignedImagesPolicy("uncached", registry.Host, key.PEM, `"useCache": false`))
	image := pushImage(registry, "web")
	image.Sign(key, imagetest.Bundle, nil)
	r.awaitPinned(t, image)

	var sent atomic.Int32
	stopLoad := sync.OnceFunc(pkiRepeat(10*time.Millisecond, func() {
		if err := imagePinned(r.Cluster, r.namespace, image); err != nil {
			t.Errorf("during a restart: %v", err)
		}
		sent.Add(1)
	}))
	defer stopLoad()
	awaitRequests := func() {
		want := sent.Load() + 2
		harness.Eventually(t, "more requests", func() error {
			if sent.Load() < want {
				return errors.New("too few have ended")
			}
			return nil
		})
	}
	// Admission moves to the other replica each time, so every step hits the one in use, or leaves it the only one.
	for _, end := range []func(*harness.Service, harness.T){(*harness.Service).Stop, (*harness.Service).Kill} {
		for _, verifier := range r.verifiers {
			end(verifier, t)
			awaitRequests()
			verifier.Start(t)
			verifier.WaitReady(t)
		}
	}
	stopLoad()

	for _, verifier := range r.verifiers {
		verifier.Stop(t)
	}
	harness.Check(t, r.refusal(image.Tagged, "the image verifier cannot be reached"))
	r.expectPod(t, "")
	r.awaitCondition(t, "clusterpolicy/uncached", "Ready", "True", "Unreachable: admission cannot read an image")
	r.verifiers[0].Start(t)
	r.awaitPinned(t, image)
	r.awaitField(t, "clusterpolicy/uncached", "{.status.conditions[*].message}", "Ready")
}
