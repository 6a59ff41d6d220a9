//go:build linux

package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
)

// measureDrain has one version drain beside another deployment's many invocations.
func measureDrain(ctx context.Context, others int) []figure {
	r := newRun(ctx, 2)
	r.operator = r.start()
	r.create()
	sendDelayed(ctx, nameOf(1), others)
	r.restate.awaitCalm()

	share := func() float64 {
		before := r.restate.cpuSeconds()
		time.Sleep(*drainFor)
		return 100 * (r.restate.cpuSeconds() - before) / drainFor.Seconds()
	}
	end := pin(ctx, nameOf(0))
	atRest := share()
	r.note("At rest, Restate's CPU, % of a core", atRest)

	// The rollout makes the first scan, which shows what one costs.
	const rolloutTime = 10 * time.Second
	before := r.restate.cpuSeconds()
	rollout := r.cost(func() {
		r.setImage(0, 2)
		r.awaitReady(2, 1)
		time.Sleep(rolloutTime)
	})
	perScan := (r.restate.cpuSeconds() - before - atRest/100*rollout.seconds) / rollout.scans
	r.note("One scan, Restate's CPU seconds", perScan)

	var draining float64
	drain := r.cost(func() { draining = share() })
	r.note(fmt.Sprintf("Draining for %v, scans", *drainFor), drain.scans)
	r.note(fmt.Sprintf("Draining for %v, Restate's extra CPU, %% of a core", *drainFor), draining-atRest)
	// The operator scans again after a millisecond for each invocation, which can be far longer than this window.
	scansDue := drainFor.Seconds() / (float64(others) * time.Millisecond.Seconds())
	r.note("The same with its share of later scans, % of a core", draining-atRest+100*max(scansDue-drain.scans, 0)*perScan/drainFor.Seconds())

	// Where the end falls between two of the operator's queries decides the time, so several are taken.
	var slowest float64
	for version := 3; version < 8; version++ {
		end()
		began := time.Now()
		r.awaitPods(r.size)
		slowest = max(slowest, time.Since(began).Seconds())

		end = pin(ctx, nameOf(0))
		r.setImage(0, version)
		r.awaitReady(int64(version), 1)
		time.Sleep(20*time.Second + time.Duration(version)*300*time.Millisecond)
	}
	r.note("End of work to zero pods, slowest of five, seconds", slowest)
	return r.figures
}

// sendDelayed fills Restate's table with invocations that are due in ten days.
func sendDelayed(ctx context.Context, service string, count int) {
	const senders = 64
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: senders}}
	var sent atomic.Int64
	var all sync.WaitGroup
	for range senders {
		all.Go(func() {
			for sent.Add(1) <= int64(count) {
				request, err := http.NewRequestWithContext(ctx, http.MethodPost, ingressURL+"/"+service+"/hold/send?delay=240h", nil)
				must(err)
				reply, err := client.Do(request)
				must(err)
				_, _ = io.Copy(io.Discard, reply.Body)
				reply.Body.Close()
				if reply.StatusCode/100 != 2 {
					log.Fatal("Restate has refused an invocation: ", reply.Status)
				}
			}
		})
	}
	all.Wait()
}
