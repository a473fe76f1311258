package suite

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/admit"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/yamldiff"
)

// comparePatched checks a mutated object against its namesake in the file of expected objects.
func (t *test) comparePatched(c Case, e *expectation, actual input.Object) Case {
	objects, err := t.expectedObjects(e.PatchedResources)
	if err != nil {
		return c.with(Failed, "the patched resources cannot be read", err.Error())
	}
	expected, found := objects[admit.Identify(actual)]
	if !found {
		return lackingFrom(c, e, admit.Identify(actual))
	}
	want, got := significant(expected), significant(actual)
	if !reflect.DeepEqual(want, got) {
		c.Status, c.Diff = Failed, yamldiff.Unified(want, got)
		c.Reason = cmp.Or(c.Reason, fmt.Sprintf("the patched resource differs from %s (- expected, + actual)", e.PatchedResources))
	}
	return c
}

// lackingFrom judges a case whose patched file lacks the object. Kyverno's CLI drops such a case,
// outcome and all, and tests rely on that to say "the mutation does not give this file" as fail.
func lackingFrom(c Case, e *expectation, missing admit.Subject) Case {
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
			object = t.cluster.Placed(object)
			if id := admit.Identify(object); t.expected[path][id] == nil {
				t.expected[path][id] = object
			}
		}
	}
	return t.expected[path], nil
}

// significant leaves out what Kyverno's CLI does not compare: empty values, and its own labels.
func significant(object input.Object) any {
	tidied, _ := tidy(map[string]any(object)).(map[string]any)
	metadata, _ := tidied["metadata"].(map[string]any)
	labels, _ := metadata["labels"].(map[string]any)
	maps.DeleteFunc(labels, func(key string, value any) bool {
		return strings.HasPrefix(key, "generate.kyverno.io/") || key == "app.kubernetes.io/managed-by" && value == "kyverno"
	})
	if len(labels) == 0 {
		delete(metadata, "labels")
	}
	return tidied
}

// tidy returns a copy that drops nulls and empty objects and lists, and gives whole numbers one type.
func tidy(value any) any {
	switch value := value.(type) {
	case map[string]any:
		kept := map[string]any{}
		for key, item := range value {
			item = tidy(item)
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
			item = tidy(item)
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
