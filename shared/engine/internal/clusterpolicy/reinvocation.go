package clusterpolicy

import (
	"regexp"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// listPosition is a JSON pointer that ends at an index of a list, or at its end.
var listPosition = regexp.MustCompile(`/(-|-?\d+)$`)

// reinvocationOf works out what a second run of a mutate rule could do. In doubt it says Cumulative,
// which only costs a second call to admission.
func reinvocationOf(e edit, written string) policy.Reinvocation {
	switch e := e.(type) {
	case mergeEdit:
		return readsOwnResult(e.overlay, written)
	case patchEdit:
		return max(readsOwnResult(e.operations, written), movesItems(e.operations))
	case loopEdits:
		var most policy.Reinvocation
		for _, loop := range e {
			most = max(most, reinvocationOf(loop.body, written))
		}
		return most
	}
	return policy.Idempotent
}

// readsOwnResult returns Cumulative if a variable may read a field that the rule sets. It assumes so
// of a field whose name appears twice in the rule's body.
func readsOwnResult(t *template.Template, written string) policy.Reinvocation {
	isSteady := func(path []string) bool {
		switch joined := strings.Join(path, "."); {
		case joined == "element.name" || joined == "request.object.metadata.name" || strings.HasPrefix(joined, "elementIndex"):
			return true
		case strings.HasPrefix(joined, "request.object."):
			return len(path) > 3 && strings.Count(written, path[len(path)-1]) == 1
		default:
			return len(path) > 1 && path[0] == "request" && path[1] != "object" || strings.HasPrefix(joined, "serviceAccountName")
		}
	}
	for _, variable := range t.Variables() {
		reads := variable.Expression.Reads()
		// An expression that reads nothing may be random().
		if variable.InPlace || len(reads) == 0 || slices.ContainsFunc(reads, func(path []string) bool { return !isSteady(path) }) {
			return policy.Cumulative
		}
	}
	if t.HasNested() {
		return policy.Cumulative
	}
	return policy.Idempotent
}

func movesItems(operations *template.Template) policy.Reinvocation {
	value, isFixed := operations.Constant()
	if !isFixed {
		return policy.Cumulative
	}
	most := policy.Idempotent
	for _, operation := range jsonvalue.List(value) {
		op, atPosition := jsonvalue.String(operation, "op"), listPosition.MatchString(jsonvalue.String(operation, "path"))
		switch {
		case op == "remove" && atPosition, op == "move":
			// A second run would remove or move the next item, and cannot be told from a first run.
			return policy.ReinvokeNever
		case op == "add" && atPosition, op == "copy":
			most = policy.Cumulative
		}
	}
	return most
}
