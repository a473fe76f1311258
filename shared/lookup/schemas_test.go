package lookup

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

func TestSchemasAreKeptRefreshedAndBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		field, fetches := "size", 0
		var failure error
		s := newSchemas(func(_ context.Context, _, _, kind string) ([]byte, error) {
			fetches++
			return fmt.Appendf(nil, `{"k":{"type":"object","x-kubernetes-group-version-kind":[{"group":"","version":"v1","kind":%q}],
				"properties":{"apiVersion":{"type":"string"},"kind":{"type":"string"},%q:{"type":"string"}}}}`, kind, field), failure
		})
		use := func(kind, field string) error {
			converter, err := s.ConverterFor(t.Context(), schema.GroupVersionKind{Version: "v1", Kind: kind})
			if err == nil {
				_, err = converter.ObjectToTyped(&unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": kind, field: "x"}})
			}
			return err
		}

		expect(t, "a known field", use("Box", "size"), nil)
		expectError(t, use("Box", "colour"), "not declared")
		expect(t, "fetches", fetches, 1)

		field = "colour"
		s.expire()
		expect(t, "after discovery changed", use("Box", "colour"), nil)
		field = "shape"
		time.Sleep(schemaLifetime)
		expect(t, "after a while", use("Box", "shape"), nil)

		field, failure = "unseen", errors.New("the store is away")
		time.Sleep(schemaLifetime)
		expect(t, "in an outage", use("Box", "shape"), nil)
		expectError(t, use("Bag", "shape"), "the store is away")
		failure = storeclient.ErrNoSchema
		time.Sleep(schemaLifetime)
		expectError(t, use("Box", "shape"), "no schema is published")
		expect(t, "no schema is not found", errors.Is(use("Box", "shape"), policy.ErrNotFound), true)

		failure = nil
		for i := range 2 * maxSchemas {
			expect(t, "another kind", use(fmt.Sprint("Kind", i), field), nil)
		}
		expect(t, "kinds kept", s.kinds.Len(), maxSchemas)
	})
}
