package eval

import (
	"cmp"

	"github.com/go-json-experiment/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/plimsoll-io/plimsoll/shared/decodeerror"
)

// Source is a document on its way to a front end.
type Source struct {
	// Program has its kind, name, namespace and annotations set. The front end fills in the rest.
	Program *Program
	Spec    []byte
	// Labels is metadata.labels, as JSON.
	Labels []byte
}

// FrontEnd compiles the documents of one family of kinds.
type FrontEnd struct {
	Compile func(source Source) field.ErrorList
	// StandIn reads as much as it can of a spec that did not compile, and sets the program's
	// IgnoreErrors and Admission. It adds, with the given evaluator, rules that cover whatever
	// the policy would have enforced or mutated; none if it only audits.
	StandIn func(source Source, evaluator Evaluator)
	// Vet, if set, looks for slips. The spec need not compile.
	Vet func(draft *Draft)
	// VetEdit, if set, judges the change from a stored spec.
	VetEdit func(draft *Draft, stored []byte)
}

// WithSpec returns a FrontEnd's Compile that decodes the spec and then calls compile with it.
func WithSpec[T any](compile func(Source, *T) field.ErrorList) func(Source) field.ErrorList {
	return func(source Source) field.ErrorList {
		spec := new(T)
		if problems := DecodeSpec(source, spec); len(problems) > 0 {
			return problems
		}
		return compile(source, spec)
	}
}

// DecodeSpec fills spec from the source, and refuses a field that it has no place for.
func DecodeSpec[T any](source Source, spec *T) field.ErrorList {
	root := field.NewPath("spec")
	if len(source.Spec) == 0 || string(source.Spec) == "null" {
		return field.ErrorList{field.Required(root, "")}
	}
	err := json.Unmarshal(source.Spec, spec, json.RejectUnknownMembers(true))
	if err == nil {
		return nil
	}
	return field.ErrorList{cmp.Or(decodeerror.Field(root, err), Invalid(root, err))}
}

// Invalid reports err at path, without repeating a value that may be pages long.
func Invalid(path *field.Path, err error) *field.Error {
	return field.Invalid(path, field.OmitValueType{}, err.Error())
}

// Unsupported refuses a field of Kyverno's that Plimsoll does not implement.
func Unsupported(path *field.Path, feature string) *field.Error {
	return field.Forbidden(path, feature+" is not supported").WithOrigin(decodeerror.OriginUnsupported)
}
