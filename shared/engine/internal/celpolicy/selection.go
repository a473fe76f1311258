package celpolicy

import (
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/autogen"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/jsontree"
)

// Select implements eval.Selective.
func (p *kyvernoPolicy) Select(of eval.Reading) {
	body, validates := p.body.(*validations)
	if !validates {
		of.Object.All()
		return
	}
	object := of.Object
	if of.Rule.Autogen {
		object = of.Pod(autogen.TemplateOfResource(of.Resource))
	}
	p.conditions.selectIn(object)
	body.selectIn(object)
}

// Select implements eval.Selective.
func (e *exception) Select(of eval.Reading) { e.conditions.selectIn(of.Object) }

// Select adds what the rule reads of the objects that it is given.
func (r *Rule) Select(object *jsontree.Selection) {
	if r.paramKind != nil {
		object.All()
	}
	r.preconditions.selectIn(object)
	r.validations.selectIn(object)
	r.annotations.selectIn(object)
}

func (cs conditions) selectIn(object *jsontree.Selection) {
	for _, c := range cs {
		c.expression.Select(object)
	}
}

func (v *validations) selectIn(object *jsontree.Selection) {
	for _, check := range v.checks {
		check.expression.Select(object)
		if check.messageExpression != nil {
			check.messageExpression.Select(object)
		}
	}
	v.annotations.selectIn(object)
}

func (as annotations) selectIn(object *jsontree.Selection) {
	for _, a := range as {
		a.value.Select(object)
	}
}
