package rego

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/open-policy-agent/opa/v1/ast"
	"github.com/open-policy-agent/opa/v1/metrics"
	"github.com/open-policy-agent/opa/v1/topdown"
	kjson "sigs.k8s.io/json"
)

// maxViolations bounds the answer about one request.
const maxViolations = 1000

// Ask returns the violations of one request. Those returned beside an error are still violations.
func (b *Bundle) Ask(ctx context.Context, q Question, cluster Cluster) ([]Violation, error) {
	if !b.Judges(q.pkg, q.kind) {
		return nil, nil
	}
	subjects := make([]*ast.Term, len(q.resources))
	for i, r := range q.resources {
		subjects[i] = r.term()
	}
	data := &data{cluster: cluster, kinds: b.Reads, paths: q.paths, document: q.document}
	violations, err := b.evaluate(ctx, q.pkg, subjects, data)
	for _, s := range b.standIns {
		if err == nil && s.covers(q) {
			err = fmt.Errorf("a module is invalid: %w", s.problem)
		}
	}
	return distinct(violations), err
}

func (r resource) term() *ast.Term {
	items := make([][2]*ast.Term, 0, len(r))
	for key, value := range r {
		items = append(items, ast.Item(ast.InternedTerm(key), ast.StringTerm(value)))
	}
	return ast.ObjectTerm(items...)
}

// evaluate builds each query as a tree, so no text of a request is ever parsed.
func (b *Bundle) evaluate(ctx context.Context, pkg Package, subjects []*ast.Term, data *data) (violations []Violation, err error) {
	defer func() {
		// A defect must neither stop the process nor let the request through unjudged.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	cancel := topdown.NewCancel()
	defer context.AfterFunc(ctx, cancel.Cancel)()
	for _, subject := range subjects {
		element := elementOf(ast.VarTerm("id"), subject, ast.VarTerm("resolution"))
		deny := ast.RefTerm(ast.DefaultRootDocument, ast.StringTerm(string(pkg)), ast.InternedTerm("deny"), element)
		query := topdown.NewQuery(ast.NewBody(ast.NewExpr(deny))).
			WithCompiler(b.compiler).WithStore(data).WithCancel(cancel).WithMetrics(metrics.NoOp())
		err := query.Iter(ctx, func(result topdown.QueryResult) error {
			if len(violations) == maxViolations {
				return fmt.Errorf("there are more than %d violations", maxViolations)
			}
			violation, err := violationOf(elementOf(result["id"], subject, result["resolution"]))
			if err == nil {
				violations = append(violations, violation)
			}
			return err
		})
		if topdown.IsCancel(err) {
			return violations, fmt.Errorf("the evaluation was stopped: %w", context.Cause(ctx))
		}
		if err != nil {
			return violations, err
		}
	}
	return violations, nil
}

func elementOf(id, subject, resolution *ast.Term) *ast.Term {
	return ast.ObjectTerm(
		ast.Item(ast.InternedTerm("id"), id),
		ast.Item(ast.InternedTerm("resource"), subject),
		ast.Item(ast.InternedTerm("resolution"), resolution),
	)
}

// violationOf goes through JSON text, as an answer from a server does.
func violationOf(term *ast.Term) (violation Violation, err error) {
	value, err := ast.JSONWithOpt(term.Value, ast.JSONOpt{SortSets: true})
	if err != nil {
		return violation, err
	}
	encoded, err := json.Marshal(value)
	if err != nil {
		return violation, err
	}
	return violation, kjson.UnmarshalCaseSensitivePreserveInts(encoded, &violation)
}
