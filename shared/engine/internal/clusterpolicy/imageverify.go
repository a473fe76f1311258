package clusterpolicy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/imagecheck"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/jsonops"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// imageVariable is the image that conditions are about.
const imageVariable = "image"

// imageCheck holds one image against one entry of verifyImages. Its methods give a Pass with no message, a Fail or an Error.
type imageCheck struct {
	scope     *scope
	inspector *imagecheck.Inspector
	image     imagecheck.Image
	entry     *imageEntry
	demands   *demands
	// absent is set once the registry has said that there is no such image. Nothing more is asked then.
	absent bool
	// deadline is that of the attestor being tried, or zero.
	deadline time.Time
}

func failure(format string, args ...any) policy.Result {
	return policy.Result{Outcome: policy.Fail, Message: fmt.Sprintf(format, args...)}
}

// worseOf prefers a failure to an error, which could be ignored. Of two alike it returns the first.
func worseOf(first, second policy.Result) policy.Result {
	if first.Outcome == policy.Pass || first.Outcome == policy.Error && second.Outcome == policy.Fail {
		return second
	}
	return first
}

// unanswered is the result of a question that gave an error.
func (c *imageCheck) unanswered(err error) policy.Result {
	if c.absent = errors.Is(err, policy.ErrNotFound); c.absent {
		return failure("%v", err)
	}
	return policy.Result{Outcome: policy.Error, Message: err.Error()}
}

func (c *imageCheck) about(result policy.Result) policy.Result {
	if result.Outcome != policy.Pass {
		result.Message = fmt.Sprintf("failed to verify image %s: %s", c.image, result.Message)
	}
	return result
}

func (c *imageCheck) run() policy.Result {
	result := policy.Result{Outcome: policy.Pass}
	for i := 0; i < len(c.demands.signatures) && result.Outcome != policy.Fail; i++ {
		signed, _ := c.set(&c.demands.signatures[i], c.signature)
		result = worseOf(result, c.about(signed))
	}
	named := map[string]any{}
	for i := 0; i < len(c.demands.attestations) && result.Outcome != policy.Fail; i++ {
		result = worseOf(result, c.attestation(&c.demands.attestations[i], &c.entry.attestations[i], named))
	}
	if result.Outcome != policy.Pass || c.entry.deny == nil {
		return result
	}
	s := c.withImage()
	for _, checks := range c.entry.attestations {
		if checks.name != "" {
			s = s.withEvidence(checks.name, named[checks.name])
		}
	}
	denied, messages, err := c.entry.deny.conditions.Evaluate(s)
	switch {
	case err != nil:
		return c.about(unmet("validate.deny", err))
	case denied:
		return c.about(failure("%s", cmp.Or(joinMessages(s, c.entry.deny.message.Message(s), messages), "validate.deny holds")))
	}
	return result
}

// unmet is the result of conditions that could not be evaluated. A statement that lacks what they read does not meet them.
func unmet(doing string, err error) policy.Result {
	if mustSurface(err) {
		return errorResult(doing, err)
	}
	return failure("%s: %v", doing, err)
}

// set asks entry after entry, until the rest could not change the outcome. It is an Error only if the entries that
// gave one would have decided.
func (c *imageCheck) set(set *attestorSet, check func(*attestorEntry) policy.Result) (_ policy.Result, verified int) {
	var causes []string
	possible, outer := len(set.entries), c.deadline
	defer func() { c.deadline = outer }()
	for try := range c.inspector.Tries(len(set.entries), outer) {
		var result policy.Result
		c.deadline = try.Deadline
		if entry := &set.entries[try.Index]; entry.nested != nil {
			result, _ = c.set(entry.nested, check)
		} else if result = check(entry); result.Outcome != policy.Pass {
			result.Message = "." + entry.path + ": " + result.Message
		}
		if result.Outcome == policy.Error && try.Later() {
			// Every question about a tag resolves it anew, so a slow registry would use up each try.
			if err := c.inspector.Resolve(c.image, c.demands.query); err != nil {
				return c.unanswered(err), verified
			}
			continue
		}
		if result.Outcome == policy.Pass {
			if verified++; verified == set.count {
				return result, verified
			}
			continue
		}
		causes = append(causes, result.Message)
		if result.Outcome == policy.Fail {
			possible--
		}
		if possible < set.count || c.absent {
			return failure("%s", strings.Join(causes, "; ")), verified
		}
	}
	return policy.Result{Outcome: policy.Error, Message: strings.Join(causes, "; ")}, verified
}

func (c *imageCheck) ask(entry *attestorEntry, attestation string) (policy.ImageAnswer, policy.Result) {
	query := c.demands.query
	query.Attestor, query.AttestorAddresses, query.Attestation = entry.attestor, entry.addresses, attestation
	switch answer, err := c.inspector.AskUntil(c.deadline, c.image, query); {
	case err != nil:
		return answer, c.unanswered(err)
	case !answer.Verified || attestation != "" && len(answer.Statements) == 0:
		return answer, failure("%s", cmp.Or(answer.Reason, "no signature verifies"))
	default:
		return answer, policy.Result{Outcome: policy.Pass}
	}
}

func (c *imageCheck) signature(entry *attestorEntry) policy.Result {
	_, result := c.ask(entry, "")
	return result
}

// attestation puts its first predicate into named, if it has a name.
func (c *imageCheck) attestation(demand *attestationDemand, checks *attestationChecks, named map[string]any) policy.Result {
	if len(demand.sets) == 0 {
		return c.about(failure("the policy names no attestor for the attestation %s", demand.predicateType))
	}
	attested := func(entry *attestorEntry) policy.Result {
		answer, result := c.ask(entry, demand.predicateType)
		if result.Outcome != policy.Pass || checks.name == "" && len(checks.conditions) == 0 {
			return result
		}
		first, result := c.statements(answer, checks)
		if _, found := named[checks.name]; !found && result.Outcome == policy.Pass {
			named[checks.name] = first
		}
		return result
	}
	result := policy.Result{Outcome: policy.Pass}
	for i := 0; i < len(demand.sets) && result.Outcome != policy.Fail; i++ {
		next, verified := c.set(&demand.sets[i], attested)
		if next.Outcome != policy.Pass {
			next.Message = fmt.Sprintf("image attestations verification failed, verifiedCount: %d, requiredCount: %d, error: attestation checks failed for %s and predicate %s: %s",
				verified, demand.sets[i].count, c.image, demand.predicateType, next.Message)
		}
		result = worseOf(result, next)
	}
	return result
}

// statements holds every statement against the conditions, and returns the first predicate.
func (c *imageCheck) statements(answer policy.ImageAnswer, checks *attestationChecks) (first any, _ policy.Result) {
	for i, raw := range answer.Statements {
		predicate, err := imagecheck.Statement(c.scope.run.Budget, raw)
		if err != nil {
			return nil, unmet("reading a statement", err)
		}
		if !c.entry.isNotary {
			predicate = withCustomData(jsonvalue.Get(predicate, "predicate"))
		}
		if i == 0 {
			first = predicate
		}
		s := c.withImage().withPredicate(jsonvalue.Object(predicate))
		for _, conditions := range checks.conditions {
			switch holds, messages, err := conditions.Evaluate(s); {
			case err != nil:
				return nil, unmet("conditions", err)
			case !holds:
				return nil, failure("%s", cmp.Or(joinMessages(s, "", messages), "the conditions do not hold"))
			}
		}
	}
	return first, policy.Result{Outcome: policy.Pass}
}

// withCustomData adds the fields of the JSON that cosign's custom predicate holds as text.
func withCustomData(predicate any) any {
	if data, err := jsonops.Decode([]byte(jsonvalue.String(predicate, "Data"))); err == nil && jsonvalue.Object(data) != nil {
		return jsonops.Merge(data, predicate)
	}
	return predicate
}

func (c *imageCheck) withImage() *scope {
	image := c.image
	image.Digest = c.inspector.Digest(image)
	described, _ := describeImage(image.Written(), c.scope.run.Env) // It has been parsed before.
	return c.scope.withEvidence(imageVariable, described)
}

// withEvidence binds data that whoever built the image wrote, so that a wildcard in it is only text.
func (s *scope) withEvidence(name string, value any) *scope {
	return &scope{evaluation: s.evaluation, parent: s, name: name, entry: &contextEntry{name: name, fromImage: true}, loaded: true, found: true, value: value}
}

// withPredicate makes variables of a predicate's fields. None takes the place of one that the rule has, or a statement
// could supply both sides of a comparison.
func (s *scope) withPredicate(fields map[string]any) *scope {
	taken := []string{"request", "images", "serviceAccountName", "serviceAccountNamespace"}
	for link := s; link.parent != nil; link = link.parent {
		taken = append(taken, link.name)
	}
	for name, value := range fields {
		if !slices.Contains(taken, name) {
			s = s.withEvidence(name, value)
		}
	}
	return s
}
