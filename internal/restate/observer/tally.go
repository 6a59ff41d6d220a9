package observer

import (
	"context"
	"time"

	"github.com/restate-gitops/restate-operator/internal/restate"
)

// tallyInterval is the pace of tallies, which run only while some version is being analysed.
const tallyInterval = 2 * time.Second

func (e *endpoint) tallyDue() (time.Time, bool) {
	l := &e.tallies
	wanted := len(e.cohorts()) > 0
	if !wanted {
		e.tallied = nil
	}
	if l.err != nil {
		return l.retryAt(), wanted
	}
	return l.began.Add(max(tallyInterval, scanShare*l.took)), wanted
}

type analysed struct {
	subscription *subscription
	target       Target
}

func (e *endpoint) cohorts() map[analysed]restate.Cohort {
	cohorts := map[analysed]restate.Cohort{}
	for _, s := range e.subscriptions {
		for i, facts := range s.reported {
			target := s.Targets[i]
			if target.Analysis.Since > 0 && facts.ID != "" {
				cohorts[analysed{s, target}] = restate.Cohort{ID: facts.ID, Services: facts.Serves(), Criteria: target.Analysis}
			}
		}
	}
	return cohorts
}

func (e *endpoint) tally(ctx context.Context) {
	var asked []analysed
	var cohorts []restate.Cohort
	e.pool.mu.Lock()
	for key, cohort := range e.cohorts() {
		asked = append(asked, key)
		cohorts = append(cohorts, cohort)
	}
	e.pool.mu.Unlock()
	if len(asked) == 0 {
		return
	}
	began := time.Now()
	tallies, err := e.admin.Tally(ctx, cohorts)

	e.pool.mu.Lock()
	defer e.pool.mu.Unlock()
	e.tallies.record(began, time.Now(), err)
	earlier := e.tallied
	e.tallied = map[analysed]restate.Tallies{}
	for i, key := range asked {
		// A nil tally comes from a node that does not know the deployment. It is not a count of zero.
		if err == nil && tallies[i] != nil {
			e.tallied[key] = restate.Tallies{Last: *tallies[i], Previous: earlier[key].Last, At: began}
		}
	}
	e.enqueueChanged()
}

func (s *subscription) talliesOf(e *endpoint, target Target) restate.Tallies {
	if e.tallies.broken() {
		return restate.Tallies{Err: e.tallies.err}
	}
	// A commit that shortens the window must not be judged by a count from before it.
	if tallies := e.tallied[analysed{s, target}]; !tallies.At.Before(s.routingAfter) {
		return tallies
	}
	return restate.Tallies{}
}
