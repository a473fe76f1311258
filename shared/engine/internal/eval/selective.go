package eval

import (
	"github.com/plimsoll-io/plimsoll/shared/jsontree"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// Selective is the Evaluator of a validation, or an Attachment, that knows what it reads of a request's objects.
// One that is not Selective always gets the whole objects.
type Selective interface {
	// Select adds all that can affect a result or its message. Whatever makes a call or a lookup of its own must add
	// everything, because an evaluation on partial objects may be repeated. See policy.Request.Miss.
	Select(Reading)
}

// Reading is what a Selective is asked about.
type Reading struct {
	// Object stands for the object and for the old one. Their apiVersion, kind and metadata need not be added,
	// apart from managedFields.
	Object *jsontree.Selection
	Policy *Program
	Rule   *policy.Rule
	// Resource is the request's, such as deployments.
	Resource string
}

// Pod returns the selection of the Pod that an autogen rule sees in the template at a path, or Object if there is none.
func (r Reading) Pod(template []string) *jsontree.Selection {
	if template != nil && r.Policy.Mentions.Kind {
		r.Object.All() // A trial may put parts of the controller into the Pod.
	}
	return r.Object.Key(template...)
}
