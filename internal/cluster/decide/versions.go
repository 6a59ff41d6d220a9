package decide

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// markVolumes notes on each volume whether the cluster needs it, and the newest version that has run on it.
// Such marks stay with the data.
func markVolumes(seen Observed, state nodes.State) action.List {
	var actions action.List
	for _, claim := range seen.volumes() {
		membership, version := state.MembershipOf(volumeOf(seen, claim)), newestVersion(seen, claim)
		if membership == membershipOf(claim) && version == claim.Annotations[meta.VersionAnnotation] {
			continue
		}
		actions = append(actions, action.Edit(claim, func(claim *corev1.PersistentVolumeClaim) {
			kube.SetAnnotation(claim, meta.MembershipAnnotation, string(membership))
			kube.SetAnnotation(claim, meta.VersionAnnotation, version)
		})...)
	}
	return actions
}

// checkVersion stalls an image that cannot open one of the volumes.
func checkVersion(seen Observed, state nodes.State) result.Result {
	image, live := seen.Cluster.Spec.Compute.Image, seen.StatefulSet
	if state.Spec.SkipVersionCheck || (live != nil && imageOf(live.Spec.Template.Spec) == image) {
		return result.Result{}
	}
	var ran []string
	for _, claim := range seen.volumes() {
		if build.OrdinalOf(claim) < max(state.Wanted, state.Live) {
			ran = append(ran, newestVersion(seen, claim))
		}
	}
	return nodes.CheckUpgrade(ran, image)
}

func newestVersion(seen Observed, claim *corev1.PersistentVolumeClaim) string {
	noted := claim.Annotations[meta.VersionAnnotation]
	return cmp.Or(nodes.Newer(noted, runningVersion(seen, build.OrdinalOf(claim))), noted)
}

// runningVersion gives "" unless a node is known to have started.
func runningVersion(seen Observed, ordinal int32) string {
	live := seen.StatefulSet
	if live == nil || ordinal >= *live.Spec.Replicas {
		return ""
	}
	spec := live.Spec.Template.Spec
	if len(seen.Nodes.Pods) == 0 {
		status := live.Status
		isRolled := status.UpdatedReplicas == status.Replicas && status.CurrentRevision == status.UpdateRevision
		if status.ObservedGeneration == live.Generation && status.ReadyReplicas > 0 && isRolled {
			return nodes.VersionOf(imageOf(spec))
		}
		return ""
	}

	pod := seen.Nodes.Pods[ordinal]
	if member := seen.Nodes.Member(pod.Name); member != nil && member.Version != "" {
		return member.Version
	}
	if !pod.Ready {
		return ""
	}
	if listed := seen.pod(pod.Name); listed != nil {
		spec = listed.Spec
	}
	return nodes.VersionOf(imageOf(spec))
}

func imageOf(pod corev1.PodSpec) string { return pod.Containers[0].Image }
