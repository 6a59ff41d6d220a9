package decide

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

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
	mark := o.restoreMark()
	return o.Cluster.Spec.Restore != nil && (mark == nil || mark.Pending)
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
	startAfresh := adviseFreshStart(seen)
	switch {
	case mark != nil && mark.Isolated != seen.Cluster.Spec.IsDrill():
		return blocked(build.RefuseRestore("The volumes were restored with spec.restore.isolated: %t, which cannot change. "+
			"Put that back. Or, to give up their data, %s", mark.Isolated, startAfresh))
	case spec == nil && mark != nil && mark.Pending:
		return blocked(build.RefuseRestore("The restore from RestateBackup %s has not ended. Put spec.restore back. "+
			"Or, to give it up, %s", mark.From, startAfresh))
	case spec == nil:
		return step{}
	case mark != nil && mark.From != spec.From, mark == nil && (len(seen.volumes()) > 0 || seen.StatefulSet != nil):
		return blocked(build.RefuseRestore("A restore never changes a cluster that has volumes, and these are not from "+
			"RestateBackup %s. Revert spec.restore, and use it in a RestateCluster of another name. "+
			"Or, to give up their data, %s", spec.From, startAfresh))
	case !seen.IsRestoring() || seen.StatefulSet != nil:
		return step{}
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
		runs := ptr.Deref(other.Spec.Compute.Replicas, 1) > 0 && !other.Spec.IsDrill()
		if other.Name != seen.Cluster.Name && runs && (other.Name == from.Spec.Cluster || isRestored) {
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
			used := build.Builder{Cluster: other}.Source().SnapshotDestination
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

func reportRestore(seen Observed) *v1.RestoreStatus {
	mark := seen.restoreMark()
	if mark == nil {
		return nil
	}
	return &v1.RestoreStatus{
		From: mark.From, TakenAt: mark.TakenAt, Completed: !mark.Pending, MissingVersions: seen.Restore.MissingVersions,
	}
}
