package decide

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// markVolumes notes on each volume whether the cluster needs it, the newest version that has run on it, and
// the name of its Restate cluster. Such marks stay with the data.
func markVolumes(seen Observed, state nodes.State) action.List {
	var actions action.List
	for _, claim := range seen.volumes() {
		membership, version := state.MembershipOf(volumeOf(seen, claim)), newestVersion(seen, claim)
		name, noted := clusterNameOn(seen, claim), claim.Annotations
		if membership == membershipOf(claim) && version == noted[meta.VersionAnnotation] &&
			name == noted[meta.ClusterNameAnnotation] {
			continue
		}
		actions = append(actions, action.Edit(claim, func(claim *corev1.PersistentVolumeClaim) {
			kube.SetAnnotation(claim, meta.MembershipAnnotation, string(membership))
			kube.SetAnnotation(claim, meta.VersionAnnotation, version)
			kube.SetAnnotation(claim, meta.ClusterNameAnnotation, name)
		})...)
	}
	return actions
}

// checkVersion stalls an image that cannot open one of the volumes.
func checkVersion(seen Observed, state nodes.State) result.Result {
	image, live := seen.Cluster.Spec.Compute.Image, seen.StatefulSet
	if state.Spec.SkipVersionCheck || (live != nil && nodes.SameRelease(build.ImageOf(live.Spec.Template.Spec), image)) {
		return result.Result{}
	}
	var ran []string
	for _, claim := range seen.volumes() {
		if build.OrdinalOf(claim) < max(state.Wanted, state.Live) {
			ran = append(ran, newestVersion(seen, claim))
		}
	}
	return nodes.CheckUpgrade(ran, image, seen.Builder().EnablesVQueues())
}

// specVersion returns the version of Restate that the spec's image has. A tag that names none is known only once the
// nodes run it.
func specVersion(seen Observed) restate.Version {
	tagged := seen.Builder().TaggedVersion()
	if tagged != "" || seen.StatefulSet == nil || !IsSettled(seen.StatefulSet) {
		return tagged
	}
	return restate.Version(runningVersion(seen, 0))
}

// checkServerOptions is for a cluster that is in no other trouble. Deployments roll out in spite of it.
func checkServerOptions(seen Observed) result.Result {
	if seen.liveNodes() == 0 {
		return result.Result{}
	}
	return seen.Builder().CheckServerOptions(specVersion(seen))
}

func newestVersion(seen Observed, claim *corev1.PersistentVolumeClaim) string {
	noted := claim.Annotations[meta.VersionAnnotation]
	return cmp.Or(nodes.Newer(noted, runningVersion(seen, build.OrdinalOf(claim))), noted)
}

// runningVersion gives "" unless a node is known to have started.
func runningVersion(seen Observed, ordinal int32) string {
	member := seen.Nodes.Member(nodes.Name(ordinal))
	if ordinal < seen.liveNodes() && member != nil && member.Version != "" {
		return member.Version
	}
	if spec := readySpec(seen, ordinal); spec != nil {
		return nodes.VersionOf(build.ImageOf(*spec))
	}
	return ""
}

// readySpec returns the spec of a node's pod if that is ready, and so has opened its volume.
func readySpec(seen Observed, ordinal int32) *corev1.PodSpec {
	live := seen.StatefulSet
	if live == nil || ordinal >= *live.Spec.Replicas {
		return nil
	}
	if IsSettled(live) {
		return &live.Spec.Template.Spec
	}
	if pod := seen.pod(nodes.Name(ordinal)); pod != nil && diagnose.IsReady(*pod) {
		return &pod.Spec
	}
	return nil
}

// checkClusterName stalls a name under which Restate would refuse to open one of the volumes.
func checkClusterName(seen Observed, state nodes.State) result.Result {
	wanted := build.ClusterNameOf(seen.Builder().StatefulSet().Spec.Template.Spec)
	for _, claim := range seen.volumes() {
		name := clusterNameOn(seen, claim)
		if name != "" && wanted != "" && name != wanted && build.OrdinalOf(claim) < max(state.Wanted, state.Live) {
			return result.Stall(meta.InvalidSpec,
				"The volumes hold the data of the Restate cluster %q, and Restate cannot open that as %q. "+
					"Set spec.clusterName to %q. The pods stay as they are meanwhile", name, wanted, name)
		}
	}
	return result.Result{}
}

// clusterNameOn returns the name of the Restate cluster whose data a volume has, or "" if none is known.
func clusterNameOn(seen Observed, claim *corev1.PersistentVolumeClaim) string {
	if spec := readySpec(seen, build.OrdinalOf(claim)); spec != nil {
		return build.ClusterNameOf(*spec)
	}
	return claim.Annotations[meta.ClusterNameAnnotation]
}
