package lookup

import (
	"errors"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/api/resource"
)

const (
	defaultSubscriptionBudget = 32 << 20
	defaultCacheBudget        = 64 << 20
	defaultLiveLimit          = 64 << 20
)

// Flags are the settings of Sources. The zero value has the default budgets and allows nothing outbound.
type Flags struct {
	subscriptionBudget, cacheBudget, liveLimit byteCount

	allowHTTP    []string
	resolveHosts bool
}

// Register adds the --lookup-* flags to a set.
func (f *Flags) Register(flags *pflag.FlagSet) {
	f.setDefaults()
	flags.Var(&f.subscriptionBudget, "lookup-subscription-budget", "memory for the decoded objects of one subscription; a larger one is read live")
	flags.Var(&f.cacheBudget, "lookup-cache-budget", "memory for all subscriptions together; past it the largest is read live")
	flags.Var(&f.liveLimit, "lookup-live-limit", "memory for one decoded answer from the API server; a larger one is an error")
	flags.StringSliceVar(&f.allowHTTP, "lookup-allow-http", nil, "destinations that policies may call: host, host:port, *.domain, address or CIDR range (default none)")
	flags.BoolVar(&f.resolveHosts, "lookup-resolve-hosts", false, "let is_external_url look up host names in DNS")
}

func (f *Flags) setDefaults() {
	if f.subscriptionBudget == 0 {
		f.subscriptionBudget, f.cacheBudget, f.liveLimit = defaultSubscriptionBudget, defaultCacheBudget, defaultLiveLimit
	}
}

// byteCount is a flag that is written as a Kubernetes quantity.
type byteCount int64

func (b *byteCount) Set(text string) error {
	quantity, err := resource.ParseQuantity(text)
	if err != nil || quantity.CmpInt64(1) < 0 || quantity.CmpInt64(1<<40) > 0 {
		return errors.New("want a size from 1 to 1Ti, such as 32Mi")
	}
	*b = byteCount(quantity.Value())
	return nil
}

func (b *byteCount) String() string {
	return resource.NewQuantity(int64(*b), resource.BinarySI).String()
}

func (*byteCount) Type() string { return "size" }
