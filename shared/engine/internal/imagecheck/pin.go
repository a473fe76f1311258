package imagecheck

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/plimsoll-io/plimsoll/shared/engine/internal/celenv/reads"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/jsonvalue"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// KeepsDigests is true of the kinds whose tags are resolved only once: another digest would restart a Pod's
// container, and a Job's template is immutable.
func KeepsDigests(request *policy.Request) bool {
	kind := request.Kind.GroupKind()
	return kind == schema.GroupKind{Kind: "Pod"} || kind == schema.GroupKind{Group: "batch", Kind: "Job"}
}

// CanPin reports whether the site lacks a digest, and may be given one.
func (s *Site) CanPin(request *policy.Request) bool {
	return s.Image.Digest == "" && s.path != nil && strings.HasSuffix(s.Text, s.Reference) &&
		!request.IsControlled() && (!KeepsDigests(request) || !s.IsUnchanged())
}

// Pin adds a digest to the text as it is written.
func (s *Site) Pin(digest string) {
	s.Text, s.Image.Digest, s.rewritten = s.Text+"@"+digest, digest, true
}

// PinInFull also fills in the registry and the tag, unless the reference is only a part of the text.
func (s *Site) PinInFull(digest string) {
	if s.Text == s.Reference {
		s.Text = s.Image.String()
	}
	s.Pin(digest)
}

// Restore puts back the stored digest if an update has only left it out, as a manifest that is applied again does.
func (s *Site) Restore(run *eval.Run) (restored bool) {
	if s.stored == nil || !s.CanPin(run.Request) {
		return false
	}
	stored, err := Parse(run, s.stored.Reference)
	if err != nil || stored.Digest == "" || stored.repository != s.Image.repository || stored.Tag != s.Image.Tag && (stored.Tag != "" || s.stored.Text != s.Text+"@"+stored.Digest) {
		return false
	}
	s.Text, s.Reference, s.Image, s.rewritten = s.stored.Text, s.stored.Reference, stored, true
	return true
}

// Write makes the run's object hold what the sites were pinned to, and records the change in detail.
func Write(run *eval.Run, sites []*Site, detail *policy.Detail) {
	changed := slices.DeleteFunc(slices.Clone(sites), func(s *Site) bool { return !s.rewritten })
	if len(changed) > 0 {
		detail.Before, detail.After = run.Request.Object, jsonvalue.Object(withSites(run.Request.Object, changed, 0))
		run.SetObject(detail.After)
	}
}

// withSites copies each list and object on the way only once, however many sites it holds.
func withSites(value any, sites []*Site, depth int) any {
	if len(sites[0].path) == depth {
		return sites[0].Text
	}
	below := map[string][]*Site{}
	for _, site := range sites {
		below[site.path[depth]] = append(below[site.path[depth]], site)
	}
	list, object := slices.Clone(jsonvalue.List(value)), maps.Clone(jsonvalue.Object(value))
	for step, inner := range below {
		if object != nil {
			object[step] = withSites(object[step], inner, depth+1)
		} else if i, err := strconv.Atoi(step); err == nil {
			list[i] = withSites(list[i], inner, depth+1)
		}
	}
	if object != nil {
		return object
	}
	return list
}

// MissingDigest is the result for a site that needs a digest and has none. The format takes the image. If the policy
// should have pinned it and ignores errors, then an error is why it did not, and that must not refuse the request.
func MissingDigest(run *eval.Run, site *Site, pins bool, format string) policy.Result {
	result := policy.Result{Outcome: policy.Fail, Message: fmt.Sprintf(format, site.Image)}
	if pins && run.Policy.IgnoreErrors && !run.Request.Arrived.IsZero() && site.CanPin(run.Request) {
		result.Outcome, result.Message = policy.Error, result.Message+", because it could not be pinned"
	}
	return result
}

// Unchanged is the result of an update whose images have all been checked before.
func Unchanged() policy.Result {
	return policy.Result{Outcome: policy.Skip, Message: "the update changes no image", Detail: &policy.Detail{Unchanged: true}}
}

// AsStored returns a run in which an update writes back the stored object, and which explains nothing. An image that
// the policy would check there needs no second check. It is nil for any other request.
func AsStored(run *eval.Run) *eval.Run {
	if run.Request.Operation != policy.Update || run.Request.OldObject == nil {
		return nil
	}
	stored, env := *run, *run.Env
	stored.Env, env.Explain = &env, false
	stored.SetObject(run.Request.OldObject)
	return &stored
}

// AsksAnew reports whether an update edits a field that decides what is asked of an image, such as a label that picks
// the key. What was checked before then says nothing. The objects are as the policy sees them.
func AsksAnew(request *policy.Request, fields []reads.Field, object, stored any) bool {
	// A subresource adds containers, and changes nothing for those that run.
	return request.Subresource == "" && !reflect.DeepEqual(reads.Values(object, fields), reads.Values(stored, fields))
}
