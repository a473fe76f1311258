package suite

import (
	"cmp"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/admit"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/yamldiff"
)

func (e *expectation) generatedFiles() []string {
	if e.GeneratedResource == "" {
		return e.GeneratedResources
	}
	return append([]string{e.GeneratedResource}, e.GeneratedResources...)
}

// readExisting reads the objects that rules may mutate and clone.
func (t *test) readExisting() (targets, sources []input.Object, err error) {
	if targets, err = t.reader.Objects(t.spec.TargetResources...); err != nil {
		return nil, nil, err
	}
	var paths []string
	for _, e := range t.spec.Results {
		if e.CloneSourceResource != "" && !slices.Contains(paths, e.CloneSourceResource) {
			paths = append(paths, e.CloneSourceResource)
		}
	}
	sources, err = t.reader.Objects(paths...)
	return targets, sources, err
}

// compareGenerated checks each generated object against the one of the same name in the files of expected
// objects. Those may hold more, since one file often serves several triggers.
func (t *test) compareGenerated(c Case, e *expectation, result policy.Result) Case {
	files, expected := strings.Join(e.generatedFiles(), ", "), map[admit.Subject]input.Object{}
	for _, file := range e.generatedFiles() {
		objects, err := t.expectedObjects(file)
		if err != nil {
			return c.with(Failed, "the generated resources cannot be read", err.Error())
		}
		maps.Copy(expected, objects)
	}
	generated := admit.Written(result)
	if c.Status == Passed && c.Got == policy.Pass && len(generated) == 0 {
		return c.with(Warned, "nothing was generated to compare with "+files, "")
	}
	reason, diff := "", ""
	for _, object := range generated {
		object = t.cluster.InDefaultNamespace(object)
		id := admit.Identify(object)
		if wanted, found := expected[id]; !found {
			reason = cmp.Or(reason, fmt.Sprintf("%s has no %s of %s", files, id, id.APIVersion))
		} else if want, got := forComparison(wanted), forComparison(object); !reflect.DeepEqual(want, got) {
			reason, diff = cmp.Or(reason, fmt.Sprintf("the generated %s differs from %s (- expected, + actual)", id, files)), diff+yamldiff.Unified(want, got)
		}
	}
	switch {
	case reason == "":
	case c.Want == policy.Fail:
		// Tests written for Kyverno's CLI use `result: fail` to say that the rule does not generate this file.
		c = c.with(Passed, reason+", as fail expects", c.Message)
	default:
		c.Status, c.Reason, c.Diff = Failed, cmp.Or(c.Reason, reason), diff
	}
	return c
}
