package impact

import (
	"fmt"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/tools/plimsoll/internal/owners"
)

// section is one list of a report, in the words that text, Markdown and HTML share.
type section struct {
	// Title holds no text from outside.
	Title string
	// IsNew is set for what counts for the exit code.
	IsNew   bool
	Entries []entry
}

type entry struct {
	Name, Remark string
	Reasons      []reason
}

type reason struct{ Rule, Request, Message string }

// headline is the one sentence that sums a report up.
func (r *Report) headline() string {
	switch sections := r.sections(); {
	case r.Refuses():
		return sections[0].Title
	case len(r.Gaps()) > 0:
		return "The impact is not known, because this run is incomplete"
	}
	return "Nothing would newly be refused"
}

// sections leaves out those that are empty.
func (r *Report) sections() (all []section) {
	add := func(findings []Finding, noun, one, many string, isNew bool) {
		if len(findings) == 1 {
			many = one
		}
		s := section{Title: counted(len(findings), noun) + inNamespaces(findings) + " " + many, IsNew: isNew}
		for _, f := range findings {
			e := entry{Name: r.inContext(f.Context, f.String()), Reasons: reasonsOf(f.Ref, f.Rules)}
			if f.Idle {
				e.Remark = "scaled to zero or suspended"
			}
			s.Entries = append(s.Entries, e)
		}
		if len(findings) > 0 {
			all = append(all, s)
		}
	}
	add(r.Workloads, "workload", "could not replace its Pods", "could not replace their Pods", true)
	add(r.Objects, "object", "could not be created again or updated", "could not be created again or updated", true)
	if len(r.Requests) > 0 {
		all = append(all, r.requestSection())
	}
	add(r.NoLongerRefused, "workload", "could replace its Pods again", "could replace their Pods again", false)
	add(r.AlreadyRefused, "workload", "already cannot replace its Pods", "already cannot replace their Pods", false)
	return all
}

func (r *Report) requestSection() section {
	s := section{Title: counted(len(r.Requests), "recorded request") + " would be refused", IsNew: true}
	for _, q := range r.Requests {
		object := strings.TrimSuffix(q.String()+"/"+q.Subresource, "/")
		s.Entries = append(s.Entries, entry{
			Name:   r.inContext(q.Context, fmt.Sprintf("%s %s by %s", q.Operation, object, q.User)),
			Remark: fmt.Sprintf("%s, last as %s", counted(q.Count, "time"), q.ID), Reasons: reasonsOf(q.Ref, q.Rules),
		})
	}
	return s
}

func inNamespaces(findings []Finding) string {
	namespaces := map[[2]string]bool{}
	for _, f := range findings {
		if f.Namespace != "" {
			namespaces[[2]string{f.Context, f.Namespace}] = true
		}
	}
	if len(namespaces) == 0 {
		return ""
	}
	return " in " + counted(len(namespaces), "namespace")
}

func reasonsOf(top owners.Ref, rules []Rule) (reasons []reason) {
	for _, rule := range rules {
		request := fmt.Sprintf("%s %s", rule.Operation, rule.Kind)
		if rule.Source != top {
			request += ", for " + rule.Source.String()
		}
		lines := []string{strings.TrimSpace(rule.Message)}
		if rule.Result == policy.Error {
			lines[0] = "error: " + lines[0]
		}
		for _, m := range rule.Mismatches {
			lines = append(lines, m.String())
		}
		reasons = append(reasons, reason{rule.key.String(), request, strings.Join(lines, "\n")})
	}
	return reasons
}

// scope says what was looked at, because a wrong context or namespace would otherwise look like no impact.
func (r *Report) scope() string {
	var clusters []string
	for _, c := range r.Clusters {
		clusters = append(clusters, c.String())
	}
	return strings.Join(clusters, "; ")
}
