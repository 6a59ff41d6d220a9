package rollout

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/restate-gitops/restate-operator/internal/restate"
)

// simulatedRestate is a Restate with one admin node that lags, fails and forgets.
type simulatedRestate struct {
	mu sync.Mutex
	// deployments are in the order of their registration. The last to offer a service gets it.
	deployments []restate.Deployment
	invocations []*invocation
	ids         int
	scans       atomic.Int32

	// Until these times reads show lagging, fail, or know nothing.
	lagging                         []restate.Deployment
	lagUntil, downUntil, blankUntil time.Time
}

type invocation struct {
	service string
	// on is the deployment that runs it, if one does. It is pinned there only after a while.
	on     string
	pinned bool
	// origin is where it was moved from, until it has replayed.
	origin              string
	journal, mismatches int64
}

func (r *simulatedRestate) String() string { return "simulated" }

func latest(deployments []restate.Deployment) map[string]string {
	routes := map[string]string{}
	for _, deployment := range deployments {
		for _, service := range deployment.Services {
			routes[service] = deployment.ID
		}
	}
	return routes
}

func (r *simulatedRestate) view() ([]restate.Deployment, error) {
	switch now := time.Now(); {
	case now.Before(r.downUntil):
		return nil, errors.New("down")
	case now.Before(r.blankUntil):
		return nil, nil
	case now.Before(r.lagUntil):
		return r.lagging, nil
	}
	return r.deployments, nil
}

func (r *simulatedRestate) Routing(context.Context) (*restate.Routing, error) {
	time.Sleep(time.Microsecond)
	r.mu.Lock()
	defer r.mu.Unlock()
	seen, err := r.view()
	routing := &restate.Routing{Deployments: map[string]restate.Deployment{}, Latest: latest(seen)}
	for _, deployment := range seen {
		routing.Deployments[deployment.ID] = deployment
	}
	return routing, err
}

func (r *simulatedRestate) Scan(context.Context) (*restate.Scan, error) {
	time.Sleep(2 * time.Microsecond)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.scans.Add(1)
	seen, err := r.view()
	scan := &restate.Scan{Known: map[string]bool{}, Latest: latest(seen), Pinned: map[string]int64{}, Running: map[string]int64{}, Unpinned: map[string]int64{}}
	for _, deployment := range seen {
		scan.Known[deployment.ID] = true
	}
	for _, i := range r.invocations {
		switch {
		case time.Now().Before(r.blankUntil):
		case i.pinned:
			scan.Pinned[i.on]++
		default:
			scan.Unpinned[i.service]++
			scan.Running[i.on]++
		}
	}
	return scan, err
}

// change runs a function while no read does.
func (r *simulatedRestate) change(change func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change()
}

func (r *simulatedRestate) find(match func(restate.Deployment) bool) restate.Deployment {
	if at := slices.IndexFunc(r.deployments, match); at >= 0 {
		return r.deployments[at]
	}
	return restate.Deployment{}
}

func (r *simulatedRestate) byID(id string) restate.Deployment {
	return r.find(func(d restate.Deployment) bool { return d.ID == id })
}

func (r *simulatedRestate) without(id string) []restate.Deployment {
	return slices.DeleteFunc(slices.Clone(r.deployments), func(d restate.Deployment) bool { return d.ID == id })
}

// write replaces the deployments, which reads show only after lag.
func (r *simulatedRestate) write(deployments []restate.Deployment, lag time.Duration) {
	r.change(func() {
		if lag > 0 && !time.Now().Before(r.lagUntil) {
			r.lagging, r.lagUntil = r.deployments, time.Now().Add(lag)
		}
		r.deployments = deployments
	})
}

func (r *simulatedRestate) register(url string, services []string, force bool, lag time.Duration) restate.Deployment {
	deployment := r.find(func(d restate.Deployment) bool { return d.URL == url })
	if deployment.ID != "" && !force {
		return deployment
	}
	if deployment.ID == "" {
		r.ids++
		deployment = restate.Deployment{ID: fmt.Sprint("dp_", r.ids), URL: url, Services: services}
	}
	r.write(append(r.without(deployment.ID), deployment), lag)
	return deployment
}

// Tally finds every invocation failing that was sent to a bad version.
func (r *simulatedRestate) Tally(_ context.Context, cohorts []restate.Cohort) ([]restate.Tally, error) {
	time.Sleep(3 * time.Microsecond)
	r.mu.Lock()
	defer r.mu.Unlock()
	_, err := r.view()
	tallies := make([]restate.Tally, len(cohorts))
	for i, cohort := range cohorts {
		if tallies[i].Total = 10; r.byID(cohort.ID).URL == badVersion {
			tallies[i].Failing = 10
		}
	}
	return tallies, err
}
