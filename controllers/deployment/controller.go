// Package deployment reconciles RestateDeployments: it runs, registers, drains and removes their versions.
//
// A reconcile observes (the observe*.go files), lets package rollout decide, acts (act.go) and reports.
// This package holds no rule of its own.
package deployment

import (
	"context"

	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/rollout"
	"github.com/restate-gitops/restate-operator/internal/reconciler"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate/admin"
	"github.com/restate-gitops/restate-operator/internal/restate/observer"
)

// Settings are the operator's flags that this controller needs.
type Settings struct {
	ClusterDNS      string
	Dialer          *admin.Dialer
	SnapshotSecrets bool
}

type request = reconciler.Request[*v1beta1.RestateDeployment]

// controller holds what lasts between reconciles. None of it is needed after a crash.
type controller struct {
	settings   Settings
	sources    sources
	secrets    *cache.Secrets
	configMaps *cache.AllConfigMaps
	observers  *observer.Pool
	memories   reconciler.Memories[memory]
	desired    recentlyDesired
}

// Reconcile rolls out the version that the spec describes. Old versions drain whatever becomes of that.
func (c *controller) Reconcile(ctx context.Context, r *request) result.Result {
	return c.run(ctx, r, rollout.Decide)
}

// Finalize removes the versions as the deletePolicy says.
func (c *controller) Finalize(ctx context.Context, r *request) result.Result {
	return c.run(ctx, r, rollout.DecideDeletion)
}

// Deadline gives each rollout the time that its spec allows.
func (c *controller) Deadline(d *v1beta1.RestateDeployment) reconciler.Deadline {
	return reconciler.Deadline{Limit: d.Spec.ProgressDeadline(), Attempt: rollout.Attempt(d)}
}

func (c *controller) run(ctx context.Context, r *request, decide func(rollout.Observed) rollout.Plan) result.Result {
	reader, memory := c.newReader(r), c.memories.Of(r.Key)
	memory.offers = rollout.FreshOffers(memory.offers, r.Object, r.Now)
	seen, err := reader.observe(ctx, rollout.Observed{
		Deployment: r.Object, InBackground: r.IsStandIn, Now: r.Now,
		Receipts: memory.receipts, Offers: memory.offers, NextMove: memory.nextMove,
		Answers: rollout.Answers{Readings: memory.readings},
	})
	if err != nil {
		return result.Of(err)
	}
	c.desired.Add(r.Key, seen.Desired)

	plan := decide(seen.Observed)
	for len(plan.Questions) > 0 {
		if seen.Answers, err = reader.answer(ctx, seen, plan.Questions); err != nil {
			return result.Of(err)
		}
		plan = decide(seen.Observed)
	}
	memory.readings = rollout.OpenReadings(seen.Observed)

	failures := actor{request: r, seen: seen, observers: c.observers, memory: memory}.carryOut(ctx, plan)
	reader.releaseUnread()

	summary := rollout.Report(seen.Observed, plan, failures)
	r.Object.Status = summary.Status
	r.RecordAll(summary.Events)
	return summary.Result
}

func (c *controller) newReader(r *request) reader {
	return reader{
		Reader: r.Reader, key: r.Key, settings: c.settings, sources: c.sources, restate: c.observers,
		secrets: c.secrets.Lease(r.Key), configMaps: c.configMaps.Lease(r.Key), earlier: c.desired.get(r.Key),
	}
}

// Forget ends the object's watches, and its questions to Restate.
func (c *controller) Forget(key types.NamespacedName) {
	c.observers.Follow(key, nil)
	c.secrets.Release(key)
	c.configMaps.Release(key)
	c.memories.Forget(key)
	c.desired.Remove(key)
}
