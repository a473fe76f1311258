package feed

import (
	"testing"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
	"github.com/plimsoll-io/plimsoll/services/store/internal/projection"
)

func TestASubscriberThatArrivesWhileARestoredClusterIsListedGetsASnapshot(t *testing.T) {
	const before, restored = 100, 50
	hub, request := NewHub(&shareRig{}, DefaultLimits()), Request{Projection: projection.New("", "things", nil), Budget: 5000}
	f := hub.Subscribe(request).feed
	f.FillAll().Commit(Listed{Revision: before})

	fill := f.FillAll()
	request.MinRevision = before
	late := hub.Subscribe(request)
	fill.Commit(Listed{Revision: restored})
	if again := f.FillWanting(); again != nil {
		again.Commit(Listed{Revision: restored})
	}

	synced := false
	err := late.Flush(func(message *storev1.SubscribeResponse, _ *Report) error {
		synced = message.GetSynced() != nil
		return nil
	})
	if err != nil || !synced || f.Wanting() {
		t.Errorf("synced: %t, another list wanted: %t, error: %v", synced, f.Wanting(), err)
	}
}
