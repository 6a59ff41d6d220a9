//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"time"
)

const (
	bareSeconds   = "Bare script, seconds"
	createSeconds = "Create, seconds"
	// pinned is how many deployments have an invocation through the rollout.
	pinned = 10
)

func measureBare(ctx context.Context, size int) []figure {
	r := newRun(ctx, size)
	bare := r.cost(r.createBare)
	r.note(bareSeconds, bare.seconds)
	r.note("Bare script, busy cores", bare.busyCores)
	return r.figures
}

func measureRound(ctx context.Context, size int) []figure {
	r := newRun(ctx, size)
	r.createAndRoll()
	return r.figures
}

func measureFleet(ctx context.Context, size int) []figure {
	r := newRun(ctx, size)
	ends := r.createAndRoll()
	draining := r.cost(func() { time.Sleep(30 * time.Second) })
	r.note("30 s with ten draining, writes", draining.writes)
	r.note("30 s with ten draining, scans", draining.scans)
	for _, end := range ends {
		end()
	}
	r.note("End of work to zero pods, seconds", r.cost(func() { r.awaitPods(r.size) }).seconds)

	r.settle()
	atRest := r.cost(func() { time.Sleep(*rest) })
	r.note(fmt.Sprintf("At rest for %v, writes", *rest), atRest.writes)
	r.note(fmt.Sprintf("At rest for %v, scans", *rest), atRest.scans)
	r.rollOne()
	r.restart("Restart")
	r.addClusters(*clusters)
	r.restart(fmt.Sprintf("With %d clusters, restart", *clusters))
	r.note(fmt.Sprintf("With %d clusters, peak memory, MiB", *clusters), r.notePeak())
	r.handOver()
	return r.figures
}

// createAndRoll leaves some old versions draining, and returns the functions that end their invocations.
func (r *run) createAndRoll() (ends []func()) {
	r.operator = r.start()
	r.settle()
	go r.profile("fleet-cpu", "profile?seconds=35")
	var create, roll cost
	cpu := r.operatorCPU(func() { create = r.cost(r.create) })
	r.note(createSeconds, create.seconds)
	r.note("Create, the operator's CPU seconds", cpu)
	r.note("Create, writes per object", create.writes/float64(r.size))
	r.note("Create, requests per object", create.requests/float64(r.size))
	r.note("Create, scans", create.scans)

	for i := range pinned {
		ends = append(ends, pin(r.ctx, nameOf(i)))
	}
	cpu = r.operatorCPU(func() { roll = r.cost(func() { r.rollAll(2, pinned) }) })
	r.note("Roll all, time over create's", roll.seconds/create.seconds)
	r.note("Roll all, the operator's CPU seconds", cpu)
	r.note("Roll all, writes per object", roll.writes/float64(r.size))
	r.note("Roll all, requests per object", roll.requests/float64(r.size))
	r.note("Roll all, scans per second", roll.scans/roll.seconds)
	r.noteMemory("Create and roll")
	r.profile("fleet-heap", "heap?gc=1")
	return ends
}

func (r *run) rollOne() {
	ready := r.whenNextReady()
	r.setImage(0, 3)
	r.awaitReady(3, 1)
	r.note("One rollout, pods ready to routed, seconds", r.restate.registered.Load().Sub(<-ready).Seconds())
	r.awaitPods(r.size)
}

// handOver needs leader election, which not every operator has.
func (r *run) handOver() {
	if *operatorCommand != "" {
		return
	}
	r.operator.Stop(syscall.SIGTERM)
	r.operator = r.start("--leader-elect")
	r.settle()
	standby := r.start("--leader-elect")
	acted, began := r.whenNextCreated(), time.Now()
	r.operator.Stop(syscall.SIGTERM)
	r.setImage(r.size-1, 4)
	r.note("Clean hand-over, until a new version's ReplicaSet, seconds", (<-acted).Sub(began).Seconds())
	standby.Stop(syscall.SIGTERM)
}

// withTimeOverBare adds the one figure that takes two runs.
func withTimeOverBare(figures []figure) []figure {
	bare, create := indexOf(figures, bareSeconds), indexOf(figures, createSeconds)
	if bare < 0 {
		return figures
	}
	ratio := figure{"Create, time over the bare script's", figures[create].Value / figures[bare].Value}
	return slices.Insert(figures, create+1, ratio)
}
