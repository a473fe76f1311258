package scan

import (
	"cmp"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/objectscan"
	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/input"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/owners"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/report"
)

// Findings is what a scan found. Policies and Namespaces have those with the most failures first.
type Findings struct {
	Server     string             `json:"server"`
	Time       time.Time          `json:"time"`
	Objects    int                `json:"objects"`
	Summary    objectscan.Summary `json:"summary"`
	Policies   []*Policy          `json:"policies"`
	Namespaces []*Namespace       `json:"namespaces"`
	Workloads  []*Workload        `json:"workloads"`
	Results    []Result           `json:"results"`
	// Gaps says what could not be scanned.
	Gaps []string `json:"gaps"`
	// Unlisted holds the resources that only a wildcard matches and that the user may not list.
	Unlisted []string `json:"unlisted"`
	Notes    []string `json:"notes"`

	cells map[cell]*objectscan.Summary
}

// Policy is one policy's share of the results.
type Policy struct {
	Kind     string             `json:"kind"`
	Name     string             `json:"name"`
	Title    string             `json:"title,omitempty"`
	Category string             `json:"category,omitempty"`
	Severity string             `json:"severity,omitempty"`
	File     string             `json:"file"`
	Line     int                `json:"line"`
	Summary  objectscan.Summary `json:"summary"`

	info *policy.Info
}

// Namespace is one namespace's share. Cluster-scoped objects are under the empty name.
type Namespace struct {
	Name    string             `json:"name"`
	Summary objectscan.Summary `json:"summary"`
}

// Result has the fields of `plimsoll apply -o json`, and a few more. Every format sorts the results, and so holds them
// all. They share their parts, which leaves 24 bytes for each.
type Result struct {
	*rule
	*subject
	*outcome
}

type rule struct {
	Policy     string `json:"policy"`
	PolicyKind string `json:"policyKind"`
	Rule       string `json:"rule"`

	source *Policy
}

type subject struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace"`
	Name       string `json:"name"`
	// Workload and NotIntercepted are set only for an object that has findings.
	Workload       *owners.Ref `json:"workload,omitempty"`
	NotIntercepted string      `json:"notIntercepted,omitempty"`
}

type outcome struct {
	Result  policy.Outcome `json:"result"`
	Message string         `json:"message"`
	// FixedByMutation marks a failure that would end if the object went through the mutating policies again.
	FixedByMutation bool `json:"fixedByMutation,omitempty"`
}

// shared holds one copy of each value.
type shared[T comparable] map[T]*T

func (s shared[T]) of(value T) *T {
	if s[value] == nil {
		s[value] = &value
	}
	return s[value]
}

type cell struct {
	policy    *Policy
	namespace *Namespace
}

// JSON writes the findings as one object.
func (f *Findings) JSON(w io.Writer) error {
	envelope := *f
	envelope.Results = []Result{}
	list, err := report.JSONListIn(w, envelope, 1, "results")
	if err != nil {
		return err
	}
	return report.AddAll(list, f.Results)
}

// tally gathers Findings.
type tally struct {
	Findings
	policies   map[*policy.Info]*Policy
	namespaces map[string]*Namespace
	workloads  map[owners.Ref]*Workload
	rules      shared[rule]
	outcomes   shared[outcome]
}

func newTally(server string, policies []input.Policy, now time.Time) *tally {
	t := &tally{policies: map[*policy.Info]*Policy{}, namespaces: map[string]*Namespace{}, rules: shared[rule]{}, outcomes: shared[outcome]{}}
	t.workloads = map[owners.Ref]*Workload{}
	t.Findings = Findings{
		Server: server, Time: now.UTC().Truncate(time.Second), cells: map[cell]*objectscan.Summary{},
		Policies: []*Policy{}, Namespaces: []*Namespace{}, Results: []Result{}, Gaps: []string{}, Unlisted: []string{},
		Workloads: []*Workload{}, Notes: []string{},
	}
	for _, p := range policies {
		if !IsScannable(p) {
			continue
		}
		info := p.Compiled.Info()
		t.policies[info] = &Policy{
			Kind: info.Kind.Kind, Name: info.Key(), File: p.File, Line: p.Line, info: info, Severity: objectscan.Severity(info),
			Title: info.Annotations["policies.kyverno.io/title"], Category: info.Annotations["policies.kyverno.io/category"],
		}
		t.Policies = append(t.Policies, t.policies[info])
	}
	return t
}

// IsScannable reports whether a document is a policy that can give results in a scan.
func IsScannable(p input.Policy) bool {
	return p.Compiled != nil && len(p.Compiled.Info().Rules) > 0 && (objectscan.Uses(p.Compiled.Info()) || objectscan.IsAdmissionOnly(p.Compiled.Info()))
}

func (t *tally) add(object *cleanupplan.Candidate, results []objectscan.Result, m marks, detailed bool) {
	t.Objects++
	name := object.GetNamespace()
	var about *subject
	for _, result := range results {
		if t.namespaces[name] == nil {
			t.namespaces[name] = &Namespace{Name: name}
		}
		c := cell{t.policies[result.Info], t.namespaces[name]}
		if t.cells[c] == nil {
			t.cells[c] = &objectscan.Summary{}
		}
		for _, summary := range []*objectscan.Summary{&t.Summary, &c.policy.Summary, &c.namespace.Summary, t.cells[c]} {
			summary.Add(result.Result)
		}
		if !detailed && !objectscan.IsFailure(result.Result) {
			continue
		}
		if about == nil {
			// The object's own strings may hold on to more of it.
			about = &subject{APIVersion: strings.Clone(object.GetAPIVersion()), Kind: strings.Clone(object.GetKind()), Namespace: c.namespace.Name, Name: strings.Clone(object.GetName())}
			if w := t.workloads[m.workload]; w != nil {
				about.Workload, about.NotIntercepted = &w.Ref, m.notIntercepted
			}
		}
		from := t.rules.of(rule{c.policy.Name, c.policy.Kind, result.Rule, c.policy})
		isFixed := objectscan.IsFailure(result.Result) && m.fixes(result)
		t.Results = append(t.Results, Result{from, about, t.outcomes.of(outcome{result.Result, result.Message, isFixed})})
	}
}

func (t *tally) findings() *Findings {
	t.Namespaces = slices.AppendSeq(t.Namespaces, maps.Values(t.namespaces))
	slices.SortFunc(t.Namespaces, func(a, b *Namespace) int {
		return cmp.Or(worseFirst(a.Summary, b.Summary), cmp.Compare(a.Name, b.Name))
	})
	t.Workloads = slices.AppendSeq(t.Workloads, maps.Values(t.workloads))
	slices.SortFunc(t.Workloads, func(a, b *Workload) int { return owners.Compare(a.Ref, b.Ref) })
	slices.SortStableFunc(t.Policies, func(a, b *Policy) int { return cmp.Or(worseFirst(a.Summary, b.Summary), cmp.Compare(a.Name, b.Name)) })
	slices.SortStableFunc(t.Results, func(a, b Result) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return &t.Findings
}

// remark says whose object a result is about, and what admission would make of it. It may be empty.
func (r *Result) remark() string {
	var parts []string
	if w := r.Workload; w != nil && (w.Kind != r.Kind || w.Name != r.Name) {
		parts = append(parts, "of "+w.Kind+"/"+w.Name)
	}
	if r.NotIntercepted != "" {
		parts = append(parts, "never intercepted: "+r.NotIntercepted)
	}
	if r.FixedByMutation {
		parts = append(parts, "a mutation fixes it")
	}
	return strings.Join(parts, "; ")
}

func failures(s objectscan.Summary) int { return s.Fail + s.Warn + s.Error }

func worseFirst(a, b objectscan.Summary) int { return cmp.Compare(failures(b), failures(a)) }
