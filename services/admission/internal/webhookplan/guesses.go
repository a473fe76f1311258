package webhookplan

import "k8s.io/apimachinery/pkg/util/sets"

const (
	// maxGuessedRules is for the cluster-wide policies, and again for all the namespaced ones together.
	maxGuessedRules = 256
	// maxGuessedInNamespace keeps one tenant from using up what all share.
	maxGuessedInNamespace = 16
)

// guesses bounds the rules that do not come from discovery. The rest wait for it. A rule counts for the first to need it.
type guesses struct {
	allowed sets.Set[rule]
	// byNamespace counts those of cluster-wide policies under "".
	byNamespace map[string]int
	// refused counts the times that there was no room.
	refused int
}

func newGuesses() guesses { return guesses{allowed: sets.New[rule](), byNamespace: map[string]int{}} }

// allow reports whether a policy in a namespace, or in none, may use a rule.
func (g *guesses) allow(next rule, namespace string) bool {
	switch {
	case g.allowed.Has(next):
		return true
	case !next.valid():
		return false
	case !g.hasRoom(namespace):
		g.refused++
		return false
	}
	g.allowed.Insert(next)
	g.byNamespace[namespace]++
	return true
}

func (g *guesses) hasRoom(namespace string) bool {
	clusterWide := g.byNamespace[""]
	if namespace == "" {
		return clusterWide < maxGuessedRules
	}
	return g.byNamespace[namespace] < maxGuessedInNamespace && len(g.allowed)-clusterWide < maxGuessedRules
}
