package service

import "google.golang.org/grpc/mem"

// newBufferPool is gRPC's own pool with the sizes between 32 KiB and 1 MiB, which that lacks. Without them each message of
// such a size, like the discovery of a cluster with a few hundred CRDs, takes 1 MiB.
func newBufferPool() mem.BufferPool {
	const kib = 1 << 10
	return mem.NewTieredBufferPool(kib/4, 4*kib, 16*kib, 32*kib, 64*kib, 128*kib, 256*kib, 512*kib, 1024*kib)
}
