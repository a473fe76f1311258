package app

import "testing"

func TestGCPercent(t *testing.T) {
	for name, c := range map[string]struct{ live, stacks, policies, want int }{
		"a tiny heap counts as Go's least":  {0, 0, 0, 150},
		"a small heap has a fixed headroom": {6 << 20, 0, 0, 100},
		"a large heap grows by half":        {1 << 30, 0, 0, 50},
		"stacks come out of the headroom":   {4 << 20, 2 << 20, 0, 100},
		"but not all of it":                 {4 << 20, 1 << 30, 0, 50},
		"policies add to it":                {6 << 20, 0, 1024, 200},
		"up to a limit":                     {14 << 20, 0, 100_000, 100},
	} {
		if got := gcPercent(c.live, c.stacks, c.policies); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
