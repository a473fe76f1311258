package imagecheck

import (
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/eval"
	"github.com/plimsoll-io/plimsoll/shared/engine/internal/mismatch"
	"github.com/plimsoll-io/plimsoll/shared/policy"
)

// What an image rule can want of an image.
const (
	WantVerified = "a verified image"
	WantDigest   = "an image with a digest"
)

// Field returns the site as a field of the object in which it was found.
func (s *Site) Field(object map[string]any) *mismatch.Field {
	if s.path == nil {
		return mismatch.Named("images."+s.Group, s.Text)
	}
	return mismatch.Root(object, nil).Follow(s.path...)
}

// Invalid names the new sites whose references cannot be parsed.
func Invalid(run *eval.Run, object map[string]any, sites []*Site) []policy.Mismatch {
	return run.Mismatches(func(aside *eval.Run) []policy.Mismatch {
		var found []mismatch.Finding
		for _, site := range sites {
			if _, err := Parse(aside, site.Reference); err != nil && !site.IsUnchanged() && !mismatch.Enough(found) {
				found = append(found, mismatch.Want(site.Field(object), "a valid image reference")...)
			}
		}
		return mismatch.List(found)
	})
}
