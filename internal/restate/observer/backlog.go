package observer

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/internal/metrics"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// backlogInterval is the pace at which a HorizontalPodAutoscaler reads its metrics.
const backlogInterval = 15 * time.Second

func (e *endpoint) backlogDue() (time.Time, bool) {
	l, wanted := &e.backlogs, false
	for _, s := range e.subscriptions {
		wanted = wanted || (s.Backlog && s.servesAny())
	}
	if !wanted {
		e.backlog = nil
	}
	if l.err != nil {
		return l.retryAt(), wanted
	}
	return l.began.Add(max(backlogInterval, scanShare*l.took)), wanted
}

func (s *subscription) servesAny() bool {
	for _, facts := range s.reported {
		if len(facts.Serves()) > 0 {
			return true
		}
	}
	return false
}

func (e *endpoint) countBacklog(ctx context.Context) {
	began := time.Now()
	rows, err := e.admin.Backlogs(ctx)

	e.pool.mu.Lock()
	defer e.pool.mu.Unlock()
	e.backlogs.record(began, time.Now(), err)
	// A count that is not known must not read as zero, or an autoscaler would remove the pods.
	e.backlog = nil
	if err == nil {
		e.backlog = map[string][]restate.Backlog{}
		for _, row := range rows {
			e.backlog[row.Service] = append(e.backlog[row.Service], row)
		}
	}
}

// CollectBacklogs reports the work of each service that the version which it is routed to is to do.
func (p *Pool) CollectBacklogs(gauge metrics.Gauge) {
	type service struct {
		object types.NamespacedName
		name   string
	}
	counts := map[service]restate.Backlog{}
	p.mu.Lock()
	for _, e := range p.endpoints {
		for object, s := range e.subscriptions {
			if !s.Backlog || e.backlog == nil {
				continue
			}
			for _, facts := range s.reported {
				for _, name := range facts.Serves() {
					counts[service{object, name}] = backlogOf(e.backlog[name], facts.ID)
				}
			}
		}
	}
	p.mu.Unlock()

	for key, count := range counts {
		gauge(metrics.Backlog, float64(count.Running), key.object.Namespace, key.object.Name, key.name, "running")
		gauge(metrics.Backlog, float64(count.Due), key.object.Namespace, key.object.Name, key.name, "due")
	}
}

// backlogOf leaves out the work that is pinned to other deployments, since more pods of this one would not help it.
func backlogOf(rows []restate.Backlog, deployment string) (sum restate.Backlog) {
	for _, row := range rows {
		if row.Deployment == "" || row.Deployment == deployment {
			sum.Running, sum.Due = sum.Running+row.Running, sum.Due+row.Due
		}
	}
	return sum
}
