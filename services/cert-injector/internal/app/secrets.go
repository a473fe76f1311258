package app

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll-io/plimsoll/shared/storeclient"
	"github.com/plimsoll-io/plimsoll/shared/wakeup"
)

// secretWatch follows the versions of Plimsoll's own Secrets for the issuer.
type secretWatch struct {
	namespace string
	view      *storeclient.View[string]
	changed   wakeup.Signal
}

func watchSecrets(ctx context.Context, store *storeclient.Client, namespace string, names []string) *secretWatch {
	w := &secretWatch{namespace: namespace, changed: wakeup.New()}
	w.view = storeclient.Subscribe(ctx, store, storeclient.Subscription{
		Version: "v1", Resource: "secrets", Namespace: namespace, Names: names,
		Fields: [][]string{{"metadata", "resourceVersion"}}, Reason: "own certificates",
	}, storeclient.Handler[string]{
		Decode: func(object storeclient.Object) string {
			var secret metav1.PartialObjectMetadata
			_ = json.Unmarshal(object.JSON, &secret) // Without a version, the Secret is simply read.
			return secret.ResourceVersion
		},
		Notify: func(storeclient.Update[string]) {
			w.changed.Raise()
		},
	})
	return w
}

func (w *secretWatch) Version(name string) (version string, fresh bool) {
	version, _, fresh = w.view.Get(storeclient.Key{Namespace: w.namespace, Name: name})
	return version, fresh
}

func (w *secretWatch) Changed() <-chan struct{} { return w.changed }
