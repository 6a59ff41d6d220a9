//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/restate-gitops/restate-operator/test/bed"
	"github.com/restate-gitops/restate-operator/test/release"
)

const (
	// warmUp lets the servers settle. While a CRD is new, the API server holds each create of its kind for two seconds.
	warmUp         = 6 * time.Second
	profileAddress = "127.0.0.1:6060"
)

// run is one bed, and the figures taken in it.
type run struct {
	*fleet
	restate  *restateServer
	operator *bed.Operator
	// operatorEnv is added to the operator's environment.
	operatorEnv []string
	figures     []figure
	peak        uint64
}

// cost is what a step took.
type cost struct{ seconds, busyCores, writes, requests, lists, scans float64 }

// newRun starts the servers, and no operator yet.
func newRun(ctx context.Context, size int) *run {
	b, err := bed.StartHollow(ctx, cmp.Or(*crdFolder, bed.Path("crd")))
	must(err)
	must(b.InstallRBAC(ctx))
	warm := time.After(warmUp)
	r := &run{fleet: newFleet(ctx, b, size), restate: startRestate(ctx, b)}
	<-warm
	return r
}

func isThisOperator() bool { return *operatorCommand == "" && !*released }

func (r *run) start(args ...string) *bed.Operator {
	options := bed.OperatorOptions{Command: strings.Fields(*operatorCommand), Args: args, Env: r.operatorEnv}
	if *released {
		options.Command, options.Program = nil, release.Program("restate-operator")
	} else if *profiles != "" && len(args) == 0 {
		options.Args = []string{"--profile-address", profileAddress}
	}
	operator, err := r.bed.StartOperator(r.ctx, options)
	must(err)
	must(operator.AwaitReady(r.ctx))
	return operator
}

// restart counts until the operator has nothing left to do.
func (r *run) restart(label string) {
	r.settle()
	r.notePeak()
	r.operator.Stop(syscall.SIGTERM)
	var began, lastBusy time.Time
	restart := r.cost(func() {
		began = time.Now()
		r.operator = r.start()
		lastBusy = r.settle()
	})
	r.notePeak()
	r.note(label+", seconds until the operator is idle", lastBusy.Sub(began).Seconds())
	r.note(label+", writes", restart.writes)
	r.note(label+", other requests than lists", restart.requests-restart.lists)
}

// settle waits until the operator has been idle for three seconds, and returns when it was last busy.
func (r *run) settle() time.Time {
	const step, idleShare = 500 * time.Millisecond, 0.1
	lastBusy := time.Now()
	for time.Since(lastBusy) < 3*time.Second {
		if r.operatorCPU(func() { time.Sleep(step) }) > idleShare*step.Seconds() {
			lastBusy = time.Now()
		}
	}
	return lastBusy
}

func (r *run) operatorCPU(step func()) float64 {
	before, err := r.operator.CPUSeconds()
	must(err)
	step()
	after, err := r.operator.CPUSeconds()
	must(err)
	return after - before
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
		// A start also asks for discovery and for its own permissions, whatever the fleet.
		if request.ObjectRef.Resource == "" || request.ObjectRef.Resource == "selfsubjectrulesreviews" {
			continue
		}
		c.requests++
		switch {
		case request.IsWrite():
			c.writes++
		case request.Verb == "list":
			c.lists++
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

// notePeak returns the most MiB that any operator of this run has had resident.
func (r *run) notePeak() float64 {
	peak, err := r.operator.PeakMemory()
	must(err)
	r.peak = max(r.peak, peak)
	return float64(r.peak >> 20)
}

func (r *run) noteMemory(label string) {
	program, err := r.operator.ProgramMemory()
	must(err)
	r.note(label+", peak memory, MiB", r.notePeak())
	r.note(label+", the program's own pages in that, MiB", float64(program>>20))
}

func (r *run) note(name string, value float64) {
	log.Printf("  %s: %.2f", name, value)
	r.figures = append(r.figures, figure{name, value})
}

// profile saves one of the operator's profiles, if they are asked for.
func (r *run) profile(name, path string) {
	if *profiles == "" || !isThisOperator() {
		return
	}
	url := fmt.Sprintf("http://%s/debug/pprof/%s", profileAddress, path)
	request, err := http.NewRequestWithContext(r.ctx, http.MethodGet, url, nil)
	must(err)
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		log.Println("No profile:", err)
		return
	}
	defer reply.Body.Close()
	must(os.MkdirAll(*profiles, 0o755))
	file, err := os.Create(filepath.Join(*profiles, name+".pprof"))
	must(err)
	defer file.Close()
	_, _ = file.ReadFrom(reply.Body) // A restart of the operator cuts a profile short.
}
