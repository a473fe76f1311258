package catalog

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/pflag"

	"github.com/plimsoll-io/plimsoll/shared/engine"
)

// TenantFlags bound what the namespaces' policies cost a service that runs them.
type TenantFlags struct {
	Quotas

	compiledBytes int
}

// Register adds the flags to a set.
func (f *TenantFlags) Register(flags *pflag.FlagSet) {
	f.Quotas.Register(flags)
	flags.IntVar(&f.compiledBytes, "compiled-policy-bytes", 512<<10, "`bytes` of namespaced policies that stay compiled; the others are compiled on first use")
}

// Check refuses a value that is out of range.
func (f *TenantFlags) Check() error {
	if f.compiledBytes < 0 {
		return errors.New("--compiled-policy-bytes must not be negative")
	}
	return f.Quotas.Check()
}

// NewCache also registers the cache's metrics, under a service's name.
func (f *TenantFlags) NewCache(service string, metrics prometheus.Registerer) *engine.Cache {
	cache, prefix := engine.NewCache(f.compiledBytes), "plimsoll_"+service+"_"
	metrics.MustRegister(
		prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: prefix + "compiled_policy_bytes", Help: "The size of the namespaced policies that are compiled now.",
		}, func() float64 {
			bytes, _ := cache.Usage()
			return float64(bytes)
		}),
		prometheus.NewCounterFunc(prometheus.CounterOpts{
			Name: prefix + "policy_recompilations_total", Help: "Namespaced policies that were compiled on use, for lack of room to keep them.",
		}, func() float64 {
			_, recompiled := cache.Usage()
			return float64(recompiled)
		}),
	)
	return cache
}
