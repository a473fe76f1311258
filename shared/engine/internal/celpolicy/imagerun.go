package celpolicy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/library"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/imagecheck"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// imageRun is one evaluation of an ImageValidatingPolicy.
type imageRun struct {
	subject
	*imagePolicy
	inspector *imagecheck.Inspector

	// sites are those of the images that the policy selects.
	sites []*imagecheck.Site
	// listed are those that the variable images has.
	listed []*imagecheck.Site
	// images has every reference that was met, by its text.
	images map[string]*knownImage
	// queries and answers last for all the passes over the validations.
	queries map[string][]policy.ImageQuery
	answers map[question]*answer
	// nested is set while an expression runs on behalf of a function, which then must not be called again.
	nested bool
	// settled has the images of an update that changes none. They are not asked about.
	settled map[string]bool
	pass    validationPass
}

type knownImage struct {
	imagecheck.Image
	selected bool
	// peers are the images of its list, which will most likely get the same questions.
	peers *[]*knownImage
}

func (p *imagePolicy) start(s subject) *imageRun {
	s.inputs.Own = map[string]any{"attestors": p.attestorValues, "attestations": p.attestationValues}
	s.scope = celenv.NewScope(s.run, s.variables, s.inputs)
	return &imageRun{subject: s, imagePolicy: p, inspector: imagecheck.NewInspector(s.run), images: map[string]*knownImage{}}
}

func (p *imagePolicy) apply(s subject) policy.Result {
	r := p.start(s)
	defer library.UseVerifier(s.run, r)()
	if err := r.find(); err != nil {
		result := r.unanswerable(err)
		if result.Outcome == policy.Fail && s.run.Env.Explain {
			object := s.run.Request.Object
			return eval.WithMismatches(result, imagecheck.Invalid(s.run, object, r.podSites(object)))
		}
		return result
	}
	if s.run.Pinning {
		return r.pin()
	}
	due := r.due()
	if len(due) == 0 && len(r.sites) > 0 {
		if result, complete := r.judgeUnchanged(); complete {
			return result
		}
	}
	if s.run.Request.Subresource == ephemeralContainers && len(due) > 0 {
		// The other containers are running already, and cannot change.
		r.list(due)
	}
	result := r.judge(due)
	var mismatches []policy.Mismatch
	if s.run.Env.Explain {
		mismatches = r.explain(result, due)
	}
	if result = r.checkDigests(due, result); result.Outcome == policy.Fail {
		result = eval.WithMismatches(result, mismatches)
	}
	if result.Detail != nil && len(result.Detail.Unverified) > 0 {
		// Finding a policy that has verified them can take lookups, and an audit must not hold up the answer for those.
		s.run.Postpone()
	}
	return result
}

// unanswerable is the result for an error outside the validations.
func (r *imageRun) unanswerable(err error) policy.Result {
	if errors.Is(err, errUnusable) && r.run.Budget.Err() == nil {
		return policy.Result{Outcome: policy.Fail, Message: err.Error()}
	}
	return errorResult(err)
}

// podSites returns the images of an object's containers and volumes.
func (r *imageRun) podSites(object map[string]any) (sites []*imagecheck.Site) {
	for _, e := range imagecheck.PodExtractors(r.run.Request.Kind.Kind) {
		sites = append(sites, e.Find(r.run.Budget, object, nil)...)
	}
	return sites
}

// find selects the object's images, and asks no registry.
func (r *imageRun) find() error {
	request := r.run.Request
	all := r.podSites(request.Object)
	if request.Operation == policy.Update {
		imagecheck.Index(r.podSites(request.OldObject)).Precede(all)
	}
	for i := 0; i < len(r.lists) && !r.run.Pinning && request.Operation != policy.Delete; i++ {
		list := r.lists[i]
		value, err := list.expression.JSON(r.scope)
		items, isList := value.([]any)
		if err == nil && (!isList || slices.ContainsFunc(items, func(item any) bool { return jsonvalue.String(item) == "" })) {
			err = fmt.Errorf("%w: it must give a list of images", errUnusable)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", list.expression.Path, err)
		}
		for _, item := range items {
			all = append(all, imagecheck.Computed(list.name, jsonvalue.String(item)))
		}
	}
	for _, site := range all {
		switch image, err := r.image(site.Reference); {
		case err == nil && image.selected:
			site.Image, r.sites = image.Image, append(r.sites, site)
		case err != nil && (!site.IsUnchanged() || !errors.Is(err, errUnusable)):
			return err
		}
	}
	r.list(r.sites)
	return r.run.Budget.Err()
}

// list sets the variable images.
func (r *imageRun) list(sites []*imagecheck.Site) {
	lists, peers := map[string]any{}, map[string]*[]*knownImage{}
	for _, name := range podGroups() {
		lists[name] = []any{}
	}
	for _, list := range r.lists {
		lists[list.name] = []any{}
	}
	add := func(group string, site *imagecheck.Site) {
		lists[group] = append(jsonvalue.List(lists[group]), site.Text)
	}
	for _, image := range r.images {
		image.peers = nil
	}
	for _, site := range sites {
		group := site.Group
		if add(group, site); slices.Contains(r.amongContainers, group) {
			group = imagecheck.Containers
			add(group, site)
		}
		if image := r.images[site.Reference]; image.peers == nil {
			peers[group] = cmp.Or(peers[group], new([]*knownImage))
			image.peers, *peers[group] = peers[group], append(*peers[group], image)
		}
	}
	r.inputs.Own["images"], r.listed = lists, sites
}

// image parses a reference, and finds out whether the policy selects it.
func (r *imageRun) image(text string) (*knownImage, error) {
	if image := r.images[text]; image != nil {
		return image, nil
	}
	parsed, err := imagecheck.Parse(r.run, text)
	if err != nil {
		return nil, fmt.Errorf("%w; %w", err, errUnusable)
	}
	image := &knownImage{Image: parsed}
	exempt := slices.ContainsFunc(r.inputs.AllowedImages, func(pattern any) bool {
		return imagecheck.NewPattern(jsonvalue.String(pattern)).Exempts(r.run.Budget, parsed)
	})
	if !exempt {
		if image.selected, err = r.selects(parsed, text); err != nil {
			return nil, err
		}
	}
	r.images[text] = image
	return image, nil
}

func (r *imageRun) selects(image imagecheck.Image, text string) (_ bool, lastErr error) {
	if len(r.globs)+len(r.matchers) == 0 || slices.ContainsFunc(r.globs, func(p imagecheck.Pattern) bool { return p.Selects(r.run.Budget, image) }) {
		return true, nil
	}
	if len(r.matchers) == 0 {
		return false, r.run.Budget.Err()
	}
	if r.nested {
		return false, errNested
	}
	r.nested = true
	defer func() { r.nested = false }()
	for _, spelling := range image.Spellings(text) {
		inputs := r.inputs
		inputs.Own = map[string]any{"ref": spelling}
		scope := celenv.NewScope(r.run, r.variables, inputs)
		for _, matcher := range r.matchers {
			if holds, err := matcher.Bool(scope); holds {
				return true, nil
			} else if err != nil && spelling == text {
				// The author need not have thought of the other spellings.
				lastErr = fmt.Errorf("%s: %w", matcher.Path, err)
			}
		}
	}
	return false, cmp.Or(r.run.Budget.Err(), lastErr)
}

// due leaves out the sites that an update does not change, if the policy selected them before. So an edit that brings the
// object under the policy is verified, and no other edit depends on the registry.
func (r *imageRun) due() []*imagecheck.Site {
	run := imagecheck.AsStored(r.run)
	if run == nil || len(r.sites) == 0 {
		return r.sites
	}
	probe, finder := *r.owner, &siteFinder{imagePolicy: r.imagePolicy}
	probe.body = finder
	if reason, err := probe.mismatch(run); reason == "" && err == nil {
		probe.judge(run)
	}
	return slices.DeleteFunc(slices.Clone(r.sites), imagecheck.Index(finder.sites).Has)
}

// siteFinder is a body that only notes what the policy selects.
type siteFinder struct {
	*imagePolicy
	sites []*imagecheck.Site
}

func (f *siteFinder) apply(s subject) policy.Result {
	if r := f.start(s); r.find() == nil {
		f.sites = r.sites
	}
	return policy.Result{Outcome: policy.Pass}
}

// pin only resolves tags. Validation then verifies the digests that it wrote.
func (r *imageRun) pin() policy.Result {
	request := r.run.Request
	var distinct []imagecheck.Image
	failures, sites := map[string]error{}, slices.DeleteFunc(slices.Clone(r.due()), func(site *imagecheck.Site) bool {
		return !site.CanPin(request) || imagecheck.KeepsDigests(request) && site.Restore(r.run)
	})
	for _, site := range sites {
		if _, found := failures[site.Image.Reference()]; !found {
			failures[site.Image.Reference()], distinct = nil, append(distinct, site.Image)
		}
	}
	r.inspector.Each(len(distinct), func(i int) {
		err := r.inspector.Resolve(distinct[i], policy.ImageQuery{Credentials: r.run.Policy.Credentials})
		failures[distinct[i].Reference()] = err
	})
	result := policy.Result{Outcome: policy.Pass, Message: passMessage, Detail: &policy.Detail{}}
	for _, site := range sites {
		switch err := failures[site.Image.Reference()]; {
		case err == nil:
			site.Pin(r.inspector.Digest(site.Image))
		case errors.Is(err, policy.ErrNotFound):
			// Validation refuses it in the policy's own words.
		case !site.Restore(r.run):
			result.Outcome, result.Message = policy.Error, fmt.Sprintf("failed to resolve image %s: %v", site.Image, err)
		}
	}
	imagecheck.Write(r.run, r.sites, result.Detail)
	return result
}

// judgeUnchanged runs the validations that need no registry. It is not complete if one asks about another image,
// or reads a field that the update edits.
func (r *imageRun) judgeUnchanged() (_ policy.Result, complete bool) {
	r.settled = map[string]bool{}
	defer func() { r.settled = nil }()
	for _, site := range r.sites {
		r.settled[site.Reference] = true
	}
	r.begin(false)
	for i := range r.validations.checks {
		result := (&validations{checks: r.validations.checks[i : i+1]}).evaluate(r.scope)
		switch {
		case r.pass.askedOther:
			return result, false
		case result.Outcome == policy.Error && r.pass.askedSettled && strings.Contains(result.Message, errSettled.Error()):
			fields := slices.Concat(r.validations.checks[i].expression.Fields, r.attestorFields())
			if imagecheck.AsksAnew(r.run.Request, fields, r.inputs.Object, r.inputs.OldObject) {
				return result, false
			}
		case result.Outcome != policy.Pass:
			if result.Outcome == policy.Fail && r.run.Env.Explain {
				result = r.explainValidation(result)
			}
			return r.validations.annotations.addIgnoringErrors(result, r.scope), true
		}
	}
	return imagecheck.Unchanged(), true
}

// judge runs the validations. If a question had no answer, it runs them again as if that attestor had verified, and the
// result is an error unless both agree.
func (r *imageRun) judge(due []*imagecheck.Site) policy.Result {
	worst := r.validate(due, false)
	unanswered := r.pass.unanswered
	if len(unanswered) == 0 {
		return worst
	}
	best := r.validate(due, true)
	// Two attestors could each have decided the other way, if one of them is a signer to refuse.
	several := slices.ContainsFunc(slices.Concat(unanswered, r.pass.unanswered), func(q question) bool { return q.attestor != unanswered[0].attestor })
	switch {
	case worst.Outcome == policy.Pass && best.Outcome == policy.Pass && !several:
		return worst
	case worst.Outcome == policy.Fail && best.Outcome == policy.Fail:
		return policy.Result{Outcome: policy.Fail, Message: best.Message, Detail: &policy.Detail{Path: best.Detail.Path, Reason: best.Detail.Reason}}
	}
	return errorResult(fmt.Errorf("failed to verify image %s: attestor %s: %w", unanswered[0].image, unanswered[0].attestor, r.answers[unanswered[0]].err))
}

// validate always gives a Detail.
func (r *imageRun) validate(due []*imagecheck.Site, optimistic bool) policy.Result {
	r.begin(optimistic)
	result := r.validations.decide(r.scope)
	result.Detail = cmp.Or(result.Detail, &policy.Detail{})
	switch {
	case result.Outcome == policy.Error && r.pass.refused && r.run.Budget.Err() == nil:
		result.Outcome = policy.Fail
		fallthrough
	case result.Outcome == policy.Fail:
		result.Message += r.pass.causes()
	}
	if result.Outcome != policy.Pass {
		return result
	}
	result.Detail.Images = r.pass.verified
	for _, site := range due {
		reference := site.Image.Reference()
		if !r.required || r.pass.verified[reference] == policy.Pass {
			continue
		}
		if result.Outcome == policy.Pass {
			result.Outcome, result.Message = policy.Fail, fmt.Sprintf("image %s is not verified: no validation checks its signatures or attestations", site.Image)
			if slices.ContainsFunc(r.pass.rejections, func(rejection rejection) bool { return rejection.image == reference }) {
				result.Message = fmt.Sprintf("image %s failed signature or attestation verification%s", site.Image, r.pass.causes())
			}
		}
		result.Detail.Unverified = append(result.Detail.Unverified, reference)
	}
	return result
}

// lacksDigest reports whether a site is refused for having none, given the result so far.
func (r *imageRun) lacksDigest(site *imagecheck.Site, result policy.Result) bool {
	request := r.run.Request
	// The Pods are pinned in place of a template that its controller compares.
	if !r.verifyDigest || r.mutateDigest && request.IsControlled() {
		return false
	}
	couldNotPin := result.Outcome == policy.Error && r.mutateDigest && site.CanPin(request)
	return site.Image.Digest == "" && !couldNotPin
}

func (r *imageRun) checkDigests(due []*imagecheck.Site, result policy.Result) policy.Result {
	for _, site := range due {
		if !r.lacksDigest(site, result) {
			continue
		}
		missing := imagecheck.MissingDigest(r.run, site, r.mutateDigest, "image %s does not have a digest")
		if result.Outcome == policy.Fail && result.Detail != nil && len(result.Detail.Unverified) > 0 {
			// Another policy's verification would not be enough.
			result.Detail.Unverified = nil
		}
		result = worse(result, missing)
	}
	return result
}
