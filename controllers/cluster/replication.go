package cluster

import (
	"context"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/nodes"
	"github.com/restate-gitops/restate-operator/internal/outcome"
)

// replicate brings the live replication to the spec's, once the cluster has the nodes for it.
func (p *pass) replicate(ctx context.Context) (outcome.Outcome, error) {
	spec, survey := p.Object.Spec.Cluster, p.seen.Survey
	if sizes := nodes.CheckSizes(spec, p.wantedNodes(), p.seen.Partitions().Total); sizes.Objects() {
		// If it is the nodes that are to go, the shrink says why they cannot.
		p.mismatch = sizes
		return proceed(nil)
	}
	if survey == nil {
		if spec.Replication > 0 && p.unreachable() {
			return outcome.Wait(meta.NodePortUnreachable, "spec.cluster.replication cannot be checked, because the operator cannot ask the nodes on port 5122"), nil
		}
		return proceed(nil)
	}
	next := p.seen.Replicate(spec.Replication)
	if next.Configure {
		if err := p.Confirm(ctx); err != nil {
			return proceed(err)
		}
		if err := p.asked.Replicate(ctx, survey.Configuration, spec.Replication); err != nil {
			return outcome.Fail(meta.Replicating, "%v", err), nil
		}
		p.Note(meta.Replicating, "Set the replication to %d, from %s", spec.Replication, survey.PartitionReplication)
	}
	for _, log := range next.Extend {
		if err := p.asked.ExtendLog(ctx, log); err != nil {
			return outcome.Fail(meta.Replicating, "%v", err), nil
		}
	}
	return next.Report, nil
}
