package app

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"time"
	_ "time/tzdata" // The image has no zone files.

	"github.com/spf13/pflag"

	"github.com/plimsoll-io/plimsoll/shared/catalog"
	"github.com/plimsoll-io/plimsoll/shared/cleanupplan"
	"github.com/plimsoll-io/plimsoll/shared/imageclient"
	"github.com/plimsoll-io/plimsoll/shared/lookup"
)

type options struct {
	storeAddrs            []string
	scope                 cleanupplan.Flags
	quotas                catalog.Quotas
	deletesPerSecond      float64
	deleteBurst           int
	ttlInterval, ttlGrace time.Duration
	retryPeriod           time.Duration
	queuedEvents          int
	lookups               lookup.Flags
	images                imageclient.Flags
}

func (o *options) register(flags *pflag.FlagSet) {
	flags.StringSliceVar(&o.storeAddrs, "store-addr", nil, "`host:port` of a store; repeat it for each, in order of preference")
	o.scope.Register(flags)
	o.quotas.Register(flags)
	flags.DurationVar(&o.ttlGrace, "ttl-grace-period", time.Minute, "how long an existing object lives on after it is given a TTL that is overdue already")

	// These keep the names that Kyverno's cleanup controller has for them.
	flags.Float64Var(&o.deletesPerSecond, "clientRateLimitQPS", 100, "deletions per second, for all policies and TTLs together")
	flags.IntVar(&o.deleteBurst, "clientRateLimitBurst", 200, "deletions that may be sent at once")
	flags.DurationVar(&o.ttlInterval, "ttlReconciliationInterval", time.Minute, "how often to check which resources the service may delete by TTL")
	flags.DurationVar(&o.retryPeriod, "leaderElectionRetryPeriod", 2*time.Second, "how often the Lease is renewed; it lasts 7.5 times as long")
	flags.IntVar(&o.queuedEvents, "maxQueuedEvents", 1000, "Events that may wait to be written; more are dropped")
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if name == "loggingFormat" {
			return "log-format"
		}
		return pflag.NormalizedName(name)
	})

	o.images.Register(flags)
	o.lookups.Register(flags)
	// Cleanup caches no lookup.
	flags.Lookup("lookup-subscription-budget").Hidden, flags.Lookup("lookup-cache-budget").Hidden = true, true
}

func (o *options) check() error {
	const maxQueuedEvents = 100_000
	switch {
	case len(o.storeAddrs) == 0:
		return errors.New("--store-addr is required")
	case !(o.deletesPerSecond > 0) || math.IsInf(o.deletesPerSecond, 0) || o.deleteBurst < 1:
		return errors.New("--clientRateLimitQPS and --clientRateLimitBurst must be positive")
	case o.ttlInterval < time.Second:
		return errors.New("--ttlReconciliationInterval must be at least 1s")
	case o.ttlGrace < 0:
		return errors.New("--ttl-grace-period must not be negative")
	case o.retryPeriod < 200*time.Millisecond || o.retryPeriod > time.Hour:
		return errors.New("--leaderElectionRetryPeriod must be from 200ms to 1h")
	case o.queuedEvents < 1 || o.queuedEvents > maxQueuedEvents:
		return fmt.Errorf("--maxQueuedEvents must be from 1 to %d", maxQueuedEvents)
	}
	return errors.Join(o.scope.Check(), o.quotas.Check(), checkZone())
}

// checkZone refuses a name for which Go would silently run every schedule in UTC.
func checkZone() error {
	if zone := strings.TrimPrefix(os.Getenv("TZ"), ":"); !strings.HasPrefix(zone, "/") {
		if _, err := time.LoadLocation(zone); err != nil {
			return fmt.Errorf("the variable TZ must name a zone such as Europe/Berlin: %w", err)
		}
	}
	return nil
}
