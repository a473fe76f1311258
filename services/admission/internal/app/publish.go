package app

import (
	"bytes"
	"context"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/shared/apiaccess"
	"github.com/plimsoll-io/plimsoll/shared/kube"
)

const (
	// caPoll is how often the CA's file is looked at, and caRecheck how often the ConfigMap is read if that has not changed.
	caPoll    = 5 * time.Second
	caRecheck = time.Minute
)

type configMapData struct {
	Data map[string]string `json:"data"`
}

// publishCA keeps the webhooks' CA in the ConfigMap from which the CLI learns whom to trust, until ctx ends.
func (a *admission) publishCA(ctx context.Context, ca func() []byte) {
	var (
		published []byte
		checked   time.Time
	)
	for ctx.Err() == nil {
		if current := ca(); !bytes.Equal(current, published) || time.Since(checked) >= caRecheck {
			err := a.writeCA(ctx, string(current))
			if err == nil {
				published, checked = current, time.Now()
			} else if ctx.Err() == nil && time.Since(checked) >= caRecheck {
				a.rt.Log.Warn("the CA cannot be published, so the CLI may need --server", "configmap", apiaccess.ConfigMap, "error", err)
				published, checked = nil, time.Now()
			}
		}
		select {
		case <-time.After(caPoll):
		case <-ctx.Done():
		}
	}
}

func (a *admission) writeCA(ctx context.Context, ca string) error {
	ref := kube.Ref{Resource: schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}, Namespace: a.rt.Namespace, Name: apiaccess.ConfigMap}
	var stored configMapData
	if err := a.cluster.Get(ctx, ref, &stored); err != nil || stored.Data[apiaccess.CAKey] == ca {
		return err
	}
	return a.cluster.Patch(ctx, ref, types.MergePatchType, configMapData{map[string]string{apiaccess.CAKey: ca}}, nil)
}
