package decide

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/backup"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// restoreRecheck is needed because the original's pods, and other clusters, enqueue nothing here.
const restoreRecheck = 5 * time.Second

// RestoreEvidence is read only while a restore is under way.
type RestoreEvidence struct {
	// OriginalPods are the pods in the namespace of the cluster that the backup was taken of.
	OriginalPods []corev1.Pod
	// Objects are the VolumeSnapshots and VolumeSnapshotContents that the restore has made so far.
	Objects []kube.Object
	// MissingVersions are those of VersionsToCheck that do not exist.
	MissingVersions []string
}

// restoreMark is on each volume of a restored cluster. It stays with the data, so a restore is never repeated over it.
type restoreMark struct {
	From string `json:"from"`
	// Original is the RestateCluster that the backup was taken of.
	Original string      `json:"original"`
	TakenAt  metav1.Time `json:"takenAt"`
	Isolated bool        `json:"isolated,omitempty"`
	// Pending is true until the nodes have served.
	Pending bool `json:"pending,omitempty"`
	// Closed is true once spec.restore has been removed. The field then asks for a new restore if it returns.
	Closed bool `json:"closed,omitempty"`
}

func (m restoreMark) String() string {
	data, _ := json.Marshal(m) // The type has no value that cannot be encoded.
	return string(data)
}

// restoreMark returns nil if no volume has one. A mark that is no longer pending is the newer.
func (o Observed) restoreMark() (found *restoreMark) {
	for _, claim := range o.volumes() {
		var mark restoreMark
		isMarked := json.Unmarshal([]byte(claim.Annotations[meta.RestoredAnnotation]), &mark) == nil
		if isMarked && (found == nil || found.Pending) {
			found = &mark
		}
	}
	return found
}

// IsRestoring reports whether the spec asks for a restore that has not ended.
func (o Observed) IsRestoring() bool {
	if o.Cluster.Spec.Restore == nil {
		return false
	}
	mark := o.restoreMark()
	return mark == nil || mark.Pending
}

// RestoreSource returns the backup that the spec names, or nil.
func (o Observed) RestoreSource() *v1alpha1.RestateBackup {
	for _, b := range o.Backups {
		if o.Cluster.Spec.Restore != nil && b.Name == o.Cluster.Spec.Restore.From {
			return b
		}
	}
	return nil
}

// VersionsToCheck returns, as NAMESPACE/NAME, the versions that restored invocations may need and that may be gone.
func (o Observed) VersionsToCheck() (names []string) {
	from := o.RestoreSource()
	switch {
	case o.Cluster.Spec.IsDrill():
	case !o.IsRestoring() && o.Cluster.Status.Restore != nil:
		return o.Cluster.Status.Restore.MissingVersions
	case o.IsRestoring() && from != nil && from.Spec.Contents != nil && o.StatefulSet != nil && IsSettled(o.StatefulSet):
		for _, version := range from.Spec.Contents.Versions {
			names = append(names, version.Namespace+"/"+version.Name)
		}
	}
	return names
}

// checkRestore comes before any write, so that a restore which is refused changes nothing.
func checkRestore(seen Observed) step {
	spec, mark := seen.Cluster.Spec.Restore, seen.restoreMark()
	switch {
	case mark != nil && mark.Isolated != seen.Cluster.Spec.IsDrill():
		return blocked(build.RefuseRestore("The volumes were restored with spec.restore.isolated: %t, which cannot change. "+
			"Put that back. Or, to give up their data, %s", mark.Isolated, adviseFreshStart(seen)))
	case spec == nil && mark != nil && mark.Pending:
		return blocked(build.RefuseRestore("The restore from RestateBackup %s has not ended. Put spec.restore back. "+
			"Or, to give it up, %s", mark.From, adviseFreshStart(seen)))
	case spec == nil:
		return step{}
	case len(seen.volumes()) == 0 && seen.StatefulSet != nil && seen.StatefulSet.DeletionTimestamp != nil:
		// The garbage collector removes it a moment after the last of its pods and volumes.
		going := result.Wait(meta.Restoring, "Waiting for the old StatefulSet to go. If that lasts, check its finalizers")
		return blocked(going.RequeueAfter(restoreRecheck))
	case mark != nil && (mark.From != spec.From || mark.Closed),
		mark == nil && (len(seen.volumes()) > 0 || seen.StatefulSet != nil):
		return blocked(refuseVolumes(seen))
	case !seen.IsRestoring():
		return step{}
	case seen.StatefulSet != nil:
		return blocked(checkSnapshots(seen))
	}
	refusal := awaitBackup(seen)
	if !refusal.Blocks() {
		refusal = result.First(seen.Builder().CheckRestore(seen.RestoreSource()), checkOriginal(seen), checkDestination(seen))
	}
	if !refusal.Blocks() {
		return step{}
	}
	return blocked(refusal.RequeueAfter(restoreRecheck))
}

// refuseVolumes advises giving up the volumes only if there is a backup to take their place.
func refuseVolumes(seen Observed) result.Result {
	const refusal = "A restore never changes a cluster that has volumes. "
	name, from := seen.Cluster.Spec.Restore.From, seen.RestoreSource()
	if from == nil || !backup.IsCompleted(from) {
		return build.RefuseRestore(refusal+"Nor is there a completed RestateBackup %s. Revert spec.restore", name)
	}
	return build.RefuseRestore(refusal+"Revert spec.restore, and use it in a RestateCluster of another name. "+
		"Or, to give up their data for that of RestateBackup %s, %s", name, adviseFreshStart(seen))
}

// checkSnapshots stalls a restore from a snapshot that the storage no longer has. Its claim would only stay Pending.
func checkSnapshots(seen Observed) result.Result {
	for _, object := range seen.Restore.Objects {
		if content, isContent := object.(*snapshotv1.VolumeSnapshotContent); isContent && backup.ErrorOf(content) != "" {
			return result.Stall(meta.SnapshotsNotReady,
				"A snapshot of RestateBackup %s cannot be used: %s. To restore another backup, name it in spec.restore.from, %s",
				seen.Cluster.Spec.Restore.From, backup.ErrorOf(content), adviseFreshStart(seen)).RequeueAfter(restoreRecheck)
		}
	}
	return result.Result{}
}

func adviseFreshStart(seen Observed) string {
	return fmt.Sprintf("delete the RestateCluster, run kubectl -n %s delete pvc -l %s, and apply it again",
		seen.Cluster.Name, labels.FormatLabels(v1.SelectorLabels(seen.Cluster.Name)))
}

func awaitBackup(seen Observed) result.Result {
	name, from := seen.Cluster.Spec.Restore.From, seen.RestoreSource()
	isTerminating := func(claim *corev1.PersistentVolumeClaim) bool { return claim.DeletionTimestamp != nil }
	switch {
	case seen.BackupsErr != nil:
		return result.Of(seen.BackupsErr)
	case from == nil:
		return result.Wait(meta.BackupNotFound,
			"RestateBackup %s does not exist. Apply it, or correct spec.restore.from", name)
	case backup.HasFailed(from):
		return build.RefuseRestore("RestateBackup %s has failed, and holds nothing. Name another in spec.restore.from", name)
	case slices.ContainsFunc(seen.Claims, isTerminating):
		return result.Wait(meta.Restoring, "Waiting for the old volumes to go. If that lasts, look for pods that use them")
	// A backup that is deleted waits for a restore that has begun.
	case !backup.IsCompleted(from) && (seen.restoreMark() == nil || from.Spec.Contents == nil):
		return result.Wait(meta.Restoring,
			"Waiting for RestateBackup %s to be ready. kubectl restate why rsb/%s says why it is not", name, name)
	}
	return result.Result{}
}

func reportRestore(seen Observed) *v1.RestoreStatus {
	mark := seen.restoreMark()
	if mark == nil {
		return nil
	}
	return &v1.RestoreStatus{
		From: mark.From, TakenAt: mark.TakenAt, Completed: !mark.Pending, MissingVersions: seen.Restore.MissingVersions,
	}
}
