package clusterpolicy

import (
	"maps"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/pattern"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

const serviceAccountPrefix = "system:serviceaccount:"

// evaluation is the state of one run of a rule, and the source of its built-in variables.
type evaluation struct {
	run  *eval.Run
	rule *rule
	// The objects and the operation are the request's, with two exceptions. A mutation replaces object
	// as it goes, and the check for existing violations treats the old object as a CREATE.
	object, oldObject map[string]any
	operation         policy.Operation
	// target is the existing object that is being mutated.
	target map[string]any
	// podTemplate is the path of the Pod template, if the objects are controllers that stand for their Pods. See asPod.
	podTemplate []string
	// withRoles adds request.roles and request.clusterRoles, which may take a lookup.
	withRoles bool
	given     policy.Values

	// request and images are built on first use.
	request map[string]any
	images  map[string]any

	matching pattern.Memory
}

// rootScope is the memory for the first link of a scope.
type rootScope struct {
	scope
	evaluation evaluation
}

// scopeIn returns the rule's variables for the given objects. It overwrites root.
func (r *rule) scopeIn(root *rootScope, run *eval.Run, operation policy.Operation, object, oldObject map[string]any) *scope {
	*root = rootScope{evaluation: evaluation{run: run, rule: r, object: object, oldObject: oldObject, operation: operation, podTemplate: r.podTemplate, withRoles: r.usesRoles}}
	root.scope.evaluation = &root.evaluation
	s := &root.scope
	if run.Env.Values != nil {
		s.given = run.Env.Values(&run.Policy.Info, r.name)
		s = s.withValues(s.given.Variables)
	}
	return s.define(r.context)
}

// withEvaluation returns the same bindings over a changed copy of the evaluation.
func (s *scope) withEvaluation(change func(*evaluation)) *scope {
	changed := *s.evaluation
	changed.request, changed.images = nil, nil
	change(&changed)
	return s.relink(&changed)
}

func (s *scope) relink(to *evaluation) *scope {
	link := *s
	link.evaluation = to
	if s.parent != nil {
		link.parent = s.parent.relink(to)
	}
	return &link
}

func (s *evaluation) builtIn(name string, braces bool) (any, bool, error) {
	switch name {
	case "request":
		request, err := s.requestValue()
		if err == nil && braces && s.operation == policy.Delete {
			request = maps.Clone(request)
			request["object"] = request["oldObject"]
		}
		return request, true, err
	case "target":
		return s.target, s.target != nil, nil
	case "images":
		if s.images == nil {
			var err error
			if s.images, err = s.findImages(); err != nil {
				return nil, false, err
			}
		}
		return s.images, len(s.images) > 0, nil
	case "serviceAccountName", "serviceAccountNamespace":
		account, isAccount := strings.CutPrefix(s.run.Request.User.Username, serviceAccountPrefix)
		namespace, accountName, complete := strings.Cut(account, ":")
		if !isAccount || !complete {
			return "", true, nil
		}
		if name == "serviceAccountName" {
			return accountName, true, nil
		}
		return namespace, true, nil
	default:
		return nil, false, nil
	}
}

// requestField gives the fields of request that most rules read, without building the rest.
func (s *evaluation) requestField(field string, braces bool) (any, bool) {
	switch {
	case s.withRoles: // A failed lookup of roles fails every read of request.
	case field == "operation":
		return operationValue(s.operation), true
	case field == "oldObject", field == "object" && braces && s.operation == policy.Delete:
		return jsonops.OrNull(s.asPod(s.oldObject)), true
	case field == "object":
		return jsonops.OrNull(s.asPod(s.object)), true
	}
	return nil, false
}

// operationValue allocates nothing for the operations that nearly all requests have.
func operationValue(operation policy.Operation) any {
	switch operation {
	case policy.Create:
		return string(policy.Create)
	case policy.Update:
		return string(policy.Update)
	default:
		return string(operation)
	}
}

// sharedRequest is the request variable of the rules that need no version of their own.
type sharedRequest struct{ value map[string]any }

func newSharedRequest(run *eval.Run) *sharedRequest {
	value := eval.RequestValue(run.Request)
	value["object"], value["oldObject"] = jsonops.OrNull(run.Request.Object), jsonops.OrNull(run.Request.OldObject)
	// Empty rather than missing for a cluster-scoped object, as it is in the tests of Kyverno's users.
	value["namespace"] = run.Request.Namespace
	return &sharedRequest{value}
}

func (s *evaluation) requestValue() (map[string]any, error) {
	if s.request != nil {
		return s.request, nil
	}
	request := eval.Once(s.run, newSharedRequest).value
	if !s.withRoles && s.podTemplate == nil && s.operation == s.run.Request.Operation && jsonops.Same(s.object, s.run.Request.Object) {
		s.request = request
		return request, nil
	}
	request = maps.Clone(request)
	request["operation"] = string(s.operation)
	request["object"], request["oldObject"] = jsonops.OrNull(s.asPod(s.object)), jsonops.OrNull(s.asPod(s.oldObject))
	if s.withRoles {
		bound, err := s.run.Roles()
		if err != nil && !hasNoUser(s.run) {
			return nil, lookupError{err}
		}
		request["roles"], request["clusterRoles"] = jsonvalue.Strings(bound.Roles), jsonvalue.Strings(bound.ClusterRolesIn(s.run.Request.Namespace))
	}
	s.request = request
	return request, nil
}
