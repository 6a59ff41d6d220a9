//go:build linux

package main

import (
	"context"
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

	share := func(window time.Duration) float64 {
		before := r.restate.cpuSeconds()
		time.Sleep(window)
		return 100 * (r.restate.cpuSeconds() - before) / window.Seconds()
	}
	end := pin(ctx, nameOf(0))
	atRest := share(*drainFor)
	r.setImage(0, 2)
	r.awaitReady(2, 1)
	// The first count belongs to the rollout, and is made once.
	time.Sleep(10 * time.Second)
	var draining float64
	// The operator counts again after a millisecond for each invocation, and the window must hold such a count.
	drain := r.cost(func() { draining = share(max(*drainFor, time.Duration(others)*time.Millisecond)) })
	r.note("At rest, Restate's CPU, % of a core", atRest)
	r.note("Draining, Restate's extra CPU, % of a core", draining-atRest)
	r.note("Draining, scans per hour", 3600*drain.scans/drain.seconds)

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
