package celpolicy

import (
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/discovery/builtin"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// commonKinds returns the kinds whose fields are known in an API group, which may be *.
func commonKinds(group string) Fields {
	switch group {
	case "":
		return Fields{
			typeOf[corev1.Pod](), typeOf[corev1.Service](), typeOf[corev1.ConfigMap](), typeOf[corev1.Secret](),
			typeOf[corev1.ServiceAccount](), typeOf[corev1.Namespace](), typeOf[corev1.PersistentVolumeClaim](),
		}
	case "apps":
		return Fields{listedType("Deployment"), listedType("StatefulSet"), listedType("DaemonSet"), listedType("ReplicaSet")}
	case "batch":
		return Fields{listedType("Job"), listedType("CronJob")}
	case "*":
		return slices.Concat(commonKinds(""), commonKinds("apps"), commonKinds("batch"))
	}
	return nil
}

// Fields holds the types that a value can have. It is empty if they are not all known.
type Fields []fieldType

// FieldsOf returns the fields of the objects that a rule matches.
func FieldsOf(targets []policy.Target) (fields Fields) {
	for _, target := range targets {
		candidates := commonKinds(target.Group)
		at := slices.IndexFunc(candidates, func(t fieldType) bool {
			return t.Name() == target.Kind || builtin.Plural(t.Name()) == target.Resource
		})
		if at < 0 || target.Subresource != "" {
			return nil
		}
		if !slices.Contains(fields, candidates[at]) {
			fields = append(fields, candidates[at])
		}
	}
	return fields
}

// Vet warns of a field of the object that none of its kinds has. Under has() or ?, such a check passes every
// object. It is no refusal, because the cluster may be newer than these types.
func (f Fields) Vet(draft *eval.Draft, source string, path *field.Path) {
	if len(f) == 0 {
		return
	}
	typesOf := map[int64]Fields{}
	eachNode(source, func(e ast.Expr) {
		operand, name := e.AsSelect().Operand(), e.AsSelect().FieldName()
		if call := e.AsCall(); call.FunctionName() == operators.OptSelect {
			literal, _ := call.Args()[1].AsLiteral().(types.String)
			operand, name = call.Args()[0], string(literal)
		}
		switch parent := typesOf[operand.ID()]; {
		case e.AsIdent() == "object" || e.AsIdent() == "oldObject":
			typesOf[e.ID()] = f
		case len(parent) > 0 && !slices.ContainsFunc(parent, func(t fieldType) bool { return !t.isStruct() }):
			if typesOf[e.ID()] = parent.child(strings.Trim(name, "_")); len(typesOf[e.ID()]) == 0 {
				draft.Warn("%s: undefined field '%.64s'; Kubernetes' %s has none of that name", path, name, parent[0].Name())
			}
		}
	})
}

func (f Fields) child(name string) (found Fields) {
	for _, parent := range f {
		found = append(found, parent.child(name)...)
	}
	return found
}
