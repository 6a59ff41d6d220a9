package cluster

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/apply"
	build "github.com/restate-gitops/restate-operator/internal/build/cluster"
	"github.com/restate-gitops/restate-operator/internal/outcome"
)

func (p *pass) findStatefulSet(ctx context.Context) (outcome.Outcome, error) {
	desired := p.build.StatefulSet()
	found, err := p.Writer.Current(ctx, desired)
	if p.live, _ = found.(*appsv1.StatefulSet); p.live == nil {
		return proceed(err)
	}
	if !apply.Ours(p.live, desired) {
		return proceed(apply.Conflict(p.live))
	}
	p.build.LiveNodes, p.surveyedGeneration = *p.live.Spec.Replicas, p.live.Status.ObservedGeneration
	return proceed(nil)
}

func (p *pass) ensureStatefulSet(ctx context.Context) (_ outcome.Outcome, err error) {
	recreating := outcome.Wait(meta.StatefulSetRecreating, "Recreating the StatefulSet around its running pods")
	desired, live := p.build.StatefulSet(), p.live
	note, handingOver := p.handover()
	if live == nil && handingOver {
		p.build.LiveNodes = note.Nodes
	}
	// Dropping a count that we have applied would reset it to 1.
	if allowed := p.allowedNodes(); desired.Spec.Replicas != nil || (live != nil && apply.Applied(live, "spec", "replicas")) {
		desired.Spec.Replicas = &allowed
	}
	recreate := false
	if live != nil {
		if live.DeletionTimestamp != nil {
			return recreating, nil
		}
		if handingOver {
			if err := p.completeHandover(ctx, note, live); err != nil {
				return proceed(err)
			}
		}
		p.keepVolumes(desired, live)
		recreate = p.reconcileClaimTemplate(desired, live)
	}

	// Holding tries an apply, which a changed claim template would fail.
	claims := desired.Spec.VolumeClaimTemplates
	if recreate {
		desired.Spec.VolumeClaimTemplates = live.Spec.VolumeClaimTemplates
	}
	template := func(set *appsv1.StatefulSet) *corev1.PodTemplateSpec { return &set.Spec.Template }
	if err := apply.HoldTemplate(ctx, p.process.Client, desired, live, template, p.build.KeepPlainCombine); err != nil {
		return proceed(err)
	}
	if err := p.holdPods(ctx, desired); err != nil {
		return proceed(err)
	}
	desired.Spec.VolumeClaimTemplates = claims

	if recreate {
		return recreating, p.dissolve(ctx, desired, p.live)
	}
	if live == nil && handingOver {
		note.inheritInto(desired)
	}
	p.live, err = apply.Apply(ctx, p.Writer, desired)
	return proceed(err)
}

// keepVolumes overrules a hand-set policy under which the volumes would go with the StatefulSet.
func (p *pass) keepVolumes(desired, live *appsv1.StatefulSet) {
	policy := live.Spec.PersistentVolumeClaimRetentionPolicy
	if policy != nil && policy.WhenDeleted == appsv1.DeletePersistentVolumeClaimRetentionPolicyType && p.build.DeletionPolicy() == v1.Retain {
		desired.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{
			WhenDeleted: appsv1.RetainPersistentVolumeClaimRetentionPolicyType,
		}
	}
}

func (p *pass) checkReadiness(context.Context) (outcome.Outcome, error) {
	return build.Readiness(p.live, p.claims()), nil
}
