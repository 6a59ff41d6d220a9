package cloudenv

import (
	"context"

	"github.com/fluxcd/pkg/runtime/conditions"
	appsv1 "k8s.io/api/apps/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// awaitPods blocks until all of the tunnel's pods are up to date and available, and says why one is not.
func awaitPods(ctx context.Context, r *request, tunnel *appsv1.Deployment) result.Result {
	desired, status := *tunnel.Spec.Replicas, tunnel.Status
	isRolledOut := status.UpdatedReplicas >= desired && status.Replicas <= status.UpdatedReplicas
	if status.ObservedGeneration >= tunnel.Generation && isRolledOut && status.AvailableReplicas >= desired {
		return result.Result{}
	}

	waiting := result.Wait(meta.TunnelNotAvailable,
		"Waiting for the %d pods of %s to be up to date and available", desired, kube.Describe(tunnel))
	ready := conditions.Get(r.Stored, meta.ReadyCondition)
	if !conditions.IsFalse(r.Stored, meta.ReadyCondition) || r.NewGeneration() {
		return waiting.RequeueAfter(diagnose.FirstLook)
	}
	// The pods only add detail to a message, which is worth giving without them too.
	pods, _ := r.Evidence(ctx, diagnose.OfDeployment(tunnel))
	waiting = pods.First(r.Now).AddTo(waiting, ready.Message)
	return waiting.RequeueAfter(diagnose.NextLook(r.Now.Sub(ready.LastTransitionTime.Time)))
}
