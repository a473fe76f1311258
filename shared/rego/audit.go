package rego

import (
	"context"
	"fmt"

	"github.com/open-policy-agent/opa/v1/ast"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Scanner visits the stored objects of a resource, without holding them all.
type Scanner func(ctx context.Context, resource schema.GroupVersionResource, visit func(object map[string]any) error) error

// Audit reports the admission violations of stored objects, of every kind that a module names.
// It judges one object at a time, so that its memory does not grow with the cluster.
func (b *Bundle) Audit(ctx context.Context, cluster Cluster, scan Scanner, report func(Violation)) error {
	for _, s := range b.standIns {
		if s.pkg != Authorization {
			return fmt.Errorf("a module is invalid: %w", s.problem)
		}
	}
	for _, kind := range sets.List(b.Denies[Admission].Union(b.Reads)) {
		resource, namespaced, served := cluster.Find(kind)
		if !served || !b.Judges(Admission, kind) {
			continue
		}
		err := scan(ctx, resource, func(object map[string]any) error {
			path, subjects := subjectsOf(kind, namespaced, object)
			violations, err := b.evaluate(ctx, Admission, subjects, &data{cluster: cluster, kinds: b.Reads, paths: [][]string{path}, document: object})
			for _, violation := range distinct(violations) {
				report(violation)
			}
			return err
		})
		if err != nil {
			return fmt.Errorf("%s: %w", kind, err)
		}
	}
	return nil
}

func subjectsOf(kind string, namespaced bool, object map[string]any) (path []string, subjects []*ast.Term) {
	namespace, name := identify(object)
	if namespaced {
		return []string{kind, namespace, name}, []*ast.Term{resource{"kind": kind, "namespace": namespace, "name": name}.term()}
	}
	return []string{kind, name}, []*ast.Term{
		resource{"kind": kind, "name": name}.term(),
		resource{"kind": kind, "namespace": "", "name": name}.term(),
	}
}
