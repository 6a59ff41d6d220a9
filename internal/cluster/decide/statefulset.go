package decide

import (
	appsv1 "k8s.io/api/apps/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

var recreating = result.Wait(meta.StatefulSetRecreating, "Recreating the StatefulSet around its running pods. "+
	"If that lasts, check its finalizers, and that Kubernetes' garbage collector runs")

// decideStatefulSet stops unless the StatefulSet exists, and is as it should be.
func decideStatefulSet(seen Observed, state nodes.State, storage storagePlan) step {
	live := seen.StatefulSet
	saved, isRecreating := recreateStateOf(seen.headless())
	switch {
	case live == nil:
		desired := desiredStatefulSet(seen, state)
		kube.SetAnnotation(desired, meta.TemplateDigestAnnotation, kube.TemplateDigest(&desired.Spec.Template))
		if isRecreating {
			saved.restoreInto(desired)
		}
		return blocked(requeueNow, action.Apply{Object: desired})
	case live.DeletionTimestamp != nil:
		return blocked(recreating)
	case isRecreating:
		return finishRecreation(seen, saved)
	case seen.Answers.Held == nil:
		return ask(AskHeld{Desired: withClaimTemplateOf(live, desiredStatefulSet(seen, state))})
	case seen.Answers.Held.Err != nil:
		return blocked(result.Of(seen.Answers.Held.Err))
	}

	desired := seen.Answers.Held.StatefulSet
	return holdPods(seen, state, desired).then(func() step {
		if !storage.recreate {
			return do(action.Apply{Object: desired, Invalidates: true})
		}
		successor := desired.DeepCopy()
		successor.Spec.VolumeClaimTemplates = seen.Builder().StatefulSet().Spec.VolumeClaimTemplates
		return orphanDeleteStatefulSet(seen, successor)
	})
}

func desiredStatefulSet(seen Observed, state nodes.State) *appsv1.StatefulSet {
	builder, live := seen.Builder(), seen.StatefulSet
	desired := builder.StatefulSet()
	// Dropping a count that we have applied would reset it to 1.
	if desired.Spec.Replicas != nil || (live != nil && kube.Applied(live, "spec", "replicas")) {
		desired.Spec.Replicas = new(state.AllowedNodes())
	}
	if live != nil && takesVolumesAlong(live) && builder.DeletionPolicy() == v1.Retain {
		desired.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{
			WhenDeleted: appsv1.RetainPersistentVolumeClaimRetentionPolicyType,
		}
	}
	return desired
}

// takesVolumesAlong finds a hand-set policy under which the volumes would be deleted with the StatefulSet.
func takesVolumesAlong(live *appsv1.StatefulSet) bool {
	policy := live.Spec.PersistentVolumeClaimRetentionPolicy
	return policy != nil && policy.WhenDeleted == appsv1.DeletePersistentVolumeClaimRetentionPolicyType
}

// withClaimTemplateOf gives desired the claim template that is there, since the API server refuses any other.
func withClaimTemplateOf(live, desired *appsv1.StatefulSet) *appsv1.StatefulSet {
	if len(live.Spec.VolumeClaimTemplates) == 0 {
		desired.Spec.VolumeClaimTemplates = nil
		return desired
	}
	want, have := &desired.Spec.VolumeClaimTemplates[0].Spec, live.Spec.VolumeClaimTemplates[0].Spec
	want.Resources, want.StorageClassName = have.Resources, have.StorageClassName
	want.VolumeAttributesClassName = have.VolumeAttributesClassName
	return desired
}
