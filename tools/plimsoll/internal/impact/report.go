package impact

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/installed"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/owners"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/report"
)

// Report is what the files would change, in one cluster or several.
type Report struct {
	Time time.Time `json:"time"`
	// Workloads could not replace their Pods, because of a rule that lets them today.
	Workloads []Finding `json:"workloads"`
	// Objects could not be created again, or updated.
	Objects  []Finding  `json:"objects"`
	Requests []*Request `json:"requests"`
	// AlreadyRefused and NoLongerRefused are workloads that cannot replace their Pods today.
	AlreadyRefused  []Finding  `json:"alreadyRefused"`
	NoLongerRefused []Finding  `json:"noLongerRefused"`
	Clusters        []*Cluster `json:"clusters"`
	// Notes are about the files.
	Notes []string `json:"notes"`
}

// NewReport returns an empty one.
func NewReport(now time.Time) *Report {
	return &Report{
		Time: now.UTC().Truncate(time.Second), Workloads: []Finding{}, Objects: []Finding{}, Requests: []*Request{},
		AlreadyRefused: []Finding{}, NoLongerRefused: []Finding{}, Clusters: []*Cluster{}, Notes: []string{},
	}
}

// Finding is one top-level owner.
type Finding struct {
	Context string `json:"context,omitempty"`
	owners.Ref
	// Idle marks a workload that is scaled to zero or suspended, so that its Pods are refused only once it starts.
	Idle  bool   `json:"idle,omitempty"`
	Rules []Rule `json:"rules"`
}

// Rule is one rule, and the first request that it refuses.
type Rule struct {
	Policy     string `json:"policy"`
	PolicyKind string `json:"policyKind"`
	Rule       string `json:"rule"`
	// Source is the stored object that the request was made from.
	Source     owners.Ref       `json:"source"`
	Operation  policy.Operation `json:"operation"`
	Kind       string           `json:"kind"`
	Result     policy.Outcome   `json:"result"`
	Message    string           `json:"message"`
	Mismatches []Mismatch       `json:"mismatches,omitempty"`

	key ruleKey
}

// Mismatch is a policy.Mismatch.
type Mismatch struct {
	Container string `json:"container,omitempty"`
	Field     string `json:"field"`
	Wanted    string `json:"wanted"`
	Found     string `json:"found"`
}

// Request is the latest of Count recorded requests that are alike, and would now be refused.
type Request struct {
	Context   string           `json:"context,omitempty"`
	ID        string           `json:"id"`
	Time      time.Time        `json:"time"`
	Count     int              `json:"count"`
	User      string           `json:"user"`
	Operation policy.Operation `json:"operation"`
	owners.Ref
	Subresource string `json:"subresource,omitempty"`
	Rules       []Rule `json:"rules"`
}

// Cluster says how one cluster was judged.
type Cluster struct {
	Context string `json:"context,omitempty"`
	Server  string `json:"server"`
	// Installed is set if the two lists of namespaces come from Plimsoll's Deployment.
	Installed           bool     `json:"installed"`
	ExemptNamespaces    []string `json:"exemptNamespaces"`
	ExceptionNamespaces []string `json:"exceptionNamespaces"`
	// Workloads counts all that were found, and NotIntercepted those of them that Plimsoll never sees.
	Workloads      int      `json:"workloads"`
	NotIntercepted int      `json:"notIntercepted"`
	Replayed       int      `json:"replayed"`
	Notes          []string `json:"notes"`
	// Gaps says what could not be found out.
	Gaps []string `json:"gaps"`
}

// AddCluster is for one that cannot be reached, whose Gaps the caller then fills. Run adds its own.
func (r *Report) AddCluster(context, server string) *Cluster {
	c := &Cluster{Context: context, Server: server, ExemptNamespaces: []string{}, ExceptionNamespaces: []string{}, Notes: []string{}, Gaps: []string{}}
	r.Clusters = append(r.Clusters, c)
	return c
}

func (c *Cluster) describe(i *installed.Installation) {
	c.Installed, c.Notes = i.Found, append(c.Notes, i.Notes...)
	c.ExemptNamespaces = append(c.ExemptNamespaces, i.ExemptNamespaces...)
	c.ExceptionNamespaces = append(c.ExceptionNamespaces, i.ExceptionNamespaces...)
	if i.Shadow {
		c.Notes = append(c.Notes, "Plimsoll is in shadow mode, and refuses nothing until that ends")
	}
}

// Refuses reports whether anything would newly be refused.
func (r *Report) Refuses() bool { return len(r.Workloads)+len(r.Objects)+len(r.Requests) > 0 }

// Gaps says what could not be found out in any cluster.
func (r *Report) Gaps() []string { return r.ofClusters(func(c *Cluster) []string { return c.Gaps }) }

// AllNotes has those about the files, and those of every cluster.
func (r *Report) AllNotes() []string {
	return slices.Concat(r.Notes, r.ofClusters(func(c *Cluster) []string { return c.Notes }))
}

func (r *Report) ofClusters(texts func(*Cluster) []string) (all []string) {
	for _, c := range r.Clusters {
		for _, text := range texts(c) {
			all = append(all, r.inContext(c.Context, text))
		}
	}
	return all
}

func (r *Report) inContext(context, text string) string {
	if len(r.Clusters) > 1 {
		return context + ": " + text
	}
	return text
}

// JSON writes the report as one object.
func (r *Report) JSON(w io.Writer) error {
	return report.WriteJSON(w, struct {
		Summary  string `json:"summary"`
		Complete bool   `json:"complete"`
		*Report
	}{r.headline(), len(r.Gaps()) == 0, r})
}

func (m Mismatch) String() string {
	text := fmt.Sprintf("%s: wanted %s, found %s", m.Field, m.Wanted, m.Found)
	if m.Container != "" {
		return "container " + m.Container + ": " + text
	}
	return text
}

func (c *Cluster) String() string {
	text := fmt.Sprintf("%s in %s", counted(c.Workloads, "workload"), cmp.Or(c.Context, c.Server))
	if c.NotIntercepted > 0 {
		text += fmt.Sprintf(", of which Plimsoll never intercepts %d", c.NotIntercepted)
	}
	if c.Replayed > 0 {
		text += ", and " + counted(c.Replayed, "recorded request")
	}
	return text
}

func counted(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

func firstOf(names []string) string { return report.FirstOf(names, maxNamed) }
