package main

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// A large heap is nearly all cache, which lives long. Go's default would let it double between collections.
	leastGrowthPercent = 20
	// A small one may grow to smallHeap. It would otherwise be collected many times a second during a wave.
	smallHeap = 44 << 20
)

// paceCollector adapts the garbage collector to the size of the heap, until ctx ends.
func paceCollector(ctx context.Context) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	wait.UntilWithContext(ctx, func(context.Context) {
		metrics.Read(live)
		debug.SetGCPercent(growthPercent(live[0].Value.Uint64()))
	}, time.Second)
}

// growthPercent allows no more than Go's default times three, since the caches may fill up before it is called again.
func growthPercent(liveBytes uint64) int {
	return min(max(int(100*smallHeap/max(liveBytes, 1))-100, leastGrowthPercent), 300)
}
