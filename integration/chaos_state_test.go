package integration

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/encryption/razee"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

// state is the cluster and the suite at one moment.
type state struct {
	// objects are named as for at. A report has the name of its Pod.
	objects map[string]storedObject
	// herd has each fresh subscriber's resourceVersions, by name.
	herd []map[string]string
	// deafStores is how many stores have a subscriber that does not read.
	deafStores int
	// probe begins the names of the ServiceAccounts that were made after the load had stopped.
	probe string

	ca, replacedCA          []byte
	certificates, admission error
}

// storedObject has the fields that the goals read, of any kind.
type storedObject struct {
	Metadata metav1.ObjectMeta
	Data     map[string]string
	Scope    struct{ Name string }
	Results  []struct{ Policy, Result string }
	Webhooks []struct{ ClientConfig struct{ CABundle []byte } }
}

// named yields the objects whose names have a prefix.
func (s *state) named(prefix string) iter.Seq2[string, storedObject] {
	return func(yield func(string, storedObject) bool) {
		for name, object := range s.objects {
			if strings.HasPrefix(name, prefix) && !yield(name, object) {
				return
			}
		}
	}
}

// observe writes only a good Pod and a ServiceAccount: each service must catch up by itself.
func (l *load) observe(ctx context.Context, probe string) (*state, error) {
	s := &state{objects: map[string]storedObject{}, probe: probe, replacedCA: l.replacedCA, deafStores: int(l.deafStores.Load())}
	for kind, ref := range map[string]kube.Ref{
		"Namespace": at("Namespace "), "ConfigMap": at("ConfigMap "), "Pod": at("Pod "),
		"Secret": at("Secret shop/"), "ServiceAccount": at("ServiceAccount lasting/"),
		"Parent":       l.decryption.ref(razee.Plural, ""),
		"Webhooks":     {Resource: l.target.Resource},
		"PolicyReport": {Resource: schema.GroupVersionResource{Group: "wgpolicyk8s.io", Version: "v1alpha2", Resource: "policyreports"}, Namespace: chaosNamespace},
	} {
		err := l.Client.List(ctx, ref, metav1.ListOptions{}, func(item []byte) error {
			var object storedObject
			err := json.Unmarshal(item, &object)
			s.objects[kind+" "+path.Join(object.Metadata.Namespace, cmp.Or(object.Scope.Name, object.Metadata.Name))] = object
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	s.objects["Secret source"], s.objects["Webhooks target"] = s.objects["Secret shop/"+l.caSecret.Name], s.objects["Webhooks "+l.target.Name]
	for _, view := range l.herd {
		if items, status := view.List(); status.Fresh() {
			versions := map[string]string{}
			for _, item := range items {
				versions[item.Name] = item.Value
			}
			s.herd = append(s.herd, versions)
		}
	}
	s.ca, s.certificates = pkiRig{l.Cluster, harness.Namespace}.settled()
	s.admission = l.createPod("default", admissionPod(""))
	if s.requestsArrive() != nil {
		// A request that is queued during a change of leader may be lost, so each try has a new one.
		s.admission = errors.Join(s.admission, l.create(ctx, "ServiceAccount lasting/", `{"metadata": {"generateName": %q}}`, probe))
	}
	return s, nil
}

// awaitConvergence waits until every goal holds at once.
func (l *load) awaitConvergence(t *testing.T) (s *state) {
	t.Helper()
	began, waited := time.Now(), map[string]time.Duration{}
	for _, replica := range l.replicas {
		replica.WaitReady(t)
	}
	harness.Eventually(t, "convergence", func() (err error) {
		time.Sleep(time.Second) // Lists are a load of their own.
		if s, err = l.observe(t.Context(), fmt.Sprintf("probe-%d-", began.Unix())); err != nil {
			return err
		}
		unmet := s.unmet()
		for _, goal := range slices.Sorted(maps.Keys(unmet)) {
			waited[goal], err = time.Since(began).Round(time.Second), errors.Join(err, fmt.Errorf("%s: %w", goal, unmet[goal]))
		}
		return err
	})
	t.Logf("converged in %.0f s; goals were last unmet after %v", time.Since(began).Seconds(), waited)
	return s
}

// unmet says why each goal that does not hold does not.
func (s *state) unmet() map[string]error {
	goals := map[string]error{
		"admission": s.admitsOnlyTheGood(), "copies": s.copiesAreCurrent(), "requests": s.requestsArrive(), "orphans": s.hasNoOrphans(),
		"reports": s.reportsAreCurrent(), "children": s.childrenAreCurrent(), "bundle": s.bundleIsCurrent(),
		"litter": s.hasNone("ConfigMap shop/litter-"), "subscribers": s.subscribersAreCurrent(), "certificates": s.certificatesAreSettled(),
	}
	maps.DeleteFunc(goals, func(_ string, err error) bool { return err == nil })
	return goals
}

func (s *state) hasNone(prefix string) error {
	for name := range s.named(prefix) {
		return fmt.Errorf("%s exists", name)
	}
	return nil
}

// admitsOnlyTheGood also finds a Pod that the API server stored just before it was killed, and never logged.
func (s *state) admitsOnlyTheGood() error {
	for name, pod := range s.named("Pod ") {
		if strings.HasPrefix(pod.Metadata.Name, "bad-") {
			return fmt.Errorf("%s exists", name)
		}
	}
	return s.admission
}

func (s *state) copiesAreCurrent() error {
	want := s.objects["ConfigMap shop/settings"].Data
	for _, namespace := range s.named("Namespace ") {
		m := namespace.Metadata
		if got := s.objects["ConfigMap "+m.Name+"/copy"].Data; m.Labels["tier"] == "strict" && m.DeletionTimestamp == nil && !maps.Equal(got, want) {
			return fmt.Errorf("%s has %v, want %v", m.Name, got, want)
		}
	}
	return nil
}

func (s *state) requestsArrive() error {
	for _, made := range s.named("ConfigMap lasting/" + s.probe) {
		if made.Data["by"] == "admin" {
			return nil
		}
	}
	return errors.New("none that admission forwards has taken effect")
}

func (s *state) hasNoOrphans() error {
	for name, made := range s.named("ConfigMap lasting/user-") {
		if _, found := s.objects["ServiceAccount lasting/"+made.Metadata.Name]; !found {
			return fmt.Errorf("%s has outlived its trigger", name)
		}
	}
	return nil
}

// reportsAreCurrent looks at the policies that scans run. The others have results only for the requests that were heard of.
func (s *state) reportsAreCurrent() error {
	got, want := map[string]int{}, map[string]int{}
	for _, report := range s.named("PolicyReport shop/") {
		for _, r := range report.Results {
			if r.Result == "pass" && (r.Policy == "edited" || r.Policy == "no-host-ipc") {
				got[report.Scope.Name]++
			}
		}
	}
	for _, pod := range s.named("Pod shop/") {
		want[pod.Metadata.Name] = 2
	}
	if !maps.Equal(got, want) {
		return fmt.Errorf("the passes are %v, want %v", got, want)
	}
	return nil
}

func (s *state) childrenAreCurrent() error {
	for child, want := range map[string]string{"child": s.objects["Parent shop/parent"].Metadata.Annotations["value"], "vandalized": "intact"} {
		secret, found := s.objects["Secret shop/"+child]
		if got := secret.decoded("value"); !found || string(got) != want {
			return fmt.Errorf("%s has %q, want %q", child, got, want)
		}
	}
	return nil
}

func (s *state) bundleIsCurrent() error {
	ca, webhooks := s.objects["Secret source"].decoded("ca.crt"), s.objects["Webhooks target"].Webhooks
	if len(ca) == 0 || len(webhooks) == 0 || !bytes.Contains(webhooks[0].ClientConfig.CABundle, ca) {
		return errors.New("it lacks the CA")
	}
	return nil
}

func (s *state) subscribersAreCurrent() error {
	want := map[string]string{}
	for _, object := range s.named("ConfigMap shop/") {
		want[object.Metadata.Name] = object.Metadata.ResourceVersion
	}
	for _, got := range s.herd {
		if !maps.Equal(got, want) {
			return fmt.Errorf("one has %v, want %v", got, want)
		}
	}
	if len(s.herd) != herdSize || s.deafStores != replicaCount {
		return fmt.Errorf("%d are fresh, and %d do not read", len(s.herd), s.deafStores)
	}
	return nil
}

func (s *state) certificatesAreSettled() error {
	if s.certificates == nil && bytes.Equal(s.ca, s.replacedCA) {
		return errors.New("the CA has not been rotated")
	}
	return s.certificates
}

func (o storedObject) decoded(key string) []byte {
	value, _ := base64.StdEncoding.DecodeString(o.Data[key]) // The API server encoded it.
	return value
}
