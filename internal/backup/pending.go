package backup

import (
	"fmt"
	"slices"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// DefaultClassAnnotation marks the VolumeSnapshotClass that a snapshot gets if it names none.
const DefaultClassAnnotation = "snapshot.storage.kubernetes.io/is-default-class"

// awaitStart says what a backup waits for. The cluster's controller begins it.
func awaitStart(seen Observed) Plan {
	b := seen.Backup
	waiting := obstacleOf(seen)
	startBefore := b.Status.StartBefore
	if startBefore == nil || b.Status.ObservedGeneration != b.Generation {
		startBefore = new(metav1.NewTime(seen.Now.Add(startTimeout).Truncate(time.Second)))
	}
	if !seen.Now.Before(startBefore.Time) {
		failed := fail(seen, "The backup could not begin within %s. %s", startTimeout, waiting.Message)
		failed.Actions = action.EditLocked(b, func(b *v1alpha1.RestateBackup) {
			kube.SetAnnotation(b, meta.GivenUpAnnotation, specDigest(b))
		})
		return failed
	}
	pending := plan(seen, v1alpha1.BackupPending, waiting.RequeueAfter(startBefore.Sub(seen.Now)))
	pending.Status.StartBefore = startBefore
	return pending
}

func obstacleOf(seen Observed) result.Result {
	name := seen.Backup.Spec.Cluster
	at := slices.IndexFunc(seen.Clusters, func(c *v1.RestateCluster) bool { return c.Name == name })
	if seen.SnapshotsErr != nil {
		return result.Of(seen.SnapshotsErr)
	}
	if at < 0 {
		return result.Wait(meta.ClusterNotFound, "RestateCluster %s does not exist. Apply it, or correct spec.cluster", name)
	}
	cluster := seen.Clusters[at]
	//nolint:gosec // It is a count of nodes.
	count := max(ptr.Deref(cluster.Spec.Compute.Replicas, 1), int32(len(cluster.Status.Nodes)))
	refusal, noClass := CheckRequest(seen.Backup, count), checkClass(seen)
	switch {
	case refusal.Blocks():
		return refusal
	case build.Builder{Cluster: cluster}.HasExternalMetadata():
		return result.Stall(meta.BackupRefused, keepsMetadataElsewhere, name)
	case noClass.Blocks():
		return noClass
	case meta.Suspended(cluster):
		return result.Wait(meta.BackupPending, "RestateCluster %s is suspended. Resume it", name)
	case cluster.Status.State == meta.StateStopped:
		return result.Wait(meta.BackupPending, "RestateCluster %s is stopped. Raise its spec.compute.replicas", name)
	case !kube.IsReady(cluster):
		return result.Wait(meta.BackupPending,
			"Waiting for RestateCluster %s to be ready. kubectl restate why rsc/%s says why it is not", name, name)
	case count > 1 && conditions.IsFalse(cluster, meta.PacedRollsCondition):
		return result.Wait(meta.BackupPending,
			"The operator cannot ask the nodes of RestateCluster %s whether they are whole. "+
				"kubectl restate why rsc/%s says what to check", name, name)
	}
	return result.Wait(meta.BackupPending, "Waiting for RestateCluster %s to be whole, and for its turn", name)
}

// checkClass finds a mistake before the nodes are stopped that the snapshot controller would find only afterwards.
func checkClass(seen Observed) result.Result {
	name := seen.Backup.Spec.VolumeSnapshotClassName
	fits := func(class snapshotv1.VolumeSnapshotClass) bool {
		return class.Name == name || (name == "" && class.Annotations[DefaultClassAnnotation] == "true")
	}
	if slices.ContainsFunc(seen.Classes, fits) {
		return result.Result{}
	}
	problem := "There is no default VolumeSnapshotClass"
	if name != "" {
		problem = fmt.Sprintf("VolumeSnapshotClass %s does not exist", name)
	}
	return result.Stall(meta.BackupRefused, "%s. Set volumeSnapshotClassName to one that "+
		"kubectl get volumesnapshotclasses lists", problem).RequeueAfter(slowPollInterval)
}
