package lookup

import (
	"context"

	"github.com/plimsoll-io/plimsoll/shared/memlimit"
)

// decodeAnswer is decodeObject for what no cache budget counts.
func decodeAnswer(ctx context.Context, data []byte) (object map[string]any, err error) {
	err = memlimit.For(ctx, memlimit.Decoded(data), func() error {
		object, err = decodeObject(data)
		return err
	})
	return object, err
}

// growth has a list wait for room each time that it has grown by largeListBytes.
type growth struct{ size, cleared int64 }

func (g *growth) add(ctx context.Context, item any, limit int64) error {
	g.size += sizeOf(item)
	if err := checkSize(g.size, limit); err != nil || g.size < g.cleared+largeListBytes {
		return err
	}
	g.cleared = g.size
	return memlimit.For(ctx, largeListBytes, func() error { return nil })
}
