package mismatch

import (
	"slices"
	"strconv"
	"strings"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/truncate"
)

// Finding is a field that is not as wanted.
type Finding struct {
	Field *Field
	// Wanted are phrases of which any will do.
	Wanted []string
	// Found, if set, is said in place of the field's value.
	Found string
	// Unsure marks a part of a check that could not be worked out. It has no other field, and is never shown.
	Unsure bool

	// alternative is such as 2, or 2.1 for the first alternative within the second.
	alternative string
}

// Want returns the one finding that a field should be any of the phrases.
func Want(f *Field, choices ...string) []Finding { return []Finding{{Field: f, Wanted: choices}} }

// Unsure is for a part of a check that could not be worked out.
func Unsure() []Finding { return []Finding{{Unsure: true}} }

// Unconditional is for a rule that fails every request that it applies to.
func Unconditional(request *policy.Request) []Finding {
	found := strings.TrimSpace(string(request.Operation) + " " + request.Kind.Kind)
	return []Finding{{Field: Named("the request", nil), Wanted: []string{"one that the rule does not apply to"}, Found: found}}
}

// IsUnsure reports whether there is nothing to show, though something may be wrong.
func IsUnsure(findings []Finding) bool { return len(findings) > 0 && findings[0].Unsure }

// Enough reports whether it is no use to look for more.
func Enough(findings []Finding) bool { return len(findings) >= 2*policy.MaxMismatches }

func (f Finding) wantsOnly(phrases ...string) bool {
	return !slices.ContainsFunc(f.Wanted, func(choice string) bool { return !slices.Contains(phrases, choice) })
}

func (f Finding) found() string {
	if f.Found != "" {
		return f.Found
	}
	return f.Field.Shown()
}

// All tidies findings that must all be put right. It drops the demand that a field be set if another says more about it.
func All(findings []Finding) (kept []Finding) {
	sure := slices.DeleteFunc(slices.Clone(findings), func(f Finding) bool { return f.Unsure })
	if len(sure) == 0 && len(findings) > 0 {
		return Unsure()
	}
	for _, f := range sure {
		saysMore := func(other Finding) bool {
			return f.Field.holds(other.Field) || f.Field.Is(other.Field) && !other.wantsOnly(Set) && other.alternative == ""
		}
		repeats := func(other Finding) bool {
			return f.Field.Is(other.Field) && slices.Equal(f.Wanted, other.Wanted) && f.alternative == other.alternative && f.found() == other.found()
		}
		isImplied := f.alternative == "" && f.wantsOnly(Set) && slices.ContainsFunc(sure, saysMore)
		if !isImplied && !slices.ContainsFunc(kept, repeats) {
			kept = append(kept, f)
		}
	}
	return kept
}

// Either combines alternatives, of which one must be put right. One without findings is one that no object can meet.
func Either(alternatives ...[]Finding) (findings []Finding) {
	if slices.ContainsFunc(alternatives, IsUnsure) {
		return Unsure()
	}
	var kept [][]Finding
	for _, next := range alternatives {
		if len(next) == 0 || isGuard(next, alternatives) {
			continue
		}
		at := slices.IndexFunc(kept, func(earlier []Finding) bool { return areAboutOneValue(earlier, next) })
		if at < 0 {
			kept = append(kept, slices.Clone(next))
		} else {
			kept[at][0].Wanted = slices.Concat(kept[at][0].Wanted, next[0].Wanted)
		}
	}
	if len(kept) < 2 {
		return slices.Concat(kept...)
	}
	if merged := oneOfTheFields(kept); merged != nil {
		return merged
	}
	// Each gets its share, so that a long one does not hide the next.
	share := policy.MaxMismatches
	if len(slices.Concat(kept...)) > share {
		share = max(1, share/len(kept))
	}
	for i, alternative := range kept {
		for _, f := range alternative[:min(share, len(alternative))] {
			f.alternative = strings.TrimSuffix(strconv.Itoa(i+1)+"."+f.alternative, ".")
			findings = append(findings, f)
		}
	}
	return findings
}

// isGuard reports whether an alternative is only to remove what holds the field of another, as in !has(a) || a.b == 1.
func isGuard(alternative []Finding, all [][]Finding) bool {
	if len(alternative) != 1 || !alternative[0].wantsOnly(Unset, Empty, Null) {
		return false
	}
	return slices.ContainsFunc(all, func(other []Finding) bool {
		return slices.ContainsFunc(other, func(f Finding) bool {
			return alternative[0].Field.holds(f.Field) || len(other) > 1 && alternative[0].Field.Is(f.Field)
		})
	})
}

func areAboutOneValue(a, b []Finding) bool {
	return len(a) == 1 && len(b) == 1 && a[0].Field.Is(b[0].Field) && a[0].found() == b[0].found()
}

// oneOfTheFields makes one finding of alternatives that each ask for a field of the same object to be set.
func oneOfTheFields(alternatives [][]Finding) []Finding {
	parent := alternatives[0][0].Field.parent
	var keys []string
	for _, alternative := range alternatives {
		f := alternative[0].Field
		if len(alternative) > 1 || !alternative[0].wantsOnly(Set) || f.IsSet || f.key == "" || parent == nil || !parent.Is(f.parent) {
			return nil
		}
		keys = append(keys, f.key)
	}
	names := strings.Join(keys[:len(keys)-1], ", ") + " or " + keys[len(keys)-1]
	if parent.container != "" && parent.local == "" {
		return Want(parent.Expression(names, nil), Set)
	}
	return Want(parent, "one of the fields "+names)
}

// List puts findings into their final words.
func List(findings []Finding) (list []policy.Mismatch) {
	for _, f := range findings {
		if f.Unsure || len(list) == policy.MaxMismatches {
			continue
		}
		wanted := truncate.Bytes(Or(f.Wanted), maxPhraseBytes)
		if f.alternative != "" {
			wanted += " (alternative " + f.alternative + ")"
		}
		list = append(list, policy.Mismatch{
			Container: truncate.Bytes(f.Field.container, maxTextBytes), Field: truncate.Bytes(f.Field.Name(), maxPhraseBytes),
			Wanted: wanted, Found: truncate.Bytes(f.found(), maxPhraseBytes),
		})
	}
	return list
}
