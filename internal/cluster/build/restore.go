package build

import (
	"fmt"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// RefuseRestore returns the stall of a restore that has not begun.
func RefuseRestore(format string, args ...any) result.Result {
	return result.Stall(meta.RestoreRefused, format, args...)
}

// CheckRestore stalls a new cluster whose spec does not fit the backup that it is to start from.
func (b Builder) CheckRestore(from *v1alpha1.RestateBackup) result.Result {
	if from.Spec.Contents == nil {
		return result.Result{}
	}
	spec, contents := b.Cluster.Spec, from.Spec.Contents
	was, is := contents.Source, b.Source()
	var size int64
	for _, volume := range contents.Volumes {
		size = max(size, volume.SizeBytes)
	}
	upgrade := nodes.CheckUpgrade([]string{was.RestateVersion}, spec.Compute.Image, b.EnablesVQueues())

	switch replicas := ptr.Deref(spec.Compute.Replicas, 1); {
	case int(replicas) != len(contents.Volumes):
		return RefuseRestore("RestateBackup %s has the volumes of the %d nodes of %s, and spec.compute.replicas is %d. "+
			"Set it to %[2]d. It can change once the cluster is ready",
			from.Name, len(contents.Volumes), from.Spec.Cluster, replicas)
	case was.ClusterName != "" && is.ClusterName != "" && was.ClusterName != is.ClusterName:
		return RefuseRestore("RestateBackup %s holds the data of the Restate cluster %q, which Restate cannot open as %q. "+
			"Set spec.clusterName to %[2]q", from.Name, was.ClusterName, is.ClusterName)
	case upgrade.Blocks() && !spec.Cluster.SkipVersionCheck:
		return RefuseRestore("spec.compute.image cannot open RestateBackup %s. %s", from.Name, upgrade.Message)
	case spec.Storage.Bytes() < size:
		return RefuseRestore("The volumes of RestateBackup %s need %s. Raise the size in spec.storage",
			from.Name, DescribeBytes(size))
	case spec.Cluster.Partitions > 0 && was.Partitions > 0 && spec.Cluster.Partitions != was.Partitions:
		return RefuseRestore("RestateBackup %s has %d partitions, which cannot change. Set spec.cluster.partitions to that",
			from.Name, was.Partitions)
	case replicas > 1 && was.FirstNodeHost != "" && was.FirstNodeHost != is.FirstNodeHost:
		return RefuseRestore("The nodes in RestateBackup %s call each other at names such as %s, and these would be %s. "+
			"Restore under the original's name, and with its RESTATE_ADVERTISED_ADDRESS",
			from.Name, was.FirstNodeHost, is.FirstNodeHost)
	case is.SnapshotDestination == unknownDestination:
		return RefuseRestore("The snapshot destination comes from a Secret or a ConfigMap, so the operator cannot tell " +
			"it from the original's. Give an empty one in spec.cluster.snapshots.destination")
	case replicas > 1 && was.SnapshotDestination != "" && is.SnapshotDestination == "" && !spec.IsDrill():
		return RefuseRestore("The logs in RestateBackup %s may be trimmed, and a node then needs a snapshot store to "+
			"catch up. Set spec.cluster.snapshots, with a destination that is empty", from.Name)
	}
	return b.CheckDestination("the cluster of RestateBackup "+from.Name, was.SnapshotDestination)
}

// CheckDestination stalls a restore into a snapshot destination that something else has written to. That holds
// snapshots from after the backup, which a restored node would take for its own.
func (b Builder) CheckDestination(user, used string) result.Result {
	if own := b.Destination(); own == "" || own != used {
		return result.Result{}
	}
	return RefuseRestore("The snapshot destination %s was used by %s, and may hold state from after the backup. "+
		"Set spec.cluster.snapshots.destination to one that is empty, such as a new prefix", used, user)
}

// RestoreName names the VolumeSnapshot and the VolumeSnapshotContent from which a node's volume is restored.
func (b Builder) RestoreName(ordinal int32) string {
	return fmt.Sprintf("restore-%s-%d", b.Cluster.UID, ordinal)
}

// RestoreSnapshot returns that VolumeSnapshot.
func (b Builder) RestoreSnapshot(ordinal int32) *snapshotv1.VolumeSnapshot {
	snapshot := &snapshotv1.VolumeSnapshot{ObjectMeta: b.metadata(b.RestoreName(ordinal))}
	snapshot.Spec.Source.VolumeSnapshotContentName = new(b.RestoreName(ordinal))
	return snapshot
}

// RestoredClaim returns the claim that the StatefulSet would make for a node, filled from its snapshot.
func (b Builder) RestoredClaim(ordinal int32, annotations map[string]string) *corev1.PersistentVolumeClaim {
	claim := b.StatefulSet().Spec.VolumeClaimTemplates[0]
	claim.Namespace, claim.Name = b.Cluster.Name, ClaimName(ordinal)
	claim.Annotations = inherit.Merge(KeepAnnotations, annotations)
	claim.Spec.DataSource = &corev1.TypedLocalObjectReference{
		APIGroup: new(snapshotv1.GroupName), Kind: "VolumeSnapshot", Name: b.RestoreName(ordinal),
	}
	return &claim
}
