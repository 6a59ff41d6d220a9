package observer

import (
	"context"
	"time"

	"github.com/restate-gitops/restate-operator/internal/restate"
)

// tallyGap is the pace of tallies, which run only while some version is being analysed.
const tallyGap = 2 * time.Second

// Tallies are the last two counts of a target's own invocations, with no failure between them or since.
type Tallies struct {
	Last, Previous restate.Tally
	// At is when the last began, or zero.
	At  time.Time
	Err error
}

func (e *endpoint) tallyDue() (time.Time, bool) {
	l, wanted := &e.tallies, len(e.cohorts()) > 0
	if !wanted {
		e.tallied = nil
	}
	if l.err != nil {
		return l.retryAt(), wanted
	}
	return l.began.Add(max(tallyGap, scanShare*l.took)), wanted
}

type analysed struct {
	subscription *subscription
	target       Target
}

func (e *endpoint) cohorts() map[analysed]restate.Cohort {
	cohorts := map[analysed]restate.Cohort{}
	for _, s := range e.subscriptions {
		for i, facts := range s.told {
			if target := s.Targets[i]; target.AnalysedSince > 0 && facts.ID != "" {
				cohorts[analysed{s, target}] = restate.Cohort{ID: facts.ID, Services: facts.Serves(), Since: time.Unix(target.AnalysedSince, 0)}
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
		asked, cohorts = append(asked, key), append(cohorts, cohort)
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
	e.tallied = map[analysed]Tallies{}
	for i, key := range asked {
		if err == nil {
			e.tallied[key] = Tallies{Last: tallies[i], Previous: earlier[key].Last, At: began}
		}
	}
	e.tell()
}

func (s *subscription) talliesOf(e *endpoint, target Target) Tallies {
	if e.tallies.broken() {
		return Tallies{Err: e.tallies.err}
	}
	return e.tallied[analysed{s, target}]
}
