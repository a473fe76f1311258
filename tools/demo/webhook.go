package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"

	admissionv1 "k8s.io/api/admission/v1"
	"k8s.io/client-go/rest"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/manifest"
	"github.com/plimsoll-io/plimsoll/shared/pki"
)

const maxReplyBytes = 1 << 20

// connect keeps no idle connection, because admission writes a 503 to one when it stops, which net/http would log.
func connect(url, caFile string) (*kube.Client, error) {
	ca, err := pki.LoadBundle(caFile, slog.Default())
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: ca.Pool(), MinVersion: tls.VersionTLS13}, DisableKeepAlives: true}
	return kube.New(&rest.Config{Host: url, Transport: transport})
}

// review asks admission about a Pod, as an API server would.
func review(ctx context.Context, admission *kube.Client, podFile string) (*admissionv1.AdmissionResponse, error) {
	body, err := reviewOf(podFile)
	if err != nil {
		return nil, err
	}
	if body, err = admission.Raw(ctx, http.MethodPost, "/validate", body, maxReplyBytes); err != nil {
		return nil, err
	}
	var reply admissionv1.AdmissionReview
	if err := json.Unmarshal(body, &reply); err != nil || reply.Response == nil {
		return nil, fmt.Errorf("admission answered %s", body)
	}
	return reply.Response, nil
}

func reviewOf(podFile string) ([]byte, error) {
	documents, err := manifest.Read(podFile)
	if err != nil {
		return nil, err
	}
	if len(documents) != 1 {
		return nil, fmt.Errorf("want one Pod, found %d documents", len(documents))
	}
	pod := documents[0]
	return json.Marshal(map[string]any{
		"apiVersion": "admission.k8s.io/v1",
		"kind":       "AdmissionReview",
		"request": map[string]any{
			"uid":       rand.Text(),
			"operation": "CREATE",
			"kind":      map[string]string{"version": "v1", "kind": "Pod"},
			"resource":  map[string]string{"version": "v1", "resource": "pods"},
			"namespace": cmp.Or(pod.Namespace, "default"),
			"name":      pod.Name,
			"userInfo":  map[string]string{"username": "demo"},
			"object":    json.RawMessage(pod.JSON),
		},
	})
}
