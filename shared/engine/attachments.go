package engine

import (
	"cmp"
	"slices"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// attachments are one policy's exceptions and bindings, indexed by namespace. Each list is sorted by key.
type attachments struct {
	all []eval.Attachment
	// anywhere and byNamespace divide them.
	anywhere    []eval.Attachment
	byNamespace map[string][]eval.Attachment
}

func byKey(a, b eval.Attachment) int { return cmp.Compare(a.Key(), b.Key()) }

// attacher gives policies their attachments.
type attacher struct {
	attached map[eval.Ref][]*eval.Program
	// last lets a row of policies with the same exceptions share one index, as those of a standard often have.
	last      *attachments
	lastFound []*eval.Program
}

func (a *attacher) attachmentsOf(program *eval.Program) *attachments {
	found := slices.Concat(
		a.attached[eval.Ref{Kind: program.Kind.Kind, Name: program.Name}],
		a.attached[eval.Ref{Kind: program.Kind.Kind, Namespace: program.Namespace, Name: program.Name}],
	)
	if len(found) == 0 {
		return nil
	}
	if !slices.Equal(found, a.lastFound) {
		a.last, a.lastFound = indexAttachments(slices.Clone(found)), found
	}
	return a.last
}

func indexAttachments(found []*eval.Program) *attachments {
	slices.SortFunc(found, func(a, b *eval.Program) int { return byKey(a.Attachment, b.Attachment) })
	found = slices.CompactFunc(found, func(a, b *eval.Program) bool { return byKey(a.Attachment, b.Attachment) == 0 })
	a := &attachments{byNamespace: map[string][]eval.Attachment{}}
	for _, next := range found {
		a.all = append(a.all, next.Attachment)
		if len(next.AttachesIn) == 0 {
			a.anywhere = append(a.anywhere, next.Attachment)
		}
		for _, namespace := range next.AttachesIn {
			a.byNamespace[namespace] = append(a.byNamespace[namespace], next.Attachment)
		}
	}
	return a
}

// All returns every one.
func (a *attachments) All() []eval.Attachment {
	if a == nil {
		return nil
	}
	return a.all
}

// For leaves out those that are for other namespaces than a request's.
func (a *attachments) For(request *policy.Request) []eval.Attachment {
	if a == nil || !request.IsNamespaced() {
		return a.All()
	}
	local := a.byNamespace[request.Namespace]
	switch {
	case len(local) == 0:
		return a.anywhere
	case len(a.anywhere) == 0:
		return local
	}
	both := slices.Concat(a.anywhere, local)
	slices.SortFunc(both, byKey)
	return both
}

// AttachesIn returns the only namespaces in which an exception can apply to a namespaced object, or nothing if that may be any.
func (p *Policy) AttachesIn() []string { return p.program.AttachesIn }
