package backup

import (
	"slices"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// The snapshots are read when they are needed, since a watch would cache every snapshot in the Kubernetes cluster.
const (
	// stoppedPollInterval is short, because it adds to the downtime.
	stoppedPollInterval = 250 * time.Millisecond
	pollInterval        = 2 * time.Second
	slowPollInterval    = 30 * time.Second
	restingPollInterval = time.Hour
)

// Observed is all that one reconcile knows. Its objects are never changed.
type Observed struct {
	Backup *v1alpha1.RestateBackup
	Now    time.Time
	// Clusters and Backups are all of their kinds.
	Clusters []*v1.RestateCluster
	Backups  []*v1alpha1.RestateBackup
	// Classes are read only for a backup that has yet to begin.
	Classes []snapshotv1.VolumeSnapshotClass
	// Snapshots and Contents are the backup's. They are incomplete if SnapshotsErr is set.
	Snapshots    []*snapshotv1.VolumeSnapshot
	Contents     []*snapshotv1.VolumeSnapshotContent
	SnapshotsErr error
	// StatefulSet and Pods are the cluster's. They are read after the snapshots, and from the API server. So if they
	// show the nodes stopped, those were stopped when the snapshots were cut.
	StatefulSet *appsv1.StatefulSet
	Pods        []corev1.Pod
	// Records are read only once the snapshots are cut.
	Records []v1alpha1.RestateVersion
}

// stop returns the stop that is for this backup, or nil.
func (o Observed) stop() *Stop {
	if stop := StopOf(o.StatefulSet); stop != nil && stop.UID == o.Backup.UID {
		return stop
	}
	return nil
}

func (o Observed) startNodes() action.List {
	if o.stop() == nil {
		return nil
	}
	return StartNodes(o.StatefulSet, o.Now)
}

// Plan is the decision of one reconcile. Its result and its status hold if every action succeeds.
type Plan struct {
	Actions action.List
	Result  result.Result
	Status  v1alpha1.RestateBackupStatus
}

// plan completes the status, which has the phase and what follows from the spec.
func plan(seen Observed, phase v1alpha1.BackupPhase, res result.Result, actions ...action.Action) Plan {
	status := seen.Backup.Status
	status.Phase, status.StartBefore = phase, nil
	if attempt := seen.Backup.Spec.Attempt; attempt != nil && attempt.ServingAt != nil {
		status.Downtime = attempt.ServingAt.Sub(attempt.StartedAt.Time).String()
	}
	return Plan{Actions: actions, Result: res, Status: status}
}

// Reconcile returns the plan for a RestateBackup that is not being deleted.
func Reconcile(seen Observed) Plan {
	b := seen.Backup
	switch {
	case b.Spec.Contents != nil:
		return keep(seen)
	case HasFailed(b):
		failure := result.Stall(meta.BackupFailed, "The backup could not begin within %s. Take a new one", startTimeout)
		if b.Status.Phase == v1alpha1.BackupFailed {
			failure.Message = conditions.GetMessage(b, meta.ReadyCondition)
		}
		return plan(seen, v1alpha1.BackupFailed, failure, append(seen.startNodes(), deleteSnapshots(seen)...)...)
	case b.Spec.Attempt != nil:
		return take(seen)
	}
	return awaitStart(seen)
}

// Report returns the status and the result after a plan was carried out. err is why an action has failed.
func Report(seen Observed, decided Plan, err error) (v1alpha1.RestateBackupStatus, result.Result) {
	failure := result.Of(err)
	switch {
	case err == nil:
		return decided.Status, decided.Result
	case HasFailed(seen.Backup):
		// Status must keep the cause, which is nowhere else.
		return decided.Status, decided.Result.RequeueAfter(pollInterval)
	case IsBeingTaken(seen.Backup) && (apierrors.IsForbidden(err) || failure.Class == result.Stalled):
		failed := fail(seen, "%v", err)
		return failed.Status, failed.Result
	}
	return seen.Backup.Status, failure.RequeueAfter(pollInterval)
}

// fail ends a backup. The next reconcile, which finds that in status, deletes what there is of its snapshots.
func fail(seen Observed, format string, args ...any) Plan {
	failure := result.Stall(meta.BackupFailed, format+". Take a new backup once that is put right", args...)
	return plan(seen, v1alpha1.BackupFailed, failure.Requeue(), seen.startNodes()...)
}

// keep makes sure that each of a backup's snapshots is known to Kubernetes, retained and usable.
func keep(seen Observed) Plan {
	b, actions := seen.Backup, seen.startNodes()
	unusable := result.Of(seen.SnapshotsErr)
	if seen.SnapshotsErr == nil {
		for ordinal, volume := range b.Spec.Contents.Volumes {
			upkeep, trouble := keepVolume(seen, nodes.Name(int32(ordinal)), volume)
			actions, unusable = append(actions, upkeep...), result.First(unusable, trouble)
		}
	}
	switch {
	case unusable.Class == result.Fault && IsCompleted(b):
		// A failed read says nothing against a backup, and retention counts on it.
		return plan(seen, v1alpha1.BackupCompleted, result.KeepStatus().RequeueAfter(slowPollInterval), actions...)
	case unusable.Blocks():
		return plan(seen, v1alpha1.BackupFinishing, unusable, actions...)
	case seen.stop().Holds(seen.Now):
		waiting := result.Wait(meta.BackingUp, "The snapshots are ready. Waiting for the nodes to serve again")
		return plan(seen, v1alpha1.BackupFinishing, waiting.RequeueAfter(time.Second), actions...)
	}
	ready := result.Ready(meta.BackupCompleted, "The backup has the state of RestateCluster %s at %s",
		b.Spec.Cluster, b.Spec.Contents.TakenAt.UTC().Format(time.RFC3339))
	if !IsCompleted(b) {
		// The cache may lack the end of the downtime, which is written just before the stop is removed.
		actions = append(actions, action.Confirm{}, action.Normal(meta.BackupCompleted, "%s", ready.Message))
	}
	return plan(seen, v1alpha1.BackupCompleted, ready.RequeueAfter(restingPollInterval), actions...)
}

func keepVolume(seen Observed, node string, volume v1alpha1.BackupVolume) (action.List, result.Result) {
	at := slices.IndexFunc(seen.Contents, func(content *snapshotv1.VolumeSnapshotContent) bool {
		return handleOf(content) == volume.SnapshotHandle
	})
	if at < 0 {
		content := importedContent(seen.Backup, volume)
		asking := result.Wait(meta.SnapshotsNotReady, "Asking the CSI driver %s for the snapshot of %s", volume.Driver, node)
		return action.List{action.Create{Object: content}}, asking.RequeueAfter(stoppedPollInterval)
	}
	content := seen.Contents[at]
	var trouble result.Result
	switch cause := ErrorOf(content); {
	case cause != "":
		trouble = result.Stall(meta.SnapshotsNotReady,
			"The snapshot %s of %s cannot be used: %s. Check that the storage has it, and that the CSI driver %s may read it",
			volume.SnapshotHandle, node, cause, volume.Driver).RequeueAfter(slowPollInterval)
	case !isReady(content):
		trouble = result.Wait(meta.SnapshotsNotReady,
			"Waiting for the CSI driver %s to make the snapshot of %s ready. If that lasts, check that the driver runs, "+
				"and describe VolumeSnapshotContent %s", volume.Driver, node, content.Name).RequeueAfter(pollInterval)
	}
	return retain(seen.Backup, content), trouble
}
