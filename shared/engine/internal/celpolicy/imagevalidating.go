package celpolicy

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/google/cel-go/common/ast"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/policies"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/imagecheck"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

const ephemeralContainers = "ephemeralcontainers"

// ImageValidating returns the front end of ImageValidatingPolicy and its namespaced form.
func ImageValidating() eval.FrontEnd {
	return eval.FrontEnd{Compile: eval.WithSpec(compileImageValidating), StandIn: standInValidating, Vet: vetImageValidating}
}

// imagePolicy is the body of an ImageValidatingPolicy.
type imagePolicy struct {
	owner *kyvernoPolicy
	// An image is selected if it matches one of globs or matchers, or if there are none.
	globs    []imagecheck.Pattern
	matchers []*celenv.Expression
	lists    []imageList
	// amongContainers are the groups that the policy does not name, and whose images are listed with the containers'.
	amongContainers []string

	attestors    map[string]*attestor
	attestations map[string]string
	// attestorValues and attestationValues are what expressions see.
	attestorValues, attestationValues map[string]any
	validations                       validations

	mutateDigest, verifyDigest, required bool
}

type imageList struct {
	name       string
	expression *celenv.Expression
}

func podGroups() []string {
	return []string{imagecheck.Containers, imagecheck.InitContainers, imagecheck.EphemeralContainers, imagecheck.Volumes}
}

func compileImageValidating(source eval.Source, spec *policies.ImageValidatingSpec) field.ErrorList {
	program, path, checks := source.Program, field.NewPath("spec"), cmp.Or(spec.ValidationConfigurations, &policies.ImageChecks{})
	p := &imagePolicy{
		mutateDigest: ptr.Deref(checks.MutateDigest, true), verifyDigest: ptr.Deref(checks.VerifyDigest, true), required: ptr.Deref(checks.Required, true),
	}
	for group, mention := range map[string]string{imagecheck.EphemeralContainers: "images.ephemeralContainers", imagecheck.Volumes: "images.volumes"} {
		if !bytes.Contains(source.Spec, []byte(mention)) {
			p.amongContainers = append(p.amongContainers, group)
		}
	}
	actions, problems := compileActions(spec.ValidationActions)
	problems = append(problems, validatingCommon(&spec.ValidatingSpec).compile(program, actions, func(c *celenv.Compiler) body {
		p.compileImages(c, program, spec)
		trustCompiler{c, program}.compile(p, spec)
		p.validations = validations{
			checks:      compileChecks(c, path.Child("validations"), spec.Validations, kyvernoFallback),
			annotations: compileAnnotations(c, path.Child("auditAnnotations"), spec.AuditAnnotations),
			// One image's slow registry must not hide a later check of another.
			continueAfterError: program.IgnoreErrors,
		}
		return p
	})...)
	if len(problems) > 0 {
		return problems
	}
	noteAutogen(source)
	for i := range program.Rules {
		rule := &program.Rules[i]
		rule.VerifiesImages, rule.PinsImages = true, p.mutateDigest && !rule.Payload
	}
	p.owner, _ = program.Evaluators[0].(*kyvernoPolicy)
	coverEphemeralContainers(p.owner.matcher, &program.Rules[0])
	return nil
}

func (p *imagePolicy) compileImages(c *celenv.Compiler, program *eval.Program, spec *policies.ImageValidatingSpec) {
	for i, match := range spec.MatchImageReferences {
		switch at := field.NewPath("spec", "matchImageReferences").Index(i); {
		case (match.Glob == "") == (match.Expression == ""):
			c.Refuse(field.Required(at, "exactly one of glob and expression"))
		case match.Glob != "":
			p.globs, program.Calls = append(p.globs, imagecheck.NewPattern(match.Glob)), append(program.Calls, imagecheck.CallOf(match.Glob))
			if strings.Contains(match.Glob, policy.DockerHub) {
				program.Differences = append(program.Differences, at.String()+": this also selects images that name no registry, which escape it in Kyverno")
			}
		default:
			p.matchers = append(p.matchers, c.Compile(at.Child("expression"), match.Expression, celenv.Bool))
			program.Differences = append(program.Differences, at.String()+": this selects an image if it holds for the normalised name too, and Kyverno tries only what is written")
		}
	}
	if len(p.globs) == 0 || len(p.matchers) > 0 {
		program.Calls = append(program.Calls, policy.RegistryCall(""))
	}
	for i, list := range spec.Images {
		at := field.NewPath("spec", "images").Index(i)
		if list.Name == "" {
			c.Refuse(field.Required(at.Child("name"), ""))
		}
		p.lists = append(p.lists, imageList{list.Name, c.Compile(at.Child("expression"), list.Expression, celenv.Anything)})
	}
}

// coverEphemeralContainers adds to what is said of Pods the subresource through which they gain containers later.
func coverEphemeralContainers(m *matcher, rule *policy.Rule) {
	for _, rules := range [][]resourceRule{m.spec.ResourceRules, m.spec.ExcludeResourceRules} {
		for i := range rules {
			if containsOrWildcard(rules[i].Resources, "pods") {
				rules[i].Resources = append(slices.Clip(rules[i].Resources), "pods/"+ephemeralContainers)
			}
		}
	}
	for _, target := range rule.Targets {
		if target.Subresource == "" && wildcard.Match(target.Group, "") && wildcard.Match(target.Resource, "pods") && slices.Contains(target.Operations, policy.Update) {
			target.Group, target.Resource, target.Subresource, target.Operations = "", "pods", ephemeralContainers, []policy.Operation{policy.Update}
			rule.Targets = append(rule.Targets, target)
		}
	}
}

// vetImageValidating also refuses the names that would fail on every request.
func vetImageValidating(draft *eval.Draft) {
	vetValidating(draft)
	var spec policies.ImageValidatingSpec
	_ = json.Unmarshal(draft.Spec, &spec)
	known := map[string][]string{"images": podGroups(), "attestors": {}, "attestations": {}}
	for _, list := range spec.Images {
		known["images"] = append(known["images"], list.Name)
	}
	for _, attestor := range spec.Attestors {
		known["attestors"] = append(known["attestors"], attestor.Name)
	}
	for _, attestation := range spec.Attestations {
		known["attestations"] = append(known["attestations"], attestation.Name)
	}
	generic, _ := jsonops.Decode(draft.Spec)
	eachExpression(generic, field.NewPath("spec"), func(source string, path *field.Path) {
		eachNode(source, func(e ast.Expr) {
			variable, name := e.AsSelect().Operand().AsIdent(), e.AsSelect().FieldName()
			switch names, isOurs := known[variable]; {
			case !isOurs || e.AsSelect().IsTestOnly():
			case strings.HasPrefix(path.String(), "spec.matchConditions"):
				draft.Refuse(path, "%s is not known yet in a match condition", variable)
			case !slices.Contains(names, name):
				draft.Refuse(path, "%s has no entry named %.64q", variable, name)
			}
		})
	})
}
