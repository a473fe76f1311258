// Package dialecttest is a small dialect for tests, and the example of docs/contributing.md.
//
// A LabelRule names a label, and defines a kind of its own name. Each document of that kind requires a value for that label.
package dialecttest

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const group = "labels.example"

// Dialect has the one kind that is known before any document is.
func Dialect() engine.Dialect {
	return engine.Dialect{Group: group, Kinds: []engine.Kind{{
		Kind: "LabelRule", Resource: "labelrules", Versions: []string{"v1"}, Role: engine.RolePolicy,
		FrontEnd: eval.FrontEnd{Compile: compileRule}, Defines: kindOf,
	}}}
}

type labelRule struct {
	Label string `json:"label"`
}

func (r labelRule) Key() string { return r.Label }

func compileRule(source eval.Source) field.ErrorList {
	var rule labelRule
	problems := eval.DecodeSpec(source, &rule)
	source.Program.Attachment = rule
	return problems
}

func kindOf(parent *eval.Program) engine.Kind {
	compile := func(source eval.Source) field.ErrorList {
		required := requiredLabel{key: parent.Attachment.Key()}
		problems := eval.DecodeSpec(source, &required)
		source.Program.Admission = true
		pods := policy.Target{Version: "v1", Kind: "Pod", Operations: []policy.Operation{policy.Create}}
		source.Program.AddRule(policy.Rule{Type: policy.Validate, Targets: []policy.Target{pods}}, required)
		return problems
	}
	return engine.Kind{
		Group: group, Kind: parent.Name, Resource: strings.ToLower(parent.Name) + "s", Versions: []string{"v1"}, Role: engine.RolePolicy,
		FrontEnd: eval.FrontEnd{Compile: compile},
	}
}

type requiredLabel struct {
	Value string `json:"value"`

	key string
}

func (r requiredLabel) Evaluate(run *eval.Run) {
	result := policy.Result{Outcome: policy.Pass, Actions: policy.Deny}
	if jsonvalue.String(run.Request.Object, "metadata", "labels", r.key) != r.Value {
		result.Outcome, result.Message = policy.Fail, r.key+" must be "+r.Value
	}
	run.Report(result)
}
