package clusterpolicy

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/api/kyverno"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/reads"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/condition"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/imagecheck"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// imageEntry is one entry of verifyImages.
type imageEntry struct {
	references func(*scope) (imageReferences, error)
	demands    func(*scope) (*demands, error)
	// attestations go with those of the demands.
	attestations []attestationChecks
	// deny is nil if the entry has no validate.deny.
	deny *denyCheck

	isNotary, mutateDigest, verifyDigest, required bool
	// hasSigners is false for an entry that is only about digests.
	hasSigners bool
}

type imageReferences struct{ selected, skipped []imagecheck.Pattern }

type attestationChecks struct {
	name       string
	conditions []*condition.Conditions
}

func (c *compiler) imageVerification(r *rule, written []kyverno.ImageVerification, shared settings, path *field.Path) {
	r.ruleType, r.operations = policy.Validate, []policy.Operation{policy.Create, policy.Update}
	r.action = c.imageAction(written, shared, path)
	entries := make(imageEntries, len(written))
	for i := range written {
		entries[i] = c.imageEntry(&written[i], path.Index(i))
		c.noteImageDifferences(&written[i], path.Index(i))
		if entries[i].mutateDigest && !r.action.mayEnforce() {
			c.NoteDifference(path.Index(i).Child("mutateDigest"), "a rule that audits pins no image and asks for no digest, and Kyverno refuses it unless this is false")
		}
	}
	r.body = entries
}

// noteObjectField takes the path of a variable.
func (c *compiler) noteObjectField(path []string) {
	switch {
	case len(path) == 0 || path[0] != "request":
	case len(path) == 1:
		c.objectFields = append(c.objectFields, reads.Field{})
	case path[1] == "object":
		c.objectFields = append(c.objectFields, reads.Field{Path: path[2:]})
	}
}

// imageAction lets an entry that names no action keep the policy's, whatever the others audit.
func (c *compiler) imageAction(written []kyverno.ImageVerification, shared settings, path *field.Path) failureAction {
	actions := make([]action, len(written))
	for i := range written {
		actions[i] = c.action(written[i].FailureAction, path.Index(i).Child("failureAction"))
	}
	switch {
	case slices.Contains(actions, enforce):
		return failureAction{base: enforce}
	case slices.Contains(actions, unset):
		return failureAction{base: cmp.Or(shared.action, audit), overrides: shared.overrides, warn: shared.warn}
	}
	return failureAction{base: audit, warn: shared.warn}
}

func (c *compiler) imageEntry(w *kyverno.ImageVerification, path *field.Path) *imageEntry {
	e := &imageEntry{
		isNotary:     c.oneOf(w.Type, path.Child("type"), "Cosign", "SigstoreBundle", "Notary") == "Notary",
		mutateDigest: ptr.Deref(w.MutateDigest, true), verifyDigest: ptr.Deref(w.VerifyDigest, true), required: ptr.Deref(w.Required, true),
	}
	selected := selectedBy(w)
	if len(selected) == 0 {
		c.Refuse(field.Required(path.Child("imageReferences"), ""))
	}
	for _, pattern := range selected {
		c.program.Calls = append(c.program.Calls, imagecheck.CallOf(pattern))
	}
	e.references = substituted(c, path, func(r *fieldReader) imageReferences {
		return imageReferences{r.patterns(selected, "imageReferences", nil), r.patterns(w.SkipImageReferences, "skipImageReferences", inWildcards)}
	})
	e.demands = substituted(c, path, func(r *fieldReader) *demands { return r.demands(w) })

	_, hasDeprecated := deprecatedAttestor(w)
	e.hasSigners = hasDeprecated || len(w.Attestors)+len(w.Attestations) > 0
	outer := len(c.defined)
	defer func() { c.defined = c.defined[:outer] }()
	for i, attestation := range w.Attestations {
		at := path.Child("attestations").Index(i)
		c.require(cmp.Or(attestation.Type, attestation.PredicateType), at.Child("type"))
		if len(attestation.Attestors)+len(w.Attestors) == 0 && !hasDeprecated {
			c.warn("%s: no attestor is named, so no statement is trusted and every image fails; Kyverno trusts any keyless signer", at)
		}
		e.attestations = append(e.attestations, c.attestationChecks(&attestation, at))
		c.defined = append(c.defined, attestation.Name)
	}
	if w.Validate != nil && w.Validate.Deny != nil {
		c.defined = append(c.defined, imageVariable)
		at := path.Child("validate")
		e.deny = &denyCheck{condition.Compile(c, w.Validate.Deny.Conditions.Value(), at.Child("deny", "conditions")), c.Template(w.Validate.Message, at.Child("message"))}
	}
	return e
}

func selectedBy(w *kyverno.ImageVerification) []string {
	if w.Image == "" {
		return w.ImageReferences
	}
	return append(slices.Clip(w.ImageReferences), w.Image)
}

func (c *compiler) attestationChecks(w *kyverno.Attestation, path *field.Path) attestationChecks {
	if w.Name == "request" {
		c.Refuse(field.Invalid(path.Child("name"), w.Name, "the name is taken by a built-in variable"))
	}
	c.onPredicate = true
	defer func() { c.onPredicate = false }()
	checks := attestationChecks{name: w.Name}
	for i, block := range w.Conditions {
		checks.conditions = append(checks.conditions, condition.Compile(c, block.Value(), path.Child("conditions").Index(i)))
	}
	return checks
}

func (c *compiler) noteImageDifferences(w *kyverno.ImageVerification, path *field.Path) {
	note := func(applies bool, name, difference string) {
		if applies {
			c.NoteDifference(path.Child(name), difference)
		}
	}
	note(slices.ContainsFunc(selectedBy(w), func(pattern string) bool { return imagecheck.NewPattern(pattern).HasTag() }),
		"imageReferences", "a pattern with a tag also selects an image that has a digest, which escapes it in Kyverno")
	note(len(w.AdditionalExtensions) > 0, "additionalExtensions", "these are checked, and Kyverno ignores them")
	note(!ptr.Deref(w.Required, true), "required", "an image that a later webhook adds is still verified, and is not in Kyverno")
	note(w.Type == "SigstoreBundle", "type", "every field of the attestors is checked, and Kyverno ignores repository, annotations, roots, extensions and logs")
	note(len(w.Attestors) > 0 && slices.ContainsFunc(w.Attestations, func(a kyverno.Attestation) bool { return len(a.Attestors) == 0 }),
		"attestations", "one without attestors must be signed by those of the image, and Kyverno trusts any keyless signer")
}

// imageVerification refuses kinds that are left open, as Kyverno does.
func (v vetter) imageVerification(w *kyverno.Rule, rulePath *field.Path) {
	for f, at := range eachFilter(&w.Match, rulePath.Child("match")) {
		for i, text := range f.Resources.Kinds {
			kind, err := parseKind(text)
			switch at := at.Child("resources", "kinds").Index(i); {
			case text == "*":
				v.Refuse(at, "a rule that verifies images must name its kinds")
			case err == nil && !strings.ContainsAny(kind.Kind, "*?") && imagecheck.PodExtractors(kind.Kind) == nil && w.ImageExtractors[kind.Kind] == nil:
				v.Warn("%s: no images are found in a %.64s; say where they are under imageExtractors", at, kind.Kind)
			}
		}
	}
}
