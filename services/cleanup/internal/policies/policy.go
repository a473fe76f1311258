package policies

import (
	"encoding/json"
	"errors"
	"path"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/engine"
	"github.com/plimsoll-io/plimsoll/shared/hold"
	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// Policy is one version of a stored policy. It is immutable.
type Policy struct {
	Kind       engine.Kind       `json:"-"`
	APIVersion string            `json:"apiVersion"`
	Metadata   metav1.ObjectMeta `json:"metadata"`
	// Compiled is nil if Problem is set.
	Compiled *engine.Policy `json:"-"`
	Problem  error          `json:"-"`

	usesGlobals bool
}

// NewPolicy compiles a streamed document.
func NewPolicy(compiler *engine.Compiler, kind engine.Kind, object storeclient.Object) *Policy {
	p := &Policy{Kind: kind, usesGlobals: cleanupplan.MayUseGlobals(object.JSON)}
	p.Problem = json.Unmarshal(object.JSON, p)
	if p.Problem != nil {
		return p
	}
	p.Problem = hold.Check(p.Metadata.Annotations)
	if p.Problem != nil {
		return p
	}
	p.Compiled, p.Problem = compiler.Compile(object.JSON)
	if p.Problem == nil && p.Compiled.Info().Rules[0].Payload {
		p.Compiled, p.Problem = nil, errors.New("spec.matchConstraints: Required value")
	}
	return p
}

// ProblemReason is the reason of the conditions of a policy that has a Problem.
func (p *Policy) ProblemReason() string {
	if hold.Check(p.Metadata.Annotations) != nil {
		return hold.Reason
	}
	if catalog.IsOverCeiling(p.Problem) {
		return "OverQuota"
	}
	return "Invalid"
}

// String is Kind/namespace/name.
func (p *Policy) String() string {
	return path.Join(p.Kind.Kind, p.Metadata.Namespace, p.Metadata.Name)
}

// Ref names the stored policy.
func (p *Policy) Ref() kube.Ref {
	version := schema.FromAPIVersionAndKind(p.APIVersion, "").GroupVersion()
	return kube.Ref{Resource: version.WithResource(p.Kind.Resource), Namespace: p.Metadata.Namespace, Name: p.Metadata.Name}
}

// Object names the policy in an Event.
func (p *Policy) Object() kube.ObjectRef {
	return kube.ObjectRef{APIVersion: p.APIVersion, Kind: p.Kind.Kind, Namespace: p.Metadata.Namespace, Name: p.Metadata.Name, UID: string(p.Metadata.UID)}
}

// Is reports whether the stored policy still means what p does. Annotations do not raise the generation.
func (p *Policy) Is(stored *metav1.ObjectMeta) bool {
	same := func(key string) bool {
		return stored.Annotations[key] == p.Metadata.Annotations[key] && stored.Labels[key] == p.Metadata.Labels[key]
	}
	return stored.UID == p.Metadata.UID && stored.Generation == p.Metadata.Generation && stored.DeletionTimestamp == nil &&
		same(policy.DryRunAnnotation) && same(policy.MaxDeletionsAnnotation) && same(policy.IgnoreLabel) && same(hold.Annotation)
}
