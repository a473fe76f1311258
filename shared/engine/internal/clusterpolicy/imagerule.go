package clusterpolicy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/imagecheck"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// maxImagesNamed keeps the message about an object with very many images short.
const maxImagesNamed = 10

// imageEntries is the body of a verifyImages rule. It verifies in both phases, so that an image is refused while it is
// pinned, as in Kyverno, and again if it changes afterwards.
type imageEntries []*imageEntry

// coveredSite is a site with the entries that apply to its image.
type coveredSite struct {
	*imagecheck.Site
	entries []*imageEntry
}

func (c coveredSite) mutatesDigest() bool {
	return slices.ContainsFunc(c.entries, func(e *imageEntry) bool { return e.mutateDigest })
}

// checkRequired fails an image that must be verified, if no entry names anyone who could have signed it.
func (c coveredSite) checkRequired(result policy.Result) policy.Result {
	if slices.ContainsFunc(c.entries, func(e *imageEntry) bool { return e.hasSigners }) ||
		!slices.ContainsFunc(c.entries, func(e *imageEntry) bool { return e.required }) {
		return result
	}
	return worseOf(result, failure("unverified image %s: it is required to be verified, and the rule names no attestor for it", c.Image))
}

// imageRun is one evaluation of the rule.
type imageRun struct {
	*scope
	entries imageEntries
	// sites are all of the object's. covered are those to verify, and skipped those that skipImageReferences spares.
	sites   []*imagecheck.Site
	covered []coveredSite
	skipped []*imagecheck.Site
	// checkedBefore has the sites that the rule covers in the stored object. It is nil until one is needed.
	checkedBefore imagecheck.Versions
	enforces      bool
	inspector     *imagecheck.Inspector
}

func (entries imageEntries) run(s *scope, _ []*exception) policy.Result {
	r := &imageRun{scope: s, entries: entries}
	if err := r.find(); err != nil {
		return r.explainInvalid(fieldResult("failed to find the images", err))
	}
	if len(r.covered)+len(r.skipped) == 0 {
		return policy.Result{Message: "no image matches imageReferences"}
	}
	// An error here comes up again if the rule fails.
	actions, _ := s.rule.action.decide(s.run)
	r.enforces = actions.Has(policy.Deny)
	result := r.judge()
	if s.run.Pinning {
		imagecheck.Write(s.run, r.sites, result.Detail)
	}
	return result
}

// fieldResult is for an error before any image could be verified.
func fieldResult(doing string, err error) policy.Result {
	if _, isValue := errors.AsType[valueError](err); isValue {
		return failure("%s: %v", doing, err)
	}
	return errorResult(doing, err)
}

// find matches the object's images, and asks no registry.
func (r *imageRun) find() (err error) {
	if r.sites, err = r.imageSites(r.object); err != nil || len(r.sites) == 0 {
		return err
	}
	if r.operation == policy.Update {
		// What cannot be read of the stored object counts as changed.
		stored, _ := r.imageSites(r.oldObject)
		imagecheck.Index(stored).Precede(r.sites)
	}
	references := make([]imageReferences, len(r.entries))
	for i, entry := range r.entries {
		if references[i], err = entry.references(r.scope); err != nil {
			return err
		}
	}
	for _, site := range r.sites {
		switch site.Image, err = imagecheck.Parse(r.run, site.Reference); {
		case err == nil:
			r.match(site, references)
		case !site.IsUnchanged():
			return cmp.Or(r.run.Budget.Err(), error(valueError{err}))
		}
	}
	return r.run.Budget.Err()
}

func (r *imageRun) match(site *imagecheck.Site, references []imageReferences) {
	covered, skipped := coveredSite{Site: site}, false
	selects := func(p imagecheck.Pattern) bool { return p.Selects(r.run.Budget, site.Image) }
	exempts := func(p imagecheck.Pattern) bool { return p.Exempts(r.run.Budget, site.Image) }
	for i, entry := range r.entries {
		switch {
		case !slices.ContainsFunc(references[i].selected, selects):
		case slices.ContainsFunc(references[i].skipped, exempts):
			skipped = true
		default:
			covered.entries = append(covered.entries, entry)
		}
	}
	if len(covered.entries) > 0 {
		r.covered = append(r.covered, covered)
	} else if skipped {
		r.skipped = append(r.skipped, site)
	}
}

// imageSites applies the rule's imageExtractors or, if it has none for the kind, those for Pods.
func (s *scope) imageSites(object map[string]any) (sites []*imagecheck.Site, _ error) {
	kind := s.run.Request.Kind.Kind
	if s.rule.podTemplate != nil {
		kind = "Pod"
	}
	if s.rule.extractors[kind] == nil {
		for _, e := range imagecheck.PodExtractors(kind) {
			sites = append(sites, e.Find(s.run.Budget, object, s.rule.podTemplate)...)
		}
	}
	for i, e := range s.rule.extractors[kind] {
		// Extractors can share a name, and must not hide each other's images.
		finder := imagecheck.Extractor{Group: indexed(e.group, i), Path: append(slices.Clip(e.path), e.value), Key: e.key}
		for _, site := range finder.Find(s.run.Budget, object, s.rule.podTemplate) {
			if e.rewrite != nil {
				rewritten, err := e.rewrite.Eval(runtimeOf(s.run), site.Text)
				if err != nil {
					return nil, valueError{fmt.Errorf("extracting the image from %.200q: %w", site.Text, err)}
				}
				site.Reference = jsonvalue.String(rewritten)
			}
			sites = append(sites, site)
		}
	}
	return sites, s.run.Budget.Err()
}

// wasChecked reports whether an update leaves an image as it is, and the rule covered it before. So an edit that brings
// the object under the rule, as of a label that it matches, is verified, and no other edit depends on the registry.
func (r *imageRun) wasChecked(site coveredSite) bool {
	if !site.IsUnchanged() {
		return false
	}
	if r.checkedBefore == nil {
		r.checkedBefore = imagecheck.Index(r.coveredBefore())
	}
	return r.checkedBefore.Has(site.Site)
}

func (r *imageRun) coveredBefore() (sites []*imagecheck.Site) {
	run := imagecheck.AsStored(r.run)
	if imagecheck.AsksAnew(run.Request, r.rule.imageFields, r.asPod(r.object), r.asPod(r.oldObject)) || r.takesOver(run) {
		return nil
	}
	before := &imageRun{scope: r.rule.scopeOfBody(run), entries: r.entries}
	if before.scope == nil || before.find() != nil {
		return nil
	}
	for _, site := range before.covered {
		sites = append(sites, site.Site)
	}
	return sites
}

// takesOver reports whether, under applyRules: One, an earlier rule applied to the stored object and no longer does.
func (r *imageRun) takesOver(stored *eval.Run) bool {
	if !r.run.Policy.ApplyOne {
		return false
	}
	updated := *stored
	updated.SetObject(r.object)
	for i := range r.run.Policy.Rules {
		earlier, _ := r.run.Evaluator(i).(*rule)
		if earlier == r.rule {
			break
		}
		if earlier != nil && earlier.ruleType == policy.Validate && earlier.scopeOfBody(stored) != nil && earlier.scopeOfBody(&updated) == nil {
			return true
		}
	}
	return false
}

// scopeOfBody returns the scope in which the body would run on an update, or nil if it would not.
func (r *rule) scopeOfBody(run *eval.Run) *scope {
	if applies, err := r.applies(run); err != nil || !applies {
		return nil
	}
	s := r.scopeIn(new(rootScope), run, policy.Update, run.Request.Object, run.Request.OldObject)
	if holds, _, err := r.preconditions.Evaluate(s); err != nil || !holds {
		return nil
	}
	if exempting, _, _ := exceptionsFor(s); len(exempting) > 0 {
		return nil
	}
	return s
}

func (r *imageRun) pins(site coveredSite) bool {
	return r.enforces && site.mutatesDigest() && site.CanPin(r.run.Request)
}

// judge always gives a Detail while pinning.
func (r *imageRun) judge() policy.Result {
	for _, site := range r.covered {
		if r.run.Pinning && r.pins(site) && imagecheck.KeepsDigests(r.run.Request) {
			site.Restore(r.run)
		}
	}
	due := slices.DeleteFunc(slices.Clone(r.covered), r.wasChecked)
	switch {
	case len(due) > 0 && !r.enforces:
		// A report is about the whole object.
		due = r.covered
	case len(due) == 0 && (len(r.covered) > 0 || !slices.ContainsFunc(r.skipped, isChanged)):
		return imagecheck.Unchanged()
	}
	results := r.verify(due)
	var verified []policy.Result
	if r.run.Env.Explain {
		verified = slices.Clone(results)
	}
	for i, site := range due {
		if r.run.Pinning {
			results[i] = r.pin(site, results[i])
		} else {
			results[i] = site.checkRequired(r.checkDigest(site, results[i]))
		}
	}
	result := summary(results)
	if len(due) == 0 {
		result = policy.Result{Outcome: policy.Skip, Message: "skipping image reference " + r.skipped[0].Image.String(), Detail: &policy.Detail{Warns: true}}
	}
	if r.run.Pinning {
		result.Detail = &policy.Detail{Images: r.marks(due, results)}
	}
	if result.Outcome == policy.Fail && r.run.Env.Explain {
		return r.explainImages(result, due, verified)
	}
	return result
}

func isChanged(site *imagecheck.Site) bool { return !site.IsUnchanged() }

// verify gives a result for each site, and asks about each image once.
func (r *imageRun) verify(sites []coveredSite) []policy.Result {
	var distinct [][]int
	indexOf := map[string]int{}
	for i, site := range sites {
		key := site.Image.Reference()
		if _, found := indexOf[key]; !found {
			indexOf[key], distinct = len(distinct), append(distinct, nil)
		}
		distinct[indexOf[key]] = append(distinct[indexOf[key]], i)
	}
	r.inspector = imagecheck.NewInspector(r.run)
	results := make([]policy.Result, len(sites))
	r.inspector.Each(len(distinct), func(n int) {
		byEntry := map[*imageEntry]policy.Result{}
		for _, i := range distinct[n] {
			results[i].Outcome = policy.Pass
			for _, entry := range sites[i].entries {
				if _, known := byEntry[entry]; !known && results[i].Outcome != policy.Fail {
					byEntry[entry] = r.verifyEntry(sites[i], entry)
				}
				results[i] = worseOf(results[i], byEntry[entry])
			}
		}
	})
	return results
}

func (r *imageRun) verifyEntry(site coveredSite, entry *imageEntry) policy.Result {
	check := imageCheck{scope: r.scope, inspector: r.inspector, image: site.Image, entry: entry}
	var err error
	if check.demands, err = entry.demands(r.scope); err != nil {
		return fieldResult("failed to verify image "+site.Image.String(), err)
	}
	result := check.run()
	if result.Outcome == policy.Pass && r.run.Pinning && entry.mutateDigest && r.pins(site) {
		if err := r.inspector.Resolve(site.Image, check.demands.query); err != nil {
			result = check.about(check.unanswered(err))
		}
	}
	switch {
	case result.Outcome == policy.Fail && entry.required && !r.run.Pinning:
		result.Message = "unverified image " + site.Image.String() + ": " + result.Message
	case result.Outcome != policy.Pass:
	case len(check.demands.attestations) > 0:
		result.Message = "verified image attestations for " + site.Image.String()
	case len(check.demands.signatures) > 0:
		result.Message = "verified image signatures for " + site.Image.String()
	default:
		result.Message = "no signature is needed for " + site.Image.String()
	}
	return result
}

func (r *imageRun) pin(site coveredSite, result policy.Result) policy.Result {
	if result.Outcome == policy.Fail || !r.pins(site) {
		return result
	}
	// While the registry is down, a manifest that is applied again keeps the digest that it was given.
	if result.Outcome == policy.Error && site.Restore(r.run) {
		if r.wasChecked(site) {
			return policy.Result{Outcome: policy.Pass, Message: "kept the digest of " + site.Image.String()}
		}
	} else if digest := r.inspector.Digest(site.Image); digest != "" {
		site.PinInFull(digest)
	}
	return result
}

func (r *imageRun) checkDigest(site coveredSite, result policy.Result) policy.Result {
	switch pins := r.pins(site); {
	case site.Image.Digest != "" || !slices.ContainsFunc(site.entries, func(e *imageEntry) bool { return e.verifyDigest }):
		return result
	case site.mutatesDigest() && (!r.enforces || r.run.Request.IsControlled()):
		// Nothing is pinned under Audit, nor in a template that its controller compares. The Pods are.
		return result
	case pins && result.Outcome == policy.Error:
		return result
	default:
		return worseOf(result, imagecheck.MissingDigest(r.run, site.Site, pins, "missing digest for %s"))
	}
}

// marks returns what to put in Kyverno's annotation. An object that keeps its images, or that a controller compares with
// its own, is left alone.
func (r *imageRun) marks(due []coveredSite, results []policy.Result) map[string]policy.Outcome {
	if request := r.run.Request; request.Subresource != "" || request.IsControlled() || !slices.ContainsFunc(r.sites, isChanged) {
		return nil
	}
	marks := map[string]policy.Outcome{}
	for _, site := range r.skipped {
		marks[site.Image.String()] = policy.Skip
	}
	for i, site := range due {
		if name := site.Image.String(); results[i].Outcome != policy.Pass {
			marks[name] = policy.Fail
		} else if marks[name] != policy.Fail {
			marks[name] = policy.Pass
		}
	}
	return marks
}

// summary has the worst outcome, with the messages of the images that have it.
func summary(results []policy.Result) policy.Result {
	worst := policy.Result{Outcome: policy.Pass}
	for _, result := range results {
		worst = worseOf(worst, result)
	}
	var messages []string
	for _, result := range results {
		if result.Outcome == worst.Outcome && len(messages) < maxImagesNamed && !slices.Contains(messages, result.Message) {
			messages = append(messages, result.Message)
		}
	}
	return policy.Result{Outcome: worst.Outcome, Message: strings.Join(messages, "; ")}
}
