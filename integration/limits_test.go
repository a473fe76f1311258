package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// limit is a limit of size that the manual states. Limits of time, rate and queues have unit tests with a fake clock.
type limit struct {
	name  string
	value int
	// try starts processes, gives them input of size n, and returns their refusal, or nil if they did the job right.
	try     func(t *testing.T, n int) error
	refusal string
	// slack is how many percent below and above to try, where the input's size cannot be made exact.
	slack int
}

func limitsOnAFolder() []limit {
	return slices.Concat(limitsOfPolicies(), limitsOfCEL(), limitsOfRego(), limitsOfAdmission(), limitsOfTheAPI(), limitsOfCalls(), limitsOfSubscribing(), limitsOfFiles())
}

func limitsInACluster() []limit {
	return slices.Concat(limitsOfCaches(), limitsOfDecryption(), limitsOfControllers())
}

func TestE2ELimitsOnAFolder(t *testing.T) {
	for _, l := range limitsOnAFolder() {
		t.Run(l.name, func(t *testing.T) {
			t.Parallel()
			l.run(t)
		})
	}
}

func TestE2ELimitsInACluster(t *testing.T) {
	for _, l := range limitsInACluster() {
		t.Run(l.name, l.run)
	}
}

func (l limit) run(t *testing.T) {
	const longestRefusal = 4 << 10
	margin := l.value * l.slack / 100
	t.Run("below", func(t *testing.T) {
		if err := l.try(t, l.value-margin); err != nil {
			t.Errorf("%d: %.2000v", l.value-margin, err)
		}
	})
	t.Run("above", func(t *testing.T) {
		n := l.value + max(margin, 1)
		if err := l.try(t, n); err == nil || !strings.Contains(strings.Join(strings.Fields(err.Error()), " "), l.refusal) || len(err.Error()) > longestRefusal {
			t.Errorf("%d: want a short refusal with %q, got %.2000v", n, l.refusal, err)
		}
	})
}

// numbered joins n copies of a format, each with its number.
func numbered(n int, format, separator string) string {
	parts := make([]string, n)
	for i := range parts {
		parts[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(parts, separator)
}

// filled makes a text n bytes long, with copies of unit and then spaces in place of its "…".
func filled(n int, text, unit string) string {
	room := n - len(text) + len("…")
	return strings.Replace(text, "…", strings.Repeat(unit, room/len(unit))+strings.Repeat(" ", room%len(unit)), 1)
}

func nested(n int, before, core, after string) string {
	return strings.Repeat(before, n) + core + strings.Repeat(after, n)
}
