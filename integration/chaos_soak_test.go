package integration

import (
	"flag"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
)

var soakLength = flag.Duration("soak", 20*time.Minute, "how long TestSoak keeps up its load")

const soakSamples = 120

type gauge struct {
	name  string
	slack float64 // allowed beyond a tenth
	read  func(*testing.T, *harness.Service) float64
}

func soakGauges() []gauge {
	metric := func(name string, unit float64) func(*testing.T, *harness.Service) float64 {
		return func(t *testing.T, s *harness.Service) float64 { return s.Metric(t, name) / unit }
	}
	return []gauge{
		{"resident MiB", 0, metric("process_resident_memory_bytes", 1<<20)},
		{"heap MiB", 0.5, metric("go_memstats_heap_alloc_bytes", 1<<20)},
		{"goroutines", 3, metric("go_goroutines", 1)},
		{"descriptors", 3, metric("process_open_fds", 1)},
		{"metric series", 3, func(t *testing.T, s *harness.Service) float64 {
			page, err := harness.Get(http.DefaultClient, "http://"+s.OpsAddr+"/metrics")
			harness.Check(t, err)
			return float64(strings.Count(page, "\n") - strings.Count(page, "\n#") - 1)
		}},
	}
}

// trend compares the second quarter of the readings with the last; the first is warm-up. Each counts with its least
// reading, which leaves out garbage and requests under way.
func (g gauge) trend(readings []float64) (first, last float64, flat bool) {
	quarter := len(readings) / 4
	first, last = slices.Min(readings[quarter:2*quarter]), slices.Min(readings[3*quarter:])
	return first, last, first > 0 && last <= 1.1*first+g.slack
}

func TestSoak(t *testing.T) {
	underLoad(t, func(r *load) {
		readings := map[string][]float64{}
		for range soakSamples {
			time.Sleep(*soakLength / soakSamples)
			for _, replica := range r.replicas {
				for _, g := range soakGauges() {
					readings[replica.name+g.name] = append(readings[replica.name+g.name], g.read(t, replica.Service))
				}
			}
		}
		table := fmt.Sprintf("the least reading in the second quarter, and in the last:\n%-16s", "")
		for _, g := range soakGauges() {
			table += fmt.Sprintf("%16s", g.name)
		}
		for _, replica := range r.replicas {
			table += fmt.Sprintf("\n%-16s", replica.name)
			for _, g := range soakGauges() {
				first, last, flat := g.trend(readings[replica.name+g.name])
				table += fmt.Sprintf("%16s", fmt.Sprintf("%.3g to %.3g", first, last))
				if !flat {
					t.Errorf("%s is not flat in %s: %.1f", replica.name, g.name, readings[replica.name+g.name])
				}
			}
		}
		t.Log(table)
	})
}

func TestGrowthIsToldFromWarmUpAndNoise(t *testing.T) {
	for name, test := range map[string]struct {
		reading func(sample int) int
		flat    bool
	}{
		"warm-up":               {func(i int) int { return 20 + min(i, 25) }, true},
		"garbage":               {func(i int) int { return 20 + i%7*10 }, true},
		"one more every minute": {func(i int) int { return 20 + i/6 }, false},
		"growth under garbage":  {func(i int) int { return 20 + i/6 + i%7*10 }, false},
		"a metric that is gone": {func(int) int { return 0 }, false},
	} {
		readings := make([]float64, soakSamples)
		for i := range readings {
			readings[i] = float64(test.reading(i))
		}
		if first, last, flat := (gauge{slack: 3}).trend(readings); flat != test.flat {
			t.Errorf("%s: from %v to %v, flat is %t", name, first, last, flat)
		}
	}
}
