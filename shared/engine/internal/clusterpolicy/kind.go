package clusterpolicy

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/plimsoll-io/plimsoll/shared/policy"
	"github.com/plimsoll-io/plimsoll/shared/wildcard"
)

var versionSyntax = regexp.MustCompile(`^v\d`)

// parseKind reads [[group/]version/]Kind[/subresource]. A dot may stand for the last slash.
func parseKind(text string) (policy.Target, error) {
	parts := strings.Split(text, "/")
	if kind, subresource, found := strings.Cut(parts[len(parts)-1], "."); found {
		parts = append(parts[:len(parts)-1], kind, subresource)
	}
	at := kindPosition(parts)
	// Only the group may be empty: /v1/Pod is in the core group.
	if slices.Contains(parts[1:], "") || parts[0] == "" && at != 2 || at > 2 || len(parts) > at+2 {
		return policy.Target{}, errors.New("expected [[group/]version/]Kind[/subresource]")
	}
	target := policy.Target{Group: "*", Version: "*", Kind: parts[at]}
	if at > 0 {
		target.Version = parts[at-1]
	}
	if at > 1 {
		target.Group = parts[0]
	}
	if len(parts) > at+1 {
		target.Subresource = parts[at+1]
	}
	if !wildcard.Has(target.Version) && !versionSyntax.MatchString(target.Version) {
		return policy.Target{}, errors.New("a group must be followed by a version, or by *")
	}
	return target, nil
}

// kindPosition finds the kind by its capital letter, and by the number of parts if it is a wildcard.
func kindPosition(parts []string) int {
	if at := slices.IndexFunc(parts, startsUpper); at >= 0 {
		return at
	}
	switch {
	case len(parts) > 1 && len(parts) < 4 && versionSyntax.MatchString(parts[0]):
		return 1
	case len(parts) <= 2:
		return 0
	default:
		return 2
	}
}

func startsUpper(s string) bool { return s != "" && unicode.IsUpper(rune(s[0])) }

// withEphemeralContainers adds the subresource through which a Pod gains containers after its
// creation, so that kubectl debug cannot get round a rule for Pods.
func withEphemeralContainers(kind policy.Target) []policy.Target {
	if kind.Subresource != "" || !wildcard.Match(kind.Kind, "Pod") || !wildcard.Match(kind.Group, "") || !wildcard.Match(kind.Version, "v1") {
		return []policy.Target{kind}
	}
	return []policy.Target{kind, {Version: "v1", Kind: "Pod", Subresource: ephemeralContainers}}
}

const ephemeralContainers = "ephemeralcontainers"

func isPod(kind policy.Target) bool {
	return kind.Kind == "Pod" && kind.Subresource == "" && wildcard.Match(kind.Group, "")
}
