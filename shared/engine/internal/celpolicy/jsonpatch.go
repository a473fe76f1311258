package celpolicy

import (
	"errors"
	"fmt"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/patch"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
)

// applyPatches returns object as it was if a test operation does not hold.
func applyPatches(s subject, expression *celenv.Expression, object map[string]any) (map[string]any, error) {
	operations, err := expression.Patches(s.scope)
	if err != nil {
		return nil, err
	}
	for i, item := range operations {
		operation, ok := item.(map[string]any)
		if !ok {
			return nil, fmt.Errorf("element %d is not a JSONPatch", i)
		}
		replaceOrAdd(operation)
	}
	patched, err := patch.ApplyOperations(s.run.Budget, object, operations, false)
	if errors.Is(err, patch.ErrTestFailed) || err == nil && len(operations) == 0 {
		return object, nil
	}
	if err != nil {
		return nil, err
	}
	// A copy operation shares what it copies, so a few of them make an object too large to send.
	if err := jsonops.Charge(s.run.Budget, patched); err != nil {
		return nil, err
	}
	return patched, nil
}

// replaceOrAdd lets replace create a missing key, as the API server's patch library does.
// On a key of an object, add does just that. The operation was built for this call, and so can be changed.
func replaceOrAdd(operation map[string]any) {
	path := jsonvalue.String(operation, "path")
	last := path[strings.LastIndex(path, "/")+1:]
	if operation["op"] == "replace" && strings.Trim(last, "-0123456789") != "" {
		operation["op"] = "add"
	}
}
