package exempt_test

import (
	"fmt"
	"testing"

	"github.com/plimsoll-io/plimsoll/shared/exempt"
)

func TestExpiryOf(t *testing.T) {
	const then = "'2030-01-31T12:00:00Z'"
	condition := func(key, operator string, value bool) string {
		return fmt.Sprintf(`{key: "{{ %s }}", operator: %s, value: %t}`, key, operator, value)
	}
	until := condition("time_before(time_now_utc(), "+then+")", "Equals", true)
	later := condition("time_before(time_now_utc(), '2031-01-01T00:00:00Z')", "Equals", true)
	stops, deleted, never := exempt.Expiry{Stops: expires()}, exempt.Expiry{Deleted: expires()}, exempt.Expiry{}
	for _, c := range []struct {
		fields string
		want   exempt.Expiry
	}{
		{"spec: {expiresAt: '2030-01-31T13:00:00+01:00'}", stops},
		{"spec: {expiresAt: soon}", never},
		{"spec: {conditions: {all: [" + later + ", " + until + "]}}", stops},
		{"spec: {conditions: [" + condition("time_after("+then+",time_now())", "Equals", true) + "]}", stops},
		{"spec: {conditions: [" + condition("time_after(time_now(), "+then+")", "Equals", false) + "]}", stops},
		{"spec: {conditions: [" + condition("time_after(time_now(), "+then+")", "NotEquals", true) + "]}", stops},
		{"spec: {conditions: [" + condition("time_after(time_now(), "+then+")", "Equals", true) + "]}", never},
		{"spec: {conditions: {any: [" + until + "]}}", stops},
		{"spec: {conditions: {any: [" + until + ", {key: a, operator: Equals, value: a}]}}", never},
		{"metadata: {labels: {cleanup.kyverno.io/ttl: 2030-01-31T120000Z}}", deleted},
		{"metadata: {creationTimestamp: '2030-01-30T12:00:00Z', labels: {cleanup.kyverno.io/ttl: 1d}}", deleted},
		{"metadata: {labels: {cleanup.kyverno.io/ttl: 1d}}", never},
	} {
		if got := exempt.ExpiryOf(toJSON(t, c.fields)); !got.Stops.Equal(c.want.Stops) || !got.Deleted.Equal(c.want.Deleted) {
			t.Errorf("%s: got %v, want %v", c.fields, got, c.want)
		}
	}
}
