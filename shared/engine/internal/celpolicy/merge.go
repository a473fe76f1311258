package celpolicy

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/schema"
	"sigs.k8s.io/structured-merge-diff/v6/typed"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/celvalue"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/patch"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// mergePasses is about how many steps validating and merging take for each value.
const mergePasses = 16

// applyConfiguration merges the expression's Object into object, as server-side apply would.
func applyConfiguration(s subject, expression *celenv.Expression, object map[string]any, replacesAtomic bool) (map[string]any, error) {
	configuration, err := expression.Object(s.scope)
	if err != nil {
		return nil, err
	}
	delete(configuration, "apiVersion")
	delete(configuration, "kind")
	if len(configuration) == 0 {
		return object, nil
	}
	configuration, _ = jsonvalue.With(nil, s.template, configuration).(map[string]any)
	configuration["apiVersion"], configuration["kind"] = object["apiVersion"], object["kind"]
	return merge(s.run, object, configuration, replacesAtomic)
}

func merge(run *eval.Run, object, configuration map[string]any, replacesAtomic bool) (map[string]any, error) {
	weight, err := celvalue.Weigh(run.Budget, []any{object, configuration})
	if err != nil {
		return nil, err
	}
	if err := run.Budget.Step(mergePasses * weight.Values); err != nil {
		return nil, err
	}
	if run.Env.Schemas == nil {
		return nil, errors.New("there are no merge schemas")
	}
	converter, err := run.Env.Schemas.ConverterFor(run.Context, run.Request.Kind)
	if err != nil {
		return nil, fmt.Errorf("finding the merge schema of %s: %w", run.Request.Kind.Kind, err)
	}
	wanted, err := converter.ObjectToTyped(&unstructured.Unstructured{Object: configuration})
	if err != nil {
		return nil, fmt.Errorf("the Object does not fit the schema: %w", err)
	}
	if path := findAtomic(wanted.Schema(), wanted.TypeRef(), configuration, ""); path != "" && !replacesAtomic {
		return nil, fmt.Errorf("%s is atomic, so an Object would replace all of it; use a JSONPatch", path[1:])
	}
	live, err := converter.ObjectToTyped(&unstructured.Unstructured{Object: object}, typed.AllowDuplicates)
	if err != nil {
		return nil, fmt.Errorf("the request's object does not fit its schema: %w", err)
	}
	// Kubernetes' own policies get the API server's result, in which the configuration can reorder a list.
	if run.Policy.Kind.Group != admissionv1.GroupName && !run.Env.KyvernoMerges {
		if wanted, err = converter.ObjectToTyped(&unstructured.Unstructured{Object: patch.InOrderOf(object, configuration, wanted)}); err != nil {
			return nil, err
		}
	}
	merged, err := live.Merge(wanted)
	if err != nil {
		return nil, err
	}
	result, ok := merged.AsValue().Unstructured().(map[string]any)
	if !ok {
		return nil, errors.New("the merge did not give an object")
	}
	return result, nil
}

// findAtomic returns the first list or map in value that the schema declares and does not merge.
func findAtomic(s *schema.Schema, t schema.TypeRef, value any, path string) string {
	atom, _ := s.Resolve(t)
	switch v := value.(type) {
	case []any:
		if atom.List == nil {
			return ""
		}
		if atom.List.ElementRelationship == schema.Atomic {
			return path
		}
		for i, item := range v {
			if found := findAtomic(s, atom.List.ElementType, item, fmt.Sprintf("%s[%d]", path, i)); found != "" {
				return found
			}
		}
	case map[string]any:
		if atom.Map == nil {
			return ""
		}
		if atom.Map.ElementRelationship == schema.Atomic {
			return path
		}
		for _, key := range slices.Sorted(maps.Keys(v)) {
			if declared, ok := atom.FindField(key); ok {
				if found := findAtomic(s, declared.Type, v[key], path+"."+key); found != "" {
					return found
				}
			}
		}
	}
	return ""
}
