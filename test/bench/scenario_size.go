//go:build linux

package main

import (
	"context"
	"fmt"
	"syscall"
	"time"
)

// These scenarios have thousands of versions. Restate rewrites its whole schema for each, so they use the stand-in.

// measureHistory rolls a fleet until it has the default history of ten, beside the version that serves.
func measureHistory(ctx context.Context, size int) []figure {
	r := newRun(ctx, size)
	r.restate.replaceAdminAPI(ctx)
	r.pinsConfig = true
	r.operator = r.start()
	r.create()
	for version := 2; version <= 11; version++ {
		r.rollAll(version, 0)
		if version == 3 || version == 11 {
			label := fmt.Sprintf("With %d versions each", version)
			r.profile(fmt.Sprintf("history-%d-heap", version), "heap?gc=1")
			r.restart(label + ", restart")
			r.noteMemory(label)
		}
	}
	watches, err := r.bed.OpenWatches("configmaps")
	must(err)
	r.note("Watches on ConfigMaps", float64(watches))
	return r.figures
}

func measureLarge(ctx context.Context, size int) []figure {
	r := newRun(ctx, size)
	r.restate.replaceAdminAPI(ctx)
	// The chart sets this from the container's limit.
	r.operatorEnv = []string{"GOMEMLIMIT=512MiB"}
	r.operator = r.start()
	var create cost
	time.AfterFunc(time.Duration(size)*20*time.Millisecond, func() { r.profile("large-cpu", "profile?seconds=20") })
	cpu := r.operatorCPU(func() { create = r.cost(r.create) })
	r.note(createSeconds, create.seconds)
	r.note("Create, the operator's CPU seconds", cpu)
	r.note("Create, writes per object", create.writes/float64(size))
	r.note("Create, peak memory, MiB", r.notePeak())
	r.profile("large-heap", "heap?gc=1")
	r.settle()
	r.note("At rest, the operator's CPU, % of a core", 100*r.operatorCPU(func() { time.Sleep(time.Minute) })/60)
	r.restart("Restart")

	r.operator.Stop(syscall.SIGTERM)
	r.setImage(size-1, 2)
	began := time.Now()
	r.operator = r.start()
	r.awaitReady(2, 1)
	r.note("Restart, seconds until a commit from meanwhile is Ready", time.Since(began).Seconds())
	r.settle()
	r.noteMemory("With both restarts")
	return r.figures
}
