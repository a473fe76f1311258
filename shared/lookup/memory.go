package lookup

import (
	"context"

	"github.com/plimsoll-io/plimsoll/shared/memlimit"
)

// decodeAnswer waits for free memory before it decodes, since no cache budget counts a live answer.
func decodeAnswer(ctx context.Context, data []byte) (object map[string]any, err error) {
	err = memlimit.For(ctx, memlimit.Decoded(data), func() error {
		object, err = decodeObject(data)
		return err
	})
	return object, err
}

// growth measures a live list, and makes it wait for free memory each time that it has grown by largeListBytes.
type growth struct{ size, cleared int64 }

func (g *growth) add(ctx context.Context, item any, limit int64) error {
	g.size += sizeOf(item)
	if err := checkSize(g.size, limit); err != nil || g.size < g.cleared+largeListBytes {
		return err
	}
	g.cleared = g.size
	return memlimit.For(ctx, largeListBytes, func() error { return nil })
}
