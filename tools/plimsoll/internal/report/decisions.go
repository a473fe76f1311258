package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/duration"

	policyv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/policy/v1"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/terminal"
)

const maxPoliciesShown = 3

// ProtoJSON returns an answer of the API, or a part of one, as JSON on one line.
func ProtoJSON(message proto.Message) (json.RawMessage, error) {
	return protojson.MarshalOptions{EmitDefaultValues: true}.Marshal(message)
}

// WriteProtoJSON writes an answer of the API.
func WriteProtoJSON(w io.Writer, message proto.Message) error {
	encoded, err := ProtoJSON(message)
	if err != nil {
		return err
	}
	return WriteJSON(w, encoded)
}

// Why writes a decision, and what each of its results found. Those that refuse the request come first.
func Why(p *terminal.Printer, record *policyv1.DecisionRecord, results []policy.Result) {
	title := fmt.Sprintf(" %s by %s, %s ago", requestOf(record), record.GetUser().GetUsername(), ageOf(record))
	p.Line(verdictSpan(record), terminal.Plain.Of(title))
	if owner, subject := record.GetOwner(), record.GetSubject(); owner.GetKind() != subject.GetKind() {
		p.Linef("  It belongs to %s %s.", owner.GetKind(), owner.GetName())
	}
	isExplained := false
	for _, blocks := range []bool{true, false} {
		for _, result := range results {
			if result.Blocks() == blocks {
				Finding(p, result)
				isExplained = isExplained || blocks
			}
		}
	}
	// Such as a request that could not be handed to the background service.
	if !isExplained {
		p.Block("  ", record.GetMessage())
	}
	if len(results) == 0 {
		p.Block("  ", strings.Join(record.GetWarnings(), "\n"))
	}
}

// DecisionHeader is the first row of a table of decisions.
func DecisionHeader() []terminal.Span {
	return terminal.Faint.Each("ID", "AGE", "VERDICT", "USER", "REQUEST", "POLICIES")
}

// DecisionRow is one of the others.
func DecisionRow(record *policyv1.DecisionRecord) []terminal.Span {
	var policies []string
	for _, result := range record.GetResults() {
		counts := record.GetVerdict() != policyv1.Verdict_VERDICT_DENIED || result.GetEffect() == policyv1.Effect_EFFECT_DENY
		if name := result.GetPolicy().GetName(); counts && !slices.Contains(policies, name) {
			policies = append(policies, name)
		}
	}
	plain := terminal.Plain.Of
	return []terminal.Span{
		plain(record.GetId()), plain(ageOf(record)), verdictSpan(record), plain(record.GetUser().GetUsername()), plain(requestOf(record)), plain(FirstOf(policies, maxPoliciesShown)),
	}
}

func ageOf(record *policyv1.DecisionRecord) string {
	return duration.HumanDuration(max(0, time.Since(record.GetTime().AsTime())))
}

func requestOf(record *policyv1.DecisionRecord) string {
	subject := record.GetSubject()
	request := joinParts(" ", record.GetOperation(), subject.GetKind(), path.Join(subject.GetNamespace(), cmp.Or(subject.GetName(), "(no name)")), record.GetSubresource())
	if record.GetDryRun() {
		request += " (dry run)"
	}
	return request
}

func verdictSpan(record *policyv1.DecisionRecord) terminal.Span {
	name := strings.TrimPrefix(record.GetVerdict().String(), "VERDICT_")
	switch verdict := record.GetVerdict(); {
	case verdict == policyv1.Verdict_VERDICT_DENIED && record.GetShadow():
		return terminal.Yellow.Of("WOULD DENY")
	case verdict == policyv1.Verdict_VERDICT_DENIED:
		return terminal.Red.Of(name)
	case verdict == policyv1.Verdict_VERDICT_ALLOWED:
		return terminal.Plain.Of(name)
	}
	return terminal.Yellow.Of(name)
}
