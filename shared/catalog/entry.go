package catalog

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/manifest"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// maxReported bounds the log lines for one document.
const maxReported = 20

const revisionBytes = 8

// Entry is one version of a stored policy, exception or GlobalContextEntry. It is immutable.
type Entry struct {
	Kind engine.Kind
	// Object has no UID in folder mode.
	Object     kube.ObjectRef
	Generation int64
	// Document is the JSON that was compiled.
	Document []byte
	// Size is what the document counts for in its namespace's quota.
	Size int
	// Policy is a stand-in if Problem is set, and nil if there can be none.
	Policy  *engine.Policy
	Problem error
	// Ignored is set if a label leaves the document to another engine. It then has neither Policy nor Problem.
	Ignored bool

	// untrusted marks an exception from a namespace that may not make any.
	untrusted bool
	// withheld means that the store has sent only the document's identity.
	withheld bool
	// compileLate is set, in place of Policy, for a document that is far larger compiled than written. It is held
	// in that form only once its namespace is known to have room.
	compileLate func() *engine.Policy
	file        string
	findings    []finding
}

// finding is one thing wrong with a document. It has a line only in folder mode.
type finding struct {
	line          int
	field, detail string
}

// Ref names the stored document.
func (e *Entry) Ref() kube.Ref {
	version := schema.FromAPIVersionAndKind(e.Object.APIVersion, "").GroupVersion()
	return kube.Ref{Resource: version.WithResource(e.Kind.Resource), Namespace: e.Object.Namespace, Name: e.Object.Name}
}

// Runs reports whether the entry takes part in admission.
func (e *Entry) Runs() bool {
	return e.Policy != nil && (e.Kind.Role != engine.RolePolicy || e.Policy.Info().Admission)
}

// Revision is a digest that differs between versions, and is the same in every process.
func (e *Entry) Revision() string {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %d %t %t ", e.Object, e.Generation, e.Runs(), e.Problem == nil)
	hash.Write(e.Document)
	return hex.EncodeToString(hash.Sum(nil)[:revisionBytes])
}

// RevisionOf is the revision of a whole set.
func RevisionOf(entries []*Entry) string {
	hash := sha256.New()
	for _, e := range entries {
		fmt.Fprint(hash, e.Revision())
	}
	return hex.EncodeToString(hash.Sum(nil)[:revisionBytes])
}

func newEntry(compiler *engine.Compiler, kind engine.Kind, object storeclient.Object, config *Config) *Entry {
	var head struct {
		APIVersion string `json:"apiVersion"`
		Metadata   struct {
			UID        string            `json:"uid"`
			Generation int64             `json:"generation"`
			Labels     map[string]string `json:"labels"`
		} `json:"metadata"`
	}
	// The engine judges the document. These fields only label what is said about it.
	_ = json.Unmarshal(object.JSON, &head)
	e := &Entry{
		Kind:       kind,
		Object:     kube.ObjectRef{APIVersion: head.APIVersion, Kind: kind.Kind, Name: object.Name, UID: head.Metadata.UID},
		Generation: head.Metadata.Generation,
		Document:   object.JSON,
		Size:       len(object.JSON),
		withheld:   object.Withheld,
	}
	if kind.Namespaced {
		e.Object.Namespace = object.Namespace
		if object.Namespace == "" {
			e.Object.Namespace = "default"
		}
	}
	if object.Origin != nil {
		e.file = object.Origin.File
	}
	switch {
	case policy.IsIgnored(head.Metadata.Labels):
		e.Ignored = true
	case object.Withheld:
	case kind.Role == engine.RoleException && !config.Exceptions.Has(e.Object.Namespace):
		e.untrusted = true
	case !IsRun(kind):
		e.Problem = fmt.Errorf("admission does not run the kind %s of %s", kind.Kind, kind.Group)
	default:
		e.compile(compiler, config)
	}
	e.findings = locate(e.Problem, object.Origin)
	return e
}

func (e *Entry) compile(compiler *engine.Compiler, config *Config) {
	const usualGrowth = 2
	e.Policy, e.Problem = compiler.CompileStored(e.Document)
	e.Size = e.Policy.Size(len(e.Document))
	if e.Size <= usualGrowth*len(e.Document) || config.Quotas.Of(e.Kind) == (Quota{}) {
		e.Policy = config.Cache.Adopt(e.Policy, compiler, e.Document)
		return
	}
	e.Policy = nil
	e.compileLate = func() *engine.Policy {
		compiled, _ := compiler.CompileStored(e.Document) // Problem has the error.
		return config.Cache.Adopt(compiled, compiler, e.Document)
	}
}

func locate(err error, origin *storeclient.Origin) []finding {
	if err == nil {
		return nil
	}
	findings := []finding{{field: "kind", detail: err.Error()}}
	if invalid, ok := errors.AsType[*engine.InvalidError](err); ok {
		findings = nil
		for _, cause := range invalid.Fields[:min(len(invalid.Fields), maxReported)] {
			findings = append(findings, finding{field: cause.Field, detail: cause.ErrorBody()})
		}
	}
	if origin != nil {
		document := manifest.Document{File: origin.File, Line: origin.Line, Source: origin.Source}
		for i := range findings {
			findings[i].line = document.LineOf(findings[i].field)
		}
	}
	return findings
}
