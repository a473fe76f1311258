package up

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	registration "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/encryption/razee"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

const (
	managedByPlimsoll = "app.kubernetes.io/managed-by=plimsoll"
	webhookResources  = "validatingwebhookconfigurations,mutatingwebhookconfigurations"
	removalTimeout    = 15 * time.Second
	maxDiscoveryBytes = 1 << 20
)

// apiGroups returns those whose CRDs the chosen services need.
func (o *options) apiGroups() (groups []string) {
	if o.runs(admissionName) || o.runs(cleanupName) {
		groups = append(groups, engine.Kyverno().Group, engine.KyvernoCEL().Group)
	}
	if o.runs(decryptionName) {
		groups = append(groups, razee.Group)
	}
	return groups
}

// prepareCluster makes sure that the cluster answers and has the services' namespace.
func prepareCluster(ctx context.Context, kubeconfig, namespace string, groups []string, notify func(string, ...any)) (*kube.Client, error) {
	config, err := kube.Config(kubeconfig, "up")
	if err != nil {
		return nil, err
	}
	client, err := kube.New(config)
	if err != nil {
		return nil, fmt.Errorf("--kubeconfig: %w", err)
	}
	for _, group := range groups {
		_, err := client.Raw(ctx, http.MethodGet, "/apis/"+group, nil, maxDiscoveryBytes)
		if apierrors.IsNotFound(err) {
			notify("the cluster has no CRDs for %s yet; install them with `plimsoll crds | kubectl apply -f -`", group)
		} else if err != nil {
			return nil, fmt.Errorf("cannot use the cluster at %s: %w", config.Host, err)
		}
	}

	ref := kube.Ref{Resource: schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}, Name: namespace}
	err = client.Get(ctx, ref, nil)
	if apierrors.IsNotFound(err) {
		if err = client.Create(ctx, ref, metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: namespace}}, nil); err == nil {
			notify("created the namespace %s", namespace)
		}
	}
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return nil, fmt.Errorf("prepare the namespace %s: %w", namespace, err)
	}
	return client, nil
}

// configuration is a validating or a mutating one. Only the fields that they have in common are used.
type configuration struct {
	registration.ValidatingWebhookConfiguration

	ref kube.Ref
}

func (c configuration) calls(url string) bool {
	return slices.ContainsFunc(c.Webhooks, func(w registration.ValidatingWebhook) bool {
		return w.ClientConfig.URL != nil && strings.HasPrefix(*w.ClientConfig.URL, url+"/")
	})
}

// removeWebhooks deletes the configurations that call url, and then the empty ones too. Admission removes them
// itself, but cannot if it has crashed. Those of any other installation stay.
func removeWebhooks(ctx context.Context, client *kube.Client, url string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), removalTimeout)
	defer cancel()
	all, err := listConfigurations(ctx, client)
	registered := slices.ContainsFunc(all, func(found configuration) bool { return found.calls(url) })
	for _, found := range all {
		if found.calls(url) || (registered && len(found.Webhooks) == 0) {
			deleteErr := client.Delete(ctx, found.ref, *metav1.NewPreconditionDeleteOptions(string(found.UID)))
			if !apierrors.IsNotFound(deleteErr) {
				err = errors.Join(err, deleteErr)
			}
		}
	}
	if err != nil {
		return fmt.Errorf("webhooks may be left, and would block requests; run `kubectl delete %s -l %s`: %w", webhookResources, managedByPlimsoll, err)
	}
	return nil
}

// listConfigurations returns those that Plimsoll manages, as far as they could be listed.
func listConfigurations(ctx context.Context, client *kube.Client) (all []configuration, err error) {
	for resource := range strings.SplitSeq(webhookResources, ",") {
		ref := kube.Ref{Resource: registration.SchemeGroupVersion.WithResource(resource)}
		err = errors.Join(err, client.List(ctx, ref, metav1.ListOptions{LabelSelector: managedByPlimsoll}, func(item []byte) error {
			found := configuration{ref: ref}
			if err := json.Unmarshal(item, &found); err != nil {
				return err
			}
			found.ref.Name = found.Name
			all = append(all, found)
			return nil
		}))
	}
	return all, err
}
