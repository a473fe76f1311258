package clusterpolicy

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celpolicy"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/pattern"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

// operationKey is a condition's operand that is the request's operation, with or without a fallback.
var operationKey = regexp.MustCompile(`^\{\{\s*request\.operation\s*(\|\|\s*'\w*'\s*)?\}\}$`)

// block checks the conditions, patterns and patches of a rule, and of the blocks inside it.
func (v vetter) block(block map[string]any, path *field.Path) {
	for _, key := range slices.Sorted(maps.Keys(block)) {
		switch value, at := block[key], path.Child(key); key {
		case "validate", "mutate", "generate", "deny":
			v.block(jsonvalue.Object(value), at)
		case "foreach", "targets":
			for i, item := range jsonvalue.List(value) {
				v.block(jsonvalue.Object(item), at.Index(i))
			}
		case "preconditions", "conditions":
			v.conditions(value, at)
		case "pattern", "anyPattern":
			v.pattern(value, at)
		case "patchStrategicMerge":
			v.textMetadata(value, at)
		case "patchesJson6902":
			v.jsonPatch(jsonvalue.String(value), at)
		case "cel", "celPreconditions":
			celpolicy.VetOperations(v.Draft, value, at)
		}
	}
}

func (v vetter) conditions(block any, path *field.Path) {
	for i, item := range jsonvalue.List(block) {
		v.condition(item, path.Index(i))
	}
	for _, name := range []string{"any", "all"} {
		list, isList := jsonvalue.Get(block, name).([]any)
		if name == "any" && isList && len(list) == 0 {
			v.Refuse(path.Child(name), "an empty list never holds; give it a condition, or leave it out")
		}
		for i, item := range list {
			v.condition(item, path.Child(name).Index(i))
		}
	}
}

func (v vetter) condition(item any, path *field.Path) {
	if operator := jsonvalue.String(item, "operator"); operator == "In" || operator == "NotIn" {
		v.Warn("Operator %s has been deprecated and will be removed soon. That is Kyverno's plan, so prefer Any%[1]s or All%[1]s at %s", operator, path)
	}
	v.operationValue(jsonvalue.Get(item, "key"), jsonvalue.Get(item, "value"), path.Child("value"))
	v.operationValue(jsonvalue.Get(item, "value"), jsonvalue.Get(item, "key"), path.Child("key"))
}

// operationValue checks one side of a condition, if the other is the request's operation.
func (v vetter) operationValue(other, value any, path *field.Path) {
	variable := operationKey.FindStringSubmatch(strings.TrimSpace(jsonvalue.String(other)))
	if variable == nil {
		return
	}
	for _, each := range append([]any{value}, jsonvalue.List(value)...) {
		// Policies compare with their own fallback to tell a scan from a request.
		if text := jsonvalue.String(each); !strings.Contains(variable[1], "'"+text+"'") && !wildcard.Has(text) && !strings.ContainsAny(text, "{[$") {
			celpolicy.VetOperation(v.Draft, text, path)
		}
	}
}

func (v vetter) pattern(written any, path *field.Path) {
	walkValue(written, path, func(key string, _ any, at *field.Path) {
		if anchor, _ := pattern.ParseKey(key); anchor == pattern.AddIfAbsent {
			v.Refuse(at, "the anchor +() is for mutation; =() checks a key only if it is present")
		}
	})
}

// textMetadata refuses a patch that would give an object a label or annotation that the API server cannot read.
func (v vetter) textMetadata(patch any, path *field.Path) {
	for _, place := range [][]string{{"metadata"}, {"spec", "template", "metadata"}, {"spec", "jobTemplate", "spec", "template", "metadata"}} {
		for _, name := range []string{"labels", "annotations"} {
			pairs := jsonvalue.Object(jsonvalue.Get(patch, place...), name)
			for _, key := range slices.Sorted(maps.Keys(pairs)) {
				anchor, _ := pattern.ParseKey(key)
				_, isText := pairs[key].(string)
				if !isText && pairs[key] != nil && (anchor == pattern.None || anchor == pattern.AddIfAbsent) {
					v.Refuse(path.Child(place[0], place[1:]...).Child(name, key), "%s are text, so put the value in quotes", name)
				}
			}
		}
	}
}

// jsonPatch applies textMetadata to a patch without variables. In one that has some, the engine turns such values into text.
func (v vetter) jsonPatch(text string, path *field.Path) {
	compiled, err := template.CompileYAML(text)
	if err != nil {
		return
	}
	operations, isFixed := compiled.Constant()
	if !isFixed {
		return
	}
	const deepestLabel = 7 // In a CronJob's Pod template.
	for _, operation := range jsonvalue.List(operations) {
		op, keys := jsonvalue.String(operation, "op"), pointerKeys(jsonvalue.String(operation, "path"))
		belowLabel := slices.ContainsFunc(keys[:max(0, len(keys)-2)], func(key string) bool { return key == "labels" || key == "annotations" })
		if (op == "add" || op == "replace") && len(keys) <= deepestLabel && !belowLabel {
			v.textMetadata(jsonvalue.With(nil, keys, jsonvalue.Get(operation, "value")), path)
		}
	}
}

func (v vetter) noUserVariables(rule any, path *field.Path) {
	user := [][]string{{"serviceAccountName"}, {"serviceAccountNamespace"}, {"request", "userInfo"}, {"request", "roles"}, {"request", "clusterRoles"}}
	v.refuseReads(rule, path, user, scansHaveNoUser)
}

func (v vetter) noTargetVariable(value any, path *field.Path) {
	v.refuseReads(value, path, [][]string{{"target"}}, "target is known only in the patch, and in a target's own context and preconditions")
}

// refuseReads refuses each variable between braces that reads under one of the prefixes.
func (v vetter) refuseReads(value any, path *field.Path, prefixes [][]string, why string) {
	isRefused := func(read []string) bool {
		return slices.ContainsFunc(prefixes, func(prefix []string) bool { return jsonvalue.HasPrefix(read, prefix) })
	}
	walkValue(value, path, func(key string, item any, at *field.Path) {
		for _, text := range []string{key, jsonvalue.String(item)} {
			if !hasVariable(text) {
				continue
			}
			compiled, err := template.Compile(text)
			if err != nil {
				// Either the compiler reports it, or the text needs the rest of its value, as {{ @ }} does.
				continue
			}
			for _, variable := range compiled.Variables() {
				if slices.ContainsFunc(variable.Expression.Reads(), isRefused) {
					v.Refuse(at, "variable {{%.200s}} is not allowed: %s", variable.Source, why)
				}
			}
		}
	})
}

// walkValue visits a value and all that it holds, in a fixed order. The key is empty for the value itself and for the items of lists.
func walkValue(value any, path *field.Path, visit func(key string, value any, path *field.Path)) {
	var step func(key string, value any, path *field.Path)
	step = func(key string, value any, path *field.Path) {
		visit(key, value, path)
		switch inner := value.(type) {
		case []any:
			for i, item := range inner {
				step("", item, path.Index(i))
			}
		case map[string]any:
			for _, name := range slices.Sorted(maps.Keys(inner)) {
				step(name, inner[name], path.Child(name))
			}
		}
	}
	step("", value, path)
}
