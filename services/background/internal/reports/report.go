package reports

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/plimsoll-io/plimsoll/shared/kube"
	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/shared/truncate"
)

const (
	// Manager is the field manager that writes reports. A create gets the same name from the user agent.
	Manager = "plimsoll-background"
	// Selector finds our reports and Kyverno's. Dashboards and scripts select by it too.
	Selector = managedBy + "=" + kyverno

	managedBy, kyverno = "app.kubernetes.io/managed-by", "kyverno"
	digestAnnotation   = "plimsoll.io/digest"
	basisAnnotation    = "plimsoll.io/basis"
	omittedAnnotation  = "plimsoll.io/omitted-results"

	maxMessageBytes = 4 << 10
	// maxResultsBytes is a third of what etcd stores by default.
	maxResultsBytes = 512 << 10
)

// Digest stands for a report's content, apart from its times.
type Digest uint64

// The digests that no content has.
const (
	// Absent means that there is no report.
	Absent Digest = iota
	// Unknown means that there may be one, with any content.
	Unknown
)

// Report is ready to be written.
type Report struct {
	Digest Digest
	// Basis is set if it has results that no scan can give.
	Basis   Basis
	content content
	omitted int
}

type content struct {
	Scope   kube.ObjectRef     `json:"scope"`
	Summary objectscan.Summary `json:"summary"`
	Results []result           `json:"results"`
}

type result struct {
	objectscan.Result
	Timestamp timestamp `json:"timestamp"`
}

type timestamp struct {
	Seconds int64 `json:"seconds"`
	Nanos   int32 `json:"nanos"`
}

// New returns an object's report. Without results its Digest is Absent.
func New(subject kube.ObjectRef, results []objectscan.Result) (*Report, error) {
	r := &Report{content: content{Scope: subject, Results: make([]result, len(results))}}
	if len(results) == 0 {
		return r, nil
	}
	for i, one := range results {
		one.Message = truncate.Bytes(one.Message, maxMessageBytes)
		r.content.Results[i].Result = one
		r.content.Summary.Add(one.Result)
	}
	encoded, err := json.Marshal(r.content)
	if err != nil {
		return nil, err
	}
	sum := sha256.Sum256(encoded)
	r.Digest = max(Digest(binary.BigEndian.Uint64(sum[:])), Unknown+1)
	if len(encoded) > maxResultsBytes {
		err = r.shorten()
	}
	return r, err
}

// shorten keeps the results that fit, failures first. The summary still counts them all.
func (r *Report) shorten() error {
	all, room := r.content.Results, maxResultsBytes
	kept := make([]bool, len(all))
	for _, failures := range []bool{true, false} {
		for i, one := range all {
			if objectscan.IsFailure(one.Result.Result) != failures {
				continue
			}
			encoded, err := json.Marshal(one)
			if err != nil {
				return err
			}
			kept[i] = len(encoded) <= room
			if kept[i] {
				room -= len(encoded)
			}
		}
	}
	r.content.Results = slices.Grow([]result{}, len(all))
	for i, one := range all {
		if kept[i] {
			r.content.Results = append(r.content.Results, one)
		}
	}
	r.omitted = len(all) - len(r.content.Results)
	return nil
}

// HasFailures reports whether some result is a failure, a warning or an error.
func (r *Report) HasFailures() bool {
	sum := r.content.Summary
	return sum.Fail+sum.Warn+sum.Error > 0
}

// IsWhole is false if results were omitted. Such a report must be applied, so that a later apply removes its note of that.
func (r *Report) IsWhole() bool { return r.omitted == 0 }

// Encode returns the object to write.
func (r *Report) Encode(api API, now time.Time) ([]byte, error) {
	subject := r.content.Scope
	metadata := metav1.ObjectMeta{
		Name: subject.UID, Namespace: subject.Namespace,
		Labels:      map[string]string{managedBy: kyverno},
		Annotations: map[string]string{digestAnnotation: strconv.FormatUint(uint64(r.Digest), 16)},
		OwnerReferences: []metav1.OwnerReference{
			{APIVersion: subject.APIVersion, Kind: subject.Kind, Name: subject.Name, UID: types.UID(subject.UID)},
		},
	}
	if r.Basis != 0 {
		metadata.Annotations[basisAnnotation] = strconv.FormatUint(uint64(r.Basis), 16)
	}
	if r.omitted > 0 {
		metadata.Annotations[omittedAnnotation] = strconv.Itoa(r.omitted)
	}
	for i := range r.content.Results {
		r.content.Results[i].Timestamp.Seconds = now.Unix()
	}
	return json.Marshal(struct {
		APIVersion string            `json:"apiVersion"`
		Kind       string            `json:"kind"`
		Metadata   metav1.ObjectMeta `json:"metadata"`
		content
	}{api.String(), api.kindIn(subject.Namespace).name, metadata, r.content})
}
