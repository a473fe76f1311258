package storeclient

import (
	"context"
	"sync"

	storev1 "github.com/plimsoll-io/plimsoll/proto/plimsoll/store/v1"
)

// Usage is what one store says of its subscriptions, or why it did not.
type Usage struct {
	Address string
	Answer  *storev1.GetUsageResponse
	Err     error
}

// Usage asks every store at once. Stores answer only admission.
func (c *Client) Usage(ctx context.Context) []Usage {
	all := make([]Usage, len(c.stores))
	var asking sync.WaitGroup
	for i, s := range c.stores {
		asking.Go(func() {
			answer, err := s.api().GetUsage(ctx, &storev1.GetUsageRequest{})
			all[i] = Usage{s.address, answer, err}
		})
	}
	asking.Wait()
	return all
}
