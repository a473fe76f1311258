package celenv

import (
	"strings"

	"github.com/google/cel-go/common/decls"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	kubelibrary "k8s.io/apiserver/pkg/cel/library"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/celvalue"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/library"
)

// Types with fields. They exist for the checker, so that a misspelt field is refused and does
// not make has() false for ever. At run time their values are maps.
const (
	typeObject     = "Object"
	typeJSONPatch  = "JSONPatch"
	typeVariables  = "policy.Variables"
	typeExceptions = "policy.Exceptions"
	typeRequest    = "kubernetes.AdmissionRequest"
	typeUser       = "kubernetes.UserInfo"
	typeKind       = "kubernetes.GroupVersionKind"
	typeResource   = "kubernetes.GroupVersionResource"
	typeNamespace  = "kubernetes.Namespace"
)

func variablesOf(dialect Dialect) []*decls.VariableDecl {
	if dialect == Authorization {
		return []*decls.VariableDecl{
			decls.NewVariable("request", types.NewObjectType(typeAccess)),
			decls.NewVariable("variables", types.NewObjectType(typeVariables)),
		}
	}
	variables := []*decls.VariableDecl{
		decls.NewVariable("object", types.DynType),
		decls.NewVariable("oldObject", types.DynType),
		decls.NewVariable("request", types.NewObjectType(typeRequest)),
		decls.NewVariable("namespaceObject", types.NewObjectType(typeNamespace)),
		decls.NewVariable("variables", types.NewObjectType(typeVariables)),
	}
	if dialect.hasImages() {
		variables = append(variables,
			decls.NewVariable("images", types.NewMapType(types.StringType, types.NewListType(types.StringType))),
			decls.NewVariable("attestors", types.NewMapType(types.StringType, types.DynType)),
			decls.NewVariable("attestations", types.NewMapType(types.StringType, types.DynType)),
			decls.NewVariable("ref", types.StringType),
		)
	}
	if dialect != Kubernetes {
		return append(variables, decls.NewVariable("exceptions", types.NewObjectType(typeExceptions)))
	}
	return append(variables,
		decls.NewVariable("params", types.DynType),
		decls.NewVariable("authorizer", kubelibrary.AuthorizerType),
		decls.NewVariable("authorizer.requestResource", kubelibrary.ResourceCheckType),
	)
}

// provider knows those types, and one policy's variables.
type provider struct {
	types.Provider
	variables map[string]*types.Type
}

func isObjectType(name string) bool {
	return name == typeObject || strings.HasPrefix(name, typeObject+".")
}

func (p *provider) FindStructType(name string) (*types.Type, bool) {
	switch name {
	case typeJSONPatch, typeVariables, typeExceptions, typeRequest, typeUser, typeKind, typeResource, typeNamespace,
		typeAccess, typeResourceAccess, typeURLAccess, typeSelector, typeRequirement, library.ServiceAccountType:
	default:
		if !isObjectType(name) {
			return p.Provider.FindStructType(name)
		}
	}
	return types.NewTypeTypeWithParam(types.NewObjectType(name)), true
}

func (p *provider) FindStructFieldType(name, field string) (*types.FieldType, bool) {
	t := fieldType(name, field)
	if name == typeVariables {
		t = p.variables[field]
	}
	if t == nil {
		return p.Provider.FindStructFieldType(name, field)
	}
	return &types.FieldType{Type: t}, true
}

func fieldType(name, field string) *types.Type {
	texts := types.NewListType(types.StringType)
	switch name + "/" + field {
	case typeRequest + "/kind", typeRequest + "/requestKind":
		return types.NewObjectType(typeKind)
	case typeRequest + "/resource", typeRequest + "/requestResource":
		return types.NewObjectType(typeResource)
	case typeRequest + "/userInfo":
		return types.NewObjectType(typeUser)
	case typeRequest + "/dryRun":
		return types.BoolType
	case typeUser + "/groups", typeExceptions + "/allowedImages", typeExceptions + "/allowedValues":
		return texts
	case typeUser + "/extra":
		return types.NewMapType(types.StringType, texts)
	case typeRequest + "/options", typeRequest + "/object", typeRequest + "/oldObject", typeJSONPatch + "/value",
		typeNamespace + "/metadata", typeNamespace + "/spec", typeNamespace + "/status":
		return types.DynType
	case typeRequest + "/uid", typeRequest + "/name", typeRequest + "/namespace", typeRequest + "/operation",
		typeRequest + "/subResource", typeRequest + "/requestSubResource",
		typeUser + "/username", typeUser + "/uid",
		typeKind + "/group", typeKind + "/version", typeKind + "/kind",
		typeResource + "/group", typeResource + "/version", typeResource + "/resource",
		typeJSONPatch + "/op", typeJSONPatch + "/path", typeJSONPatch + "/from",
		library.ServiceAccountType + "/Name", library.ServiceAccountType + "/Namespace":
		return types.StringType
	}
	if isObjectType(name) {
		return types.DynType
	}
	return accessFieldType(name, field)
}

func (p *provider) NewValue(name string, fields map[string]ref.Val) ref.Val {
	if name != typeJSONPatch && !isObjectType(name) {
		return types.NewErr("an expression cannot make a %s", name)
	}
	object := make(map[string]any, len(fields))
	for field, value := range fields {
		object[field] = value
	}
	return celvalue.Of(object)
}

// Result is what an expression has to give.
type Result uint8

// The results.
const (
	Bool Result = iota
	Text
	TextOrNull
	// Object is an apply configuration.
	Object
	// Patches is a list of JSON patch operations.
	Patches
	// Anything is any JSON value.
	Anything
)

func (r Result) String() string {
	return [...]string{Bool: "a bool", Text: "a string", TextOrNull: "a string or null", Object: "an Object", Patches: "a list of JSONPatch", Anything: "a JSON value"}[r]
}

// accepts reports whether an expression of type t can give the result.
func (r Result) accepts(t *types.Type) bool {
	switch kind := t.Kind(); {
	case kind == types.DynKind || r == Anything:
		return true
	case r == Bool:
		return kind == types.BoolKind
	case r == Object:
		return t.TypeName() == typeObject
	case r == Patches:
		return kind == types.ListKind && (t.Parameters()[0].Kind() == types.DynKind || t.Parameters()[0].TypeName() == typeJSONPatch)
	default:
		return kind == types.StringKind || r == TextOrNull && kind == types.NullTypeKind
	}
}
