package integration

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/plimsoll-io/plimsoll/integration/internal/harness"
	"github.com/plimsoll-io/plimsoll/shared/storeclient"
)

// limitSubscriber keeps no objects, so that the test stays small.
type limitSubscriber struct {
	*storeclient.Client
	store *harness.Service
}

func newLimitSubscriber(t *testing.T, store *harness.Service, service string) limitSubscriber {
	t.Helper()
	client, err := storeclient.New(storeclient.Config{TLS: capped(t).Identity(t, service).ClientConfig("store"), Addresses: []string{store.Addr}})
	harness.Check(t, err)
	t.Cleanup(func() { harness.Check(t, client.Close()) })
	return limitSubscriber{client, store}
}

func (s limitSubscriber) open(t *testing.T, subscription storeclient.Subscription) *storeclient.View[struct{}] {
	subscription.Version, subscription.Resource = "v1", "configmaps"
	return storeclient.Subscribe(t.Context(), s.Client, subscription, storeclient.Handler[struct{}]{
		Decode: func(storeclient.Object) struct{} { return struct{}{} },
	})
}

// settled returns nil once a view has this many objects, or else why the store refuses it.
func (s limitSubscriber) settled(t *testing.T, view *storeclient.View[struct{}], objects int) (refusal error) {
	t.Helper()
	s.store.Await(t, "a subscription to settle", func() error {
		switch status := view.Status(); {
		case status.State == storeclient.Ready && status.Objects == objects:
		case status.State == storeclient.Invalid, status.State == storeclient.OverBudget, strings.Contains(status.Message, "limit"):
			refusal = errors.New(status.Message)
		default:
			return fmt.Errorf("it is %+v", status)
		}
		return nil
	})
	return refusal
}

func limitsOfSubscribing() []limit {
	subscribing := func(subscriptions func(n int) []storeclient.Subscription) func(*testing.T, int) error {
		return func(t *testing.T, n int) error {
			file := harness.WriteFile(t, "data.yaml", lookupConfigMap("shop", "n0", "x"))
			s := newLimitSubscriber(t, capped(t).store(t, nil, "--policies="+filepath.Dir(file)), storeTester)
			var views []*storeclient.View[struct{}]
			for _, subscription := range subscriptions(n) {
				views = append(views, s.open(t, subscription))
			}
			var refusals []error
			for _, view := range views {
				refusals = append(refusals, s.settled(t, view, 1))
			}
			other := newLimitSubscriber(t, s.store, "other")
			harness.Check(t, other.settled(t, other.open(t, storeclient.Subscription{}), 1))
			return errors.Join(refusals...)
		}
	}
	type all = []storeclient.Subscription
	return []limit{
		{
			name: "streams", value: 10_000, refusal: "the limit of 10000 open streams",
			try: subscribing(func(n int) all { return make(all, n) }),
		},
		{
			name: "names", value: 10_000, refusal: "the limit is 10000",
			try: subscribing(func(n int) all { return all{{Names: strings.Fields(numbered(n, "n%d", " "))}} }),
		},
		{
			name: "field paths", value: 1000, refusal: "the limit is 1000",
			try: subscribing(func(n int) all {
				var fields [][]string
				for i := range n {
					fields = append(fields, strings.Fields(numbered(64, fmt.Sprint("k", i, "-%d"), " ")))
				}
				return all{{Fields: fields}}
			}),
		},
		{
			name: "keys in a path", value: 64, refusal: "more than 64 keys",
			try: subscribing(func(n int) all { return all{{Fields: [][]string{strings.Fields(numbered(n, "k%d", " "))}}} }),
		},
		{
			name: "label selector", value: 16 << 10, refusal: "the limit of 16384 bytes",
			try: subscribing(func(n int) all { return all{{LabelSelector: filled(n, "…!last", "!a,")}} }),
		},
		{
			name: "object in a folder", value: 8 << 20, slack: 1, refusal: "larger than the limit of 8 MiB",
			try: func(t *testing.T, n int) error {
				const object = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: large, namespace: shop}\ndata:\n  text: |\n…"
				file := harness.WriteFile(t, "data.yaml", filled(n, object, "    "+strings.Repeat("x", 75)+"\n"))
				s := newLimitSubscriber(t, capped(t).store(t, nil, "--policies="+filepath.Dir(file)), storeTester)
				if err := complaint(t, s.store); err != nil {
					return err
				}
				return s.settled(t, s.open(t, storeclient.Subscription{}), 1)
			},
		},
	}
}
