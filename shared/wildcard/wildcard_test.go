package wildcard

import (
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

func TestMatchAgreesWithARegularExpression(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	word := func(letters []rune) string {
		runes := make([]rune, random.IntN(7))
		for i := range runes {
			runes[i] = letters[random.IntN(len(letters))]
		}
		return string(runes)
	}
	toRegexp := strings.NewReplacer("*", ".*", "?", ".")
	for range 5000 {
		pattern, s := word([]rune("ab/é**?")), word([]rune("ab/é*"))
		if want := regexp.MustCompile("^" + toRegexp.Replace(pattern) + "$").MatchString(s); Match(pattern, s) != want {
			t.Fatalf("Match(%q, %q) is not %v", pattern, s, want)
		}
	}
}
