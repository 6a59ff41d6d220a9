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
	var current int
	for ticks := time.Tick(time.Second); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			metrics.Read(live)
			// Setting the percentage stops the world, also when it stays the same.
			if wanted := growthPercent(live[0].Value.Uint64()); wanted != current {
				current = wanted
				debug.SetGCPercent(wanted)
			}
		}
	}
}

func growthPercent(liveBytes uint64) int {
	percent := 100 * leastHeadroom / max(liveBytes, leastHeadroom)
	return max(int(percent), leastGrowthPercent) //nolint:gosec // It is at most 100.
}
