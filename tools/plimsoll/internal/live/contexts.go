package live

import "github.com/spf13/pflag"

// ManyFlags choose one cluster or several.
type ManyFlags struct {
	kubeconfig string
	contexts   []string
}

// Register adds --kubeconfig and a --context that can be repeated.
func (m *ManyFlags) Register(flags *pflag.FlagSet) {
	flags.StringVar(&m.kubeconfig, "kubeconfig", "", "kubeconfig `file`; by default $KUBECONFIG or ~/.kube/config")
	flags.StringArrayVar(&m.contexts, "context", nil, "the kubeconfig's `context` to use, by default its current one; repeatable")
}

// Each returns the Flags of each cluster, once.
func (m *ManyFlags) Each() (all []Flags) {
	seen := map[string]bool{}
	for _, context := range m.contexts {
		if !seen[context] {
			seen[context], all = true, append(all, Flags{kubeconfig: m.kubeconfig, context: context})
		}
	}
	if all == nil {
		return []Flags{{kubeconfig: m.kubeconfig}}
	}
	return all
}

// Context is empty for the kubeconfig's current one.
func (f *Flags) Context() string { return f.context }
