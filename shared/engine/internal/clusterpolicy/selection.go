package clusterpolicy

import (
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/condition"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/template"
	"github.com/plimsoll-io/plimsoll/shared/jsontree"
)

// maxElementSources bounds the places that the elements of one loop are followed to.
const maxElementSources = 32

// reading works out what a rule reads of the request's objects. Whatever it does not know reads all of them.
type reading struct {
	// whole is the request's object, and object is what the rule sees as that.
	whole, object *jsontree.Selection
	// loops are those around, the outermost first.
	loops []loopSources
}

// loopSources are the places that the elements of a loop can come from.
type loopSources struct {
	name    string
	sources []*jsontree.Selection
}

// Select implements eval.Selective.
func (r *rule) Select(of eval.Reading) {
	v, validates := r.body.(*validation)
	if !validates || len(r.context) > 0 {
		of.Object.All()
		return
	}
	in := reading{whole: of.Object, object: of.Pod(r.podTemplate)}
	if r.matchConditions != nil {
		r.matchConditions.Select(in.object)
	}
	in.conditions(r.preconditions)
	for _, property := range r.properties {
		in.template(property)
	}
	in.check(v.check)
}

// Select implements eval.Selective. The variables of a rule's context need nothing here, since such a rule reads everything.
func (e *exception) Select(of eval.Reading) {
	reading{whole: of.Object, object: of.Object}.conditions(e.conditions)
}

func (in reading) check(c check) {
	switch c := c.(type) {
	case *patternCheck:
		in.pattern(c.pattern)
		in.template(c.message)
	case *anyPatternCheck:
		for _, each := range c.patterns {
			in.pattern(each)
		}
		in.template(c.message)
	case *denyCheck:
		in.conditions(c.conditions)
		in.template(c.message)
	case loopChecks:
		for i := range c {
			in.loop(&c[i])
		}
	case celCheck:
		c.rule.Select(in.object)
	case podSecurityCheck:
		// The check also finds the template of a controller that the rule matches without autogen, which is under spec.
		in.object.Key("spec").All()
		in.object.Key("metadata", "annotations").All()
	default:
		in.whole.All()
	}
}

// pattern adds to the object and to the element of every loop: which of them is matched depends on the elements' types.
func (in reading) pattern(p patternSource) {
	subjects := []*jsontree.Selection{in.object}
	for _, l := range in.loops {
		subjects = append(subjects, l.sources...)
	}
	for _, subject := range subjects {
		if p.fixed == nil {
			subject.All()
		} else {
			p.fixed.Select(subject)
		}
	}
	in.template(p.template)
}

func (in reading) loop(l *loopCheck) {
	list, isFixed := l.list.Fixed()
	if !isFixed || len(l.context) > 0 {
		in.whole.All()
		return
	}
	sources := in.expression(list)
	if len(sources) > maxElementSources {
		in.whole.All()
		return
	}
	in.loops = append(slices.Clip(in.loops), loopSources{l.elementName, sources})
	in.conditions(l.preconditions)
	in.check(l.body)
}

func (in reading) conditions(c *condition.Conditions) {
	for _, t := range c.Templates() {
		in.template(t)
	}
}

func (in reading) template(t *template.Template) {
	if t == nil {
		return
	}
	if t.HasNested() {
		in.whole.All()
	}
	for _, variable := range t.Variables() {
		for _, result := range in.expression(variable) {
			result.All()
		}
	}
}

// expression adds what e needs to give its result, and returns the places that the result can come from.
func (in reading) expression(e template.Variable) (results []*jsontree.Selection) {
	if strings.Contains(e.Source, "is_external_url") {
		in.whole.All() // It looks up a host name.
	}
	for _, place := range e.Expression.Places() {
		for _, selection := range in.resolve(place.Path) {
			if place.IsRead {
				selection.All()
			} else if place.IsResult {
				results = append(results, selection)
			}
		}
	}
	return results
}

// resolve adds a path that starts with a variable, and returns the parts of the object that it can lead to.
func (in reading) resolve(path []string) (found []*jsontree.Selection) {
	switch {
	case len(path) == 0, path[0] == "images", path[0] == "request" && len(path) == 1:
		in.whole.All()
	case path[0] == "request" && (path[1] == "object" || path[1] == "oldObject"):
		return []*jsontree.Selection{in.object.Key(path[2:]...)}
	}
	for i, l := range in.loops {
		if len(path) > 0 && (path[0] == l.name || path[0] == "element" && i == len(in.loops)-1) {
			for _, source := range l.sources {
				found = append(found, source.Key(path[1:]...))
			}
		}
	}
	return found
}
