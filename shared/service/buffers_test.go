package service

import "testing"

func TestALargeMessageTakesLessThanTwiceItsSize(t *testing.T) {
	pool := newBufferPool()
	for size := 16<<10 + 1; size < 1<<20; size += 16 << 10 {
		if got := cap(*pool.Get(size)); got >= 2*size {
			t.Errorf("a message of %d bytes takes %d", size, got)
		}
	}
}
