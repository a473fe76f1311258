package regopolicy

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kjson "sigs.k8s.io/json"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/rego"
)

// Audit reports the admission violations of what is stored.
func (p *Policies) Audit(ctx context.Context, env *policy.Env, report func(rego.Violation)) error {
	if p == nil {
		return nil
	}
	scan := p.scanCluster
	if p.config.Cluster == nil {
		scan = folder{env.Objects}.scan
	}
	return p.evaluator.Audit(ctx, rego.Cluster{Objects: env.Objects, Find: p.find}, scan, report)
}

func (p *Policies) scanCluster(ctx context.Context, resource schema.GroupVersionResource, visit func(map[string]any) error) error {
	kind := p.apis.Find(resource).Kind
	return p.config.Cluster.Scan(ctx, kube.Ref{Resource: resource}, metav1.ListOptions{}, false, func(item []byte) error {
		var object map[string]any
		if err := kjson.UnmarshalCaseSensitivePreserveInts(item, &object); err != nil {
			return err
		}
		// The API server leaves these out of built-in kinds' items.
		object["apiVersion"], object["kind"] = resource.GroupVersion().String(), kind
		return visit(object)
	})
}

type folder struct{ objects policy.Objects }

func (f folder) scan(ctx context.Context, resource schema.GroupVersionResource, visit func(map[string]any) error) error {
	list, err := f.objects.Read(ctx, policy.Query{Resource: resource})
	for _, item := range jsonvalue.List(list, "items") {
		if object, ok := item.(map[string]any); ok && err == nil {
			err = visit(object)
		}
	}
	return err
}
