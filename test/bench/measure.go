//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/restate-gitops/restate-operator/test/bed"
)

const (
	// pinned is how many deployments have an invocation through the rollout.
	pinned = 10
	// warmUp lets the servers settle. While a CRD is new, the API server holds each create of its kind for two seconds.
	warmUp = 6 * time.Second
)

// run is one bed, and the figures taken in it.
type run struct {
	*fleet
	restate  *restateServer
	operator *bed.Operator
	figures  []figure
	peak     uint64
}

// cost is what a step took.
type cost struct{ seconds, busyCores, writes, dryRuns, requests, scans float64 }

func measure(kind string, size int) []figure {
	ctx := context.Background()
	b, err := bed.StartHollow(ctx, cmp.Or(*crdFolder, bed.Path("crd")))
	must(err)
	must(b.InstallRBAC(ctx))
	warm := time.After(warmUp)
	r := &run{fleet: newFleet(ctx, b, size), restate: startRestate(ctx, b)}
	if kind == "bare" {
		<-warm
		bare := r.cost(r.createBare)
		r.note(bareSeconds, bare.seconds)
		r.note("Bare script, busy cores", bare.busyCores)
		return r.figures
	}

	r.operator = r.start()
	<-warm
	create := r.cost(r.create)
	r.note(createSeconds, create.seconds)
	r.note("Create, busy cores", create.busyCores)
	cpu, err := r.operator.CPUSeconds()
	must(err)
	r.note("Create, the operator's CPU seconds", cpu)
	r.note("Create, writes per object", create.writes/float64(size))
	r.note("Create, requests per object", create.requests/float64(size))
	r.note("Create, scans", create.scans)
	if kind == "full" {
		r.restAndRoll(create)
		r.rollOne()
		r.restart("Restart")
		r.note("Peak memory, MiB", float64(r.peak>>20))
		r.addClusters(*clusters)
		r.restart(fmt.Sprintf("With %d clusters, restart", *clusters))
		r.note(fmt.Sprintf("With %d clusters, peak memory, MiB", *clusters), float64(r.peak>>20))
		r.handOver()
	}
	return r.figures
}

func (r *run) restAndRoll(create cost) {
	atRest := r.cost(func() { time.Sleep(*rest) })
	r.note(fmt.Sprintf("At rest for %v, writes", *rest), atRest.writes)
	r.note(fmt.Sprintf("At rest for %v, scans", *rest), atRest.scans)

	var ends []func()
	for i := range pinned {
		ends = append(ends, pin(r.ctx, nameOf(i)))
	}
	roll := r.cost(r.rollAll)
	r.note("Roll all, time over create's", roll.seconds/create.seconds)
	r.note("Roll all, writes per object", roll.writes/float64(r.size))
	r.note("Roll all, scans per second", roll.scans/roll.seconds)

	draining := r.cost(func() { time.Sleep(30 * time.Second) })
	r.note("30 s with ten draining, writes", draining.writes)
	r.note("30 s with ten draining, scans", draining.scans)
	for _, end := range ends {
		end()
	}
	r.note("End of work to zero pods, seconds", r.cost(func() { r.awaitPods(r.size) }).seconds)
}

func (r *run) rollAll() {
	for i := range r.size {
		r.setImage(i, "app:2")
	}
	r.awaitReady(2, r.size)
	r.awaitPods(r.size + pinned)
}

func (r *run) rollOne() {
	ready := r.whenNextReady()
	r.setImage(0, "app:3")
	r.awaitReady(3, 1)
	r.note("One rollout, pods ready to routed, seconds", r.restate.registered.Load().Sub(<-ready).Seconds())
	r.awaitPods(r.size)
}

// restart counts until the operator has been quiet for a while.
func (r *run) restart(label string) {
	r.settle()
	r.notePeak()
	r.operator.Stop(syscall.SIGTERM)
	restart := r.cost(func() {
		r.operator = r.start()
		r.settle()
	})
	r.notePeak()
	r.note(label+", writes", restart.writes)
	r.note(label+", dry runs per deployment", restart.dryRuns/float64(r.size))
}

func (r *run) settle() {
	for range 20 {
		if r.cost(func() { time.Sleep(3 * time.Second) }).requests == 0 {
			return
		}
	}
}

// handOver needs leader election, and so measures this operator only.
func (r *run) handOver() {
	if *operatorCommand != "" {
		return
	}
	r.operator.Stop(syscall.SIGTERM)
	leader := r.start("--leader-elect")
	r.settle()
	standby := r.start("--leader-elect")
	acted, began := r.whenNextCreated(), time.Now()
	leader.Stop(syscall.SIGTERM)
	r.setImage(r.size-1, "app:4")
	r.note("Clean hand-over, until a new version's ReplicaSet, seconds", (<-acted).Sub(began).Seconds())
	standby.Stop(syscall.SIGTERM)
}

func (r *run) start(args ...string) *bed.Operator {
	operator, err := r.bed.StartOperator(r.ctx, bed.OperatorOptions{Command: strings.Fields(*operatorCommand), Args: args})
	must(err)
	must(operator.AwaitReady(r.ctx))
	return operator
}

func (r *run) cost(step func()) (c cost) {
	before, err := r.bed.Requests()
	must(err)
	began, scans, busy := time.Now(), r.restate.scans.Load(), busySeconds()
	step()
	c.seconds, c.scans = time.Since(began).Seconds(), float64(r.restate.scans.Load()-scans)
	c.busyCores = (busySeconds() - busy) / c.seconds
	after, err := r.bed.Requests()
	must(err)
	for _, request := range after[len(before):] {
		c.requests++
		if request.IsWrite() {
			c.writes++
		} else if request.IsDryRun() {
			c.dryRuns++
		}
	}
	return c
}

// busySeconds is the CPU time that the whole machine has used.
func busySeconds() float64 {
	proc, err := procfs.NewDefaultFS()
	must(err)
	stat, err := proc.Stat()
	must(err)
	used := stat.CPUTotal
	return used.User + used.Nice + used.System + used.IRQ + used.SoftIRQ
}

func (r *run) notePeak() {
	peak, err := r.operator.PeakMemory()
	must(err)
	r.peak = max(r.peak, peak)
}

func (r *run) note(name string, value float64) {
	log.Printf("  %s: %.2f", name, value)
	r.figures = append(r.figures, figure{name, value})
}
