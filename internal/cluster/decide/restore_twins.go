package decide

import (
	"encoding/json"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// This file keeps two clusters from sharing invocations or a snapshot destination.

// checkOriginal stalls a restore beside a cluster with the same invocations. Both would run them.
func checkOriginal(seen Observed) result.Result {
	from := seen.RestoreSource()
	if seen.Cluster.Spec.IsDrill() {
		return result.Result{}
	}
	const advice = "and both would run the same invocations against the services. " +
		"Delete it, or set its spec.compute.replicas to 0. For a drill, create this cluster with spec.restore.isolated"
	for _, other := range seen.Clusters {
		source := build.Builder{Cluster: other}.Source()
		isRestored := other.Status.Restore != nil && source.ClusterName == from.Spec.Contents.Source.ClusterName
		if other.Name != seen.Cluster.Name && runsInvocations(other) && (other.Name == from.Spec.Cluster || isRestored) {
			return build.RefuseRestore("RestateCluster %s still runs, %s", other.Name, advice)
		}
	}
	if pods := seen.Restore.OriginalPods; len(pods) > 0 {
		return result.Wait(meta.Restoring,
			"Waiting for the original's pod %s/%s to stop, or both would run the same invocations",
			pods[0].Namespace, pods[0].Name)
	}
	return result.Result{}
}

// checkDestination looks for any cluster that is known to have written to the spec's snapshot destination.
func checkDestination(seen Observed) (refusal result.Result) {
	builder := seen.Builder()
	if seen.restoreMark() != nil {
		return refusal
	}
	for _, other := range seen.Clusters {
		if other.Name != seen.Cluster.Name && other.Status.VolumeBytes > 0 {
			used := build.Builder{Cluster: other}.Destination()
			refusal = result.First(refusal, builder.CheckDestination("RestateCluster "+other.Name, used))
		}
	}
	for _, b := range seen.Backups {
		if contents := b.Spec.Contents; contents != nil {
			used := contents.Source.SnapshotDestination
			refusal = result.First(refusal, builder.CheckDestination("the cluster of RestateBackup "+b.Name, used))
		}
		for used, by := range restoredTo(b) {
			if by != seen.Cluster.UID {
				refusal = result.First(refusal, builder.CheckDestination("an earlier restore of RestateBackup "+b.Name, used))
			}
		}
	}
	return refusal
}

// restoredTo returns the destinations that restores of a backup have used, each with the UID of its cluster.
func restoredTo(b *v1alpha1.RestateBackup) map[string]types.UID {
	used := map[string]types.UID{}
	_ = json.Unmarshal([]byte(b.Annotations[meta.RestoredToAnnotation]), &used) // Most backups have none.
	return used
}

// checkTwin keeps a stopped cluster from starting while another runs on the same data, such as one restored from it.
func checkTwin(seen Observed) step {
	starts := seen.liveNodes() == 0 && ptr.Deref(seen.Cluster.Spec.Compute.Replicas, 0) > 0 && len(seen.volumes()) > 0
	if !starts || seen.Cluster.Spec.IsDrill() {
		return step{}
	}
	for _, other := range seen.Clusters {
		isTwin := (other.Status.Restore != nil || seen.restoreMark() != nil) &&
			build.Builder{Cluster: other}.Source().ClusterName == seen.Builder().Source().ClusterName
		if other.Name != seen.Cluster.Name && isTwin && runsInvocations(other) && other.Status.VolumeBytes > 0 {
			return blocked(build.RefuseRestore("RestateCluster %s runs on a copy of this cluster's data, and both would run "+
				"the same invocations. Keep spec.compute.replicas at 0 in one of them, or delete one", other.Name).
				RequeueAfter(restoreRecheck))
		}
	}
	return step{}
}

func runsInvocations(cluster *v1.RestateCluster) bool {
	return ptr.Deref(cluster.Spec.Compute.Replicas, 1) > 0 && !cluster.Spec.IsDrill()
}
