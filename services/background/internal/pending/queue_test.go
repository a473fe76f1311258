package pending

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	backgroundv1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/background/v1"
	"github.com/plimsoll-io/plimsoll/shared/admitted"
)

func TestAQueueIsCrowdedLongBeforeItIsFull(t *testing.T) {
	q, bytes := New(Config{Metrics: prometheus.NewRegistry()}), 0
	for id := uint64(1); bytes <= 4<<20; id++ {
		if q.IsCrowded() {
			t.Fatalf("it is crowded at %d bytes", bytes)
		}
		review := &backgroundv1.Review{Id: id, Time: int64(id), Name: "a"}
		q.Add(review)
		bytes += admitted.Weight(review)
	}
	if !q.IsCrowded() {
		t.Errorf("it is not crowded at %d bytes", bytes)
	}
}
