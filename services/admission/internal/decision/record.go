package decision

import (
	"bytes"
	"cmp"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/klauspost/compress/s2"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/services/admission/internal/snapshot"
	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/truncate"
)

const (
	// recordOverhead is a Record, its ID and its places in the log.
	recordOverhead = 448
	pointerBytes   = 8
	stringBytes    = 16

	maxBodyBytes    = 1 << 20
	maxNameBytes    = 320
	maxMessageBytes = 4 << 10
	maxDenialBytes  = 32 << 10
	maxFindings     = 100
	maxNeeds        = 100
)

// Record is one decision. Its exported fields are what lists are filtered by.
type Record struct {
	ID      string
	Time    time.Time
	Verdict Verdict
	// Namespace is empty for a cluster-scoped object.
	Namespace, Username string
	Object, Owner       Owner
	// Policies are the names of those that failed or gave an error.
	Policies []string

	number, sampleKey uint64
	bytes             int
	sources           []*source
	// These are compressed: the Details, the AdmissionReview and the Answers.
	details, review, answers []byte
}

// Details is the rest of what is said about a decision.
type Details struct {
	Phase            policy.RuleType
	Operation        policy.Operation
	Resource         schema.GroupVersionResource
	Subresource      string
	Groups           []string
	DryRun, Shadow   bool
	Revision, Review string
	TraceID          string

	Message  string
	Warnings []string
	Findings []Finding
	// Needs are the lookups whose answers the texts above can quote. ManyNeeds says that there were more.
	Needs     []policy.Lookup
	ManyNeeds bool
	// Omissions say, for people, what was not recorded.
	Omissions []string
	// IsOutline is set if the request's objects have only some of their metadata.
	IsOutline bool

	Circumstances circumstances
}

// circumstances are what an evaluation depends on beside the review, the policies and their lookups.
type circumstances struct {
	Path                        string
	Arrived                     time.Time
	ParentKind, DefaultRegistry string
	OnlyByName, KeepImageNames  bool
}

// Finding is a result that is a failure or an error.
type Finding struct {
	Kind            schema.GroupVersionKind
	Namespace, Name string
	IgnoreErrors    bool
	Rule            string
	Type            policy.RuleType
	Autogen         bool
	Outcome         policy.Outcome
	Actions         policy.Actions
	Message, Path   string
	// IsTainted is set if the message and the lookups are left out.
	IsTainted bool
}

// Result returns the finding as a result, whose policy and rule have little more than their names.
func (f Finding) Result() policy.Result {
	return policy.Result{
		Policy: &policy.Info{Kind: f.Kind, Namespace: f.Namespace, Name: f.Name, IgnoreErrors: f.IgnoreErrors}, Rule: &policy.Rule{Name: f.Rule, Type: f.Type, Autogen: f.Autogen},
		Outcome: f.Outcome, Actions: f.Actions, Message: f.Message, Detail: &policy.Detail{Path: f.Path},
	}
}

// IsRepeatedBy reports whether a result says the same.
func (f Finding) IsRepeatedBy(result policy.Result) bool {
	return f.IsOf(result.Policy) && f.Rule == result.Rule.Name && f.Autogen == result.Rule.Autogen && f.Outcome == result.Outcome &&
		f.Message == strings.ToValidUTF8(truncate.Bytes(result.Message, maxMessageBytes), "\uFFFD")
}

// IsOf reports whether the finding is by a policy, in whatever version.
func (f Finding) IsOf(info *policy.Info) bool {
	return f.Kind.GroupKind() == info.Kind.GroupKind() && f.Namespace == info.Namespace && f.Name == info.Name
}

func idOf(info *policy.Info) string {
	if info == nil {
		return ""
	}
	return info.Kind.Kind + " " + info.Key()
}

func (r *Record) tenant() string { return cmp.Or(r.Namespace, r.Username) }

// own copies a text, which would otherwise keep the whole body that it was decoded from.
func own(text string) string { return strings.Clone(truncate.Bytes(text, maxNameBytes)) }

// newRecord also returns the policies and exceptions that took part. A record that would take more than maxBytes loses its input,
// and then its messages.
func newRecord(review *Review, verdict Verdict, tainted taint, maxBytes int) (*Record, []*catalog.Entry) {
	request, owner := review.Request, ownerOf(review.Request)
	r := &Record{
		Verdict: verdict, Namespace: own(snapshot.NamespaceOf(request)), Username: own(request.User.Username),
		Object: Owner{own(kindOf(request)), own(snapshot.NameOf(request))}, Owner: Owner{own(owner.Kind), own(owner.Name)},
	}
	d := detailsOf(review, tainted)
	for _, finding := range d.Findings {
		if !slices.Contains(r.Policies, finding.Name) {
			r.Policies = append(r.Policies, own(finding.Name))
		}
	}
	if answers := d.addLookups(review.Trail, tainted, request.Namespace); len(answers) > 0 {
		r.answers = pack(answers)
	}
	if tainted.object == "" && len(review.Body) <= maxBodyBytes {
		r.review = compress(review.Body)
	}
	var entries []*catalog.Entry
	if d.IsOutline = r.review == nil || len(r.review)+len(r.answers) > maxBytes; d.IsOutline {
		d.Omissions = append(d.Omissions, cmp.Or(tainted.object, "the request is very large")+", so its content was not recorded")
		r.review, r.answers = nil, nil
		if outline, err := policy.EncodeReview(outlineOf(request, tainted)); err == nil && len(outline) <= maxBytes {
			r.review = compress(outline)
		}
	} else {
		entries = review.Snapshot.Behind(request, review.Results)
	}
	if r.details = pack(d); len(r.details) > maxBytes && tainted.object == "" {
		return newRecord(review, verdict, taint{object: "the request's messages or lookups are very large"}, maxBytes)
	}

	r.bytes = recordOverhead + cap(r.details) + cap(r.review) + cap(r.answers) + pointerBytes*len(entries)
	for _, text := range slices.Concat(r.Policies, []string{r.Namespace, r.Username, r.Object.Kind, r.Object.Name, r.Owner.Kind, r.Owner.Name}) {
		r.bytes += stringBytes + len(text)
	}
	return r, entries
}

func detailsOf(review *Review, tainted taint) *Details {
	request, env := review.Request, &review.Snapshot.Env
	d := &Details{
		Phase: review.Phase, Operation: request.Operation, Resource: request.Resource, Subresource: request.Subresource, Groups: request.User.Groups,
		DryRun: request.DryRun, Shadow: review.Shadow, Revision: review.Snapshot.Revision(), Review: truncate.Bytes(request.UID, maxNameBytes),
		Circumstances: circumstances{review.Path, request.Arrived, request.ParentKind, env.DefaultRegistry, request.OnlyByName, env.KeepImageNames},
	}
	if review.Trace.IsValid() {
		d.TraceID = review.Trace.String()
	}
	isQuoted := tainted.object != ""
	for _, result := range review.Results {
		isFinding := result.Outcome == policy.Fail || result.Outcome == policy.Error
		isTainted := tainted.has(result.Policy)
		isQuoted = isQuoted || isTainted && (isFinding || result.Detail != nil && result.Detail.Warns)
		if !isFinding || len(d.Findings) == maxFindings {
			continue
		}
		f := Finding{
			Kind: result.Policy.Kind, Namespace: result.Policy.Namespace, Name: result.Policy.Name, IgnoreErrors: result.Policy.IgnoreErrors,
			Rule: result.Rule.Name, Type: result.Rule.Type, Autogen: result.Rule.Autogen, Outcome: result.Outcome, Actions: result.Actions, IsTainted: isTainted,
		}
		if !isTainted {
			f.Message = truncate.Bytes(result.Message, maxMessageBytes)
		}
		if !isTainted && result.Detail != nil {
			f.Path = truncate.Bytes(result.Detail.Path, maxNameBytes)
		}
		d.Findings = append(d.Findings, f)
	}
	switch {
	case tainted.object != "":
	case isQuoted:
		d.Omissions = append(d.Omissions, "a policy read a Secret, so its messages and lookups were not recorded")
	default:
		d.Message = truncate.Bytes(review.Message, maxDenialBytes)
		for _, warning := range review.Warnings[:min(len(review.Warnings), maxFindings)] {
			d.Warnings = append(d.Warnings, truncate.Bytes(warning, maxMessageBytes))
		}
	}
	return d
}

// addLookups fills in Needs, and returns the answers that may be recorded and that fit.
func (d *Details) addLookups(trail *Trail, tainted taint, namespace string) (answers []Answer) {
	room := maxAnswerBytes
	for _, s := range trail.steps {
		if tainted.hides(s, namespace) {
			continue
		}
		needs := d.addNeeds(s.needs())
		if d.ManyNeeds {
			break
		}
		if answer, err := answerOf(s, &room); err == nil {
			answer.Needs = needs
			answers = append(answers, answer)
		}
	}
	return answers
}

func (d *Details) addNeeds(lookups []policy.Lookup) (indexes []int) {
	for _, lookup := range lookups {
		need := needOf(lookup)
		at := slices.IndexFunc(d.Needs, func(known policy.Lookup) bool { return reflect.DeepEqual(known, need) })
		if at < 0 && len(d.Needs) == maxNeeds {
			d.ManyNeeds = true
			continue
		}
		if at < 0 {
			at, d.Needs = len(d.Needs), append(d.Needs, need)
		}
		indexes = append(indexes, at)
	}
	return indexes
}

// Details decodes them.
func (r *Record) Details() (*Details, error) { return unpack[*Details](r.details) }

// Answers decodes the lookups that were recorded, in their order.
func (r *Record) Answers() ([]Answer, error) {
	if r.answers == nil {
		return nil, nil
	}
	return unpack[[]Answer](r.answers)
}

// Body returns the AdmissionReview, or nothing if not even its outline had room.
func (r *Record) Body() ([]byte, error) {
	if r.review == nil {
		return nil, nil
	}
	return s2.Decode(nil, r.review)
}

func compress(data []byte) []byte { return bytes.Clone(s2.EncodeBetter(nil, data)) }

func pack[T *Details | []Answer](value T) []byte {
	encoded, _ := json.Marshal(value, jsontext.AllowInvalidUTF8(true), json.OmitZeroStructFields(true)) // It holds only JSON values.
	return compress(encoded)
}

func unpack[T *Details | []Answer](packed []byte) (value T, err error) {
	encoded, err := s2.Decode(nil, packed)
	if err == nil {
		err = json.Unmarshal(encoded, &value)
	}
	return value, err
}
