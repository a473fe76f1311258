package integration

import (
	"flag"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
)

var (
	chaosSeed   = flag.Uint64("seed", 1, "chooses the faults of TestChaos")
	chaosRounds = flag.Int("rounds", 1, "how often TestChaos gives each kind of fault")
	chaosFaults = flag.String("faults", "", "the kinds of fault that TestChaos gives, separated by commas; all if empty")
)

// underLoad runs the whole suite under load for as long as trial takes, and then checks what must always hold.
func underLoad(t *testing.T, trial func(*load)) {
	t.Helper()
	l := newLoad(t, startSuiteRig(t))
	past := history{before: l.awaitConvergence(t)}
	began := time.Now()
	func() {
		defer l.start()()
		trial(l)
	}()
	defer func() { // The history may explain a failure to converge.
		past.requests, past.retired = l.Audit(t, began), l.retired
		past.attempts, past.restarts, past.marks = l.attempts, l.restarts, l.marks
		for _, wrong := range past.wrongs() {
			t.Error(wrong)
		}
	}()
	past.after = l.awaitConvergence(t)
}

func TestChaos(t *testing.T) {
	t.Logf("the seed is %d", *chaosSeed)
	kinds := faultsNamed(t, strings.FieldsFunc(*chaosFaults, func(r rune) bool { return r == ',' }))
	underLoad(t, func(l *load) {
		(&schedule{load: l, random: rand.New(rand.NewPCG(*chaosSeed, 0))}).run(kinds, *chaosRounds)
	})
}
