package deployment

import (
	"context"
	"slices"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/apply"
	"github.com/restate-gitops/restate-operator/internal/build/service"
	"github.com/restate-gitops/restate-operator/internal/watch"
)

// scaledFromOutside reports whether spec.replicas was last set through the scale subresource, as an autoscaler does.
func (p *pass) scaledFromOutside() bool {
	return slices.ContainsFunc(p.Object.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Subresource == "scale" })
}

// autoscale gives a running old version its HorizontalPodAutoscaler, and reports whether it took one away.
func (r replicaSets) autoscale(ctx context.Context, v *tracked) (removed bool, err error) {
	if r.Object.DeletionTimestamp != nil {
		return false, nil
	}
	if r.Object.Spec.Autoscaling == nil {
		return r.removeAutoscaler(ctx, v)
	}
	active := v.verdict.HeldBy == meta.HeldByInvocations || v.verdict.HeldBy == meta.HeldByDroppedRoutes ||
		(v.state() == v1beta1.VersionLatest && !r.scaledFromOutside())
	if !active && r.autoscaler(v) == nil {
		return false, nil
	}
	autoscaler, err := service.Autoscaler(r.Object, v.record)
	if err == nil {
		err = r.Writer.Ensure(ctx, autoscaler, apply.As(meta.AutoscalingManager))
	}
	if err != nil {
		r.Warn(meta.AutoscalingApplyFailed, "%s keeps its pod count: %v", v.name(), err)
		r.retryAfter = retryWarned
	}
	return false, nil
}

// autoscaler finds only the operator's own, since no other is cached.
func (r replicaSets) autoscaler(v *tracked) *autoscalingv2.HorizontalPodAutoscaler {
	return watch.Get[autoscalingv2.HorizontalPodAutoscaler](r.Cache, r.Key.Namespace, v.name())
}

func (r replicaSets) removeAutoscaler(ctx context.Context, v *tracked) (removed bool, err error) {
	autoscaler := r.autoscaler(v)
	if autoscaler == nil {
		return false, nil
	}
	return true, r.Writer.Delete(ctx, autoscaler, metav1.DeletePropagationBackground)
}
