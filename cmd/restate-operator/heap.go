package main

import (
	"context"
	"runtime/debug"
	"runtime/metrics"
	"time"
)

const (
	// leastHeadroom keeps collections rare while the heap is small.
	leastHeadroom = 16 << 20
	// leastGrowthPercent bounds the CPU that collections take once it is large.
	leastGrowthPercent = 30
)

// limitHeapGrowth makes the collector run sooner as the heap grows, until ctx ends. Go lets the heap double between
// collections. Most of ours is caches that never become garbage, so that would double what a large fleet needs.
func limitHeapGrowth(ctx context.Context) {
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	for ticks := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			metrics.Read(live)
			debug.SetGCPercent(growthPercent(live[0].Value.Uint64()))
		}
	}
}

func growthPercent(liveBytes uint64) int {
	percent := 100 * leastHeadroom / max(liveBytes, leastHeadroom)
	return max(int(percent), leastGrowthPercent) //nolint:gosec // It is at most 100.
}
