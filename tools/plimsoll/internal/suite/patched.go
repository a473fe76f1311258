package suite

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/admit"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/yamldiff"
)

// comparePatched checks a mutated object against the one of the same name in the file of expected objects.
func (t *test) comparePatched(c Case, e *expectation, actual input.Object) Case {
	objects, err := t.expectedObjects(e.PatchedResources)
	if err != nil {
		return c.with(Failed, "the patched resources cannot be read", err.Error())
	}
	expected, found := objects[admit.Identify(actual)]
	if !found {
		return missingFromPatched(c, e, admit.Identify(actual))
	}
	want, got := forComparison(expected), forComparison(actual)
	if !reflect.DeepEqual(want, got) {
		c.Status, c.Diff = Failed, yamldiff.Unified(want, got)
		c.Reason = cmp.Or(c.Reason, fmt.Sprintf("the patched resource differs from %s (- expected, + actual)", e.PatchedResources))
	}
	return c
}

// missingFromPatched judges a case whose patched file lacks the object. Kyverno's CLI ignores such a case,
// so tests written for it use `result: fail` to say that the mutation does not produce this file.
func missingFromPatched(c Case, e *expectation, missing admit.Subject) Case {
	reason := fmt.Sprintf("%s has no %s of %s", e.PatchedResources, missing, missing.APIVersion)
	switch {
	case e.FailOnMissingResources:
		return c.with(Failed, reason, "")
	case c.Want == policy.Fail && c.Got == policy.Pass:
		return c.with(Passed, reason+", as fail expects", c.Message)
	case c.Want != c.Got:
		return c.with(Warned, reason, c.Reason+": "+c.Message)
	}
	return c.with(Warned, reason, "")
}

func (t *test) expectedObjects(path string) (map[admit.Subject]input.Object, error) {
	if t.expected[path] == nil {
		objects, err := t.reader.Objects(path)
		if err != nil {
			return nil, err
		}
		t.expected[path] = map[admit.Subject]input.Object{}
		for _, object := range objects {
			object = t.cluster.InDefaultNamespace(object)
			if id := admit.Identify(object); t.expected[path][id] == nil {
				t.expected[path][id] = object
			}
		}
	}
	return t.expected[path], nil
}

// forComparison leaves out what Kyverno's CLI does not compare: empty values, and its own labels.
func forComparison(object input.Object) any {
	trimmed, _ := withoutEmpty(map[string]any(object)).(map[string]any)
	metadata := jsonvalue.Object(trimmed, "metadata")
	labels := jsonvalue.Object(metadata, "labels")
	maps.DeleteFunc(labels, func(key string, value any) bool {
		return strings.HasPrefix(key, "generate.kyverno.io/") || key == "app.kubernetes.io/managed-by" && value == "kyverno"
	})
	if len(labels) == 0 {
		delete(metadata, "labels")
	}
	return trimmed
}

// withoutEmpty returns a copy that drops nulls and empty objects and lists, and gives whole numbers one type.
func withoutEmpty(value any) any {
	switch value := value.(type) {
	case map[string]any:
		kept := map[string]any{}
		for key, item := range value {
			item = withoutEmpty(item)
			if item != nil {
				kept[key] = item
			}
		}
		if len(kept) == 0 {
			return nil
		}
		return kept
	case []any:
		var kept []any
		for _, item := range value {
			item = withoutEmpty(item)
			if item != nil {
				kept = append(kept, item)
			}
		}
		if len(kept) == 0 {
			return nil
		}
		return kept
	case float64:
		if whole := int64(value); float64(whole) == value {
			return whole
		}
	}
	return value
}
