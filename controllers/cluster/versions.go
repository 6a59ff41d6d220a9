package cluster

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/apply"
	build "github.com/restate-gitops/restate-operator/internal/build/cluster"
	"github.com/restate-gitops/restate-operator/internal/nodes"
	"github.com/restate-gitops/restate-operator/internal/outcome"
)

// checkVersion notes on each volume the newest version that has run on it, and objects to an image that cannot open one.
func (p *pass) checkVersion(ctx context.Context) (outcome.Outcome, error) {
	var ran []string
	for _, claim := range p.claims() {
		ordinal := build.OrdinalOf(claim)
		newest := nodes.Newer(claim.Annotations[meta.VersionAnnotation], p.runningVersion(ordinal))
		if newest == "" {
			continue
		}
		if err := p.markVolume(ctx, claim, meta.VersionAnnotation, newest); err != nil {
			return proceed(err)
		}
		if ordinal < max(p.wantedNodes(), p.build.LiveNodes) {
			ran = append(ran, newest)
		}
	}
	image := p.Object.Spec.Compute.Image
	if p.Object.Spec.Cluster.SkipVersionCheck || (p.live != nil && p.live.Spec.Template.Spec.Containers[0].Image == image) {
		return proceed(nil)
	}
	return nodes.CheckUpgrade(ran, image), nil
}

// runningVersion gives "" unless a node is known to have started.
func (p *pass) runningVersion(ordinal int32) string {
	if p.live == nil || ordinal >= p.build.LiveNodes {
		return ""
	}
	if len(p.seen.Pods) == 0 {
		if status := p.live.Status; status.ObservedGeneration == p.live.Generation && status.ReadyReplicas > 0 && status.UpdatedReplicas == status.Replicas &&
			status.CurrentRevision == status.UpdateRevision {
			return nodes.VersionOf(p.live.Spec.Template.Spec.Containers[0].Image)
		}
		return ""
	}
	var reported, tagged string
	if member := p.seen.Member(nodes.Name(ordinal)); member != nil {
		reported = member.Version
	}
	if seen := p.seen.Pods[ordinal]; seen.Ready {
		spec := p.live.Spec.Template.Spec
		if pod := p.pod(seen.Name); pod != nil {
			spec = pod.Spec
		}
		tagged = nodes.VersionOf(spec.Containers[0].Image)
	}
	return cmp.Or(reported, tagged)
}

// markVolume sets an annotation on a node's volume, or removes it if the value is empty. Such marks stay with the data.
func (p *pass) markVolume(ctx context.Context, claim *corev1.PersistentVolumeClaim, key, value string) error {
	_, err := apply.Amend(ctx, p.Writer, claim, func(claim *corev1.PersistentVolumeClaim) { apply.SetAnnotation(claim, key, value) })
	return err
}
