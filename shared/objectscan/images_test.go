package objectscan

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/catalog/catalogtest"
	"github.com/plimsoll-io/plimsoll/shared/discovery/discoverytest"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

type unsigned struct{}

func (unsigned) Inspect(_ context.Context, query policy.ImageQuery) (policy.ImageAnswer, error) {
	return policy.ImageAnswer{Digest: "sha256:" + strings.Repeat("a", 64), Reason: fmt.Sprint("ReuseTag is ", query.ReuseTag)}, nil
}

func TestImagesAreScannedUnderATypeOfTheirOwn(t *testing.T) {
	entry := catalogtest.Entries(t, `{apiVersion: kyverno.io/v1, kind: ClusterPolicy, metadata: {name: p}, spec: {rules: [
  {name: plain, match: {resources: {kinds: [Pod]}}, validate: {deny: {}}},
  {name: signed, match: {resources: {kinds: [Pod]}}, verifyImages: [{imageReferences: ["*"], key: "awskms:///k"}]}]}}`)[0]
	request := &policy.Request{
		Operation: policy.Create, Namespace: "shop", Kind: schema.GroupVersionKind{Version: "v1", Kind: "Pod"}, Resource: schema.GroupVersionResource{Version: "v1", Resource: "pods"},
		Object: map[string]any{"spec": map[string]any{"containers": []any{map[string]any{"image": "app"}}}},
	}
	for kept, want := range map[policy.RuleType]string{policy.Validate: "rule plain failed", policy.ImageVerify: "ReuseTag is true"} {
		e := New(Config{Documents: []*engine.Policy{entry.Policy}, APIs: discoverytest.Index(), Types: []policy.RuleType{kept}})
		if results := e.validate(t.Context(), request, &policy.Env{Images: unsigned{}}); len(results) != 1 || !strings.HasSuffix(results[0].Message, want) {
			t.Errorf("%s: got %+v", kept, results)
		}
	}
}
