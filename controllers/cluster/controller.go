// Package cluster reconciles RestateClusters.
//
// A reconcile observes (the observe*.go files), lets package decide decide, acts (act.go) and reports.
// This package holds no rule of its own.
package cluster

import (
	"context"
	"crypto/tls"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/cluster/decide"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate/admin"
	"github.com/restate-gitops/restate-operator/internal/restate/node"
)

// Settings are the operator's flags that this controller needs.
type Settings struct {
	build.Settings
	ClusterDNS string
	Dialer     *admin.Dialer
	// DialNode gets no TLS configuration for a port that is called in plain text.
	DialNode func(address string, config *tls.Config) node.Client
}

type request = reconciler.Request[*v1.RestateCluster]

// controller holds what lasts between reconciles. None of it is needed after a crash.
type controller struct {
	settings   Settings
	sources    sources
	secrets    *cache.Secrets
	configMaps *cache.ConfigMaps
	memories   reconciler.Memories[memory]
}

// Reconcile brings the children and the nodes one step closer to the spec.
func (c *controller) Reconcile(ctx context.Context, r *request) result.Result {
	reader, memory := c.newReader(r), c.memories.Of(r.Key)
	seen, err := reader.observeData(ctx, r.Object, r.Now)
	if err != nil {
		return result.Of(err)
	}
	dial := dialer{settings: c.settings, builder: build.Builder{Cluster: r.Object, Settings: c.settings.Settings}}
	dial.tls, seen.ClientCertificateErr = reader.clientCertificate(ctx, dial.builder)
	seen, err = reader.observeRest(ctx, seen, dial)
	if err != nil {
		return c.actAndReport(ctx, r, dial, seen, decide.OnlyProtection(seen, err))
	}
	memory.startGeneration(r.Object.Generation)
	seen.Steady = memory.steadyFor(seen.Nodes.Progress(), r.Now)
	seen.Progressed = memory.reach(seen.Nodes.Milestones())
	seen.CanaryRetry, seen.SentAttributes = memory.canaryRetry, memory.sentAttributes

	plan := decide.Reconcile(seen)
	for plan.Question != nil {
		seen.Answers, err = reader.answer(ctx, seen, plan.Question)
		if err != nil {
			return c.actAndReport(ctx, r, dial, seen, decide.OnlyProtection(seen, err))
		}
		plan = decide.Reconcile(seen)
	}
	res := c.actAndReport(ctx, r, dial, seen, plan)
	if !res.Blocks() {
		// Whatever goes wrong next, getting back to here is progress.
		memory.milestones = nil
	}
	return res
}

// Deadline gives each generation the time that its spec allows.
func (c *controller) Deadline(cluster *v1.RestateCluster) reconciler.Deadline {
	return reconciler.Deadline{Limit: cluster.Spec.ProgressDeadline(), Attempt: fmt.Sprint(cluster.Generation)}
}

// Finalize keeps or deletes the data. The garbage collector takes the other children.
func (c *controller) Finalize(ctx context.Context, r *request) result.Result {
	seen, err := c.newReader(r).observeDeletion(ctx, r.Object, r.Now)
	if err != nil {
		return result.Of(err)
	}
	// A deletion calls no node.
	return c.actAndReport(ctx, r, dialer{}, seen, decide.Deletion(seen))
}

func (c *controller) actAndReport(
	ctx context.Context, r *request, dial dialer, seen decide.Observed, plan decide.Plan,
) result.Result {
	failures := actor{request: r, dial: dial, memory: c.memories.Of(r.Key)}.carryOut(ctx, plan)
	summary := decide.Report(seen, plan, failures)
	r.Object.Status = summary.Status
	return summary.Result
}

// ReportSuspended warns of a namespace that a deletion would take along.
func (c *controller) ReportSuspended(r *request) {
	seen := decide.Observed{Cluster: r.Object, Namespace: cache.Get[corev1.Namespace](r.Cache, "", r.Key.Name)}
	if warning, needed := decide.WhileSuspended(seen); needed {
		kube.SetCondition(r.Object, warning, r.Now)
	}
}

// Forget ends the object's watches of Secrets and ConfigMaps, and drops its clocks.
func (c *controller) Forget(key types.NamespacedName) {
	c.secrets.Release(key)
	c.configMaps.Release(key)
	c.memories.Forget(key)
}

func (c *controller) newReader(r *request) reader {
	return reader{
		Reader: r.Reader, settings: c.settings.Settings, sources: c.sources,
		secrets: c.secrets.Lease(r.Key), configMaps: c.configMaps.Lease(r.Key),
	}
}
