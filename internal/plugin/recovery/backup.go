package recovery

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
)

// NewBackup returns the RestateBackup of a cluster that has a number of nodes. Options that are not given come from
// spec.backups, and an empty name is made from the time.
func NewBackup(
	c *v1.RestateCluster, nodes int32, name string, given v1.BackupOptions, now time.Time,
) (*v1alpha1.RestateBackup, error) {
	defaults := cmp.Or(c.Spec.Backups, &v1.Backups{})
	options := v1.BackupOptions{
		MaxDowntime:             cmp.Or(given.MaxDowntime, defaults.MaxDowntime),
		VolumeSnapshotClassName: cmp.Or(given.VolumeSnapshotClassName, defaults.VolumeSnapshotClassName),
	}
	switch {
	case given.MaxDowntime != "" && given.MaxDowntime.Value() < time.Second:
		return nil, fmt.Errorf("--max-downtime is %q, and must be a length of time such as 90s or 2m", given.MaxDowntime)
	case nodes > 1 && options.MaxDowntime.Value() == 0:
		return nil, fmt.Errorf("a backup stops all %d nodes of RestateCluster %s until their snapshots are cut. "+
			"Say how long that may take, such as with --max-downtime 2m", nodes, c.Name)
	}
	return &v1alpha1.RestateBackup{
		ObjectMeta: metav1.ObjectMeta{Name: cmp.Or(name, c.Name+"-"+now.UTC().Format("20060102-150405"))},
		Spec:       v1alpha1.RestateBackupSpec{Cluster: c.Name, BackupOptions: options},
	}, nil
}

// BackupProgress says how far a backup has got.
func BackupProgress(b *v1alpha1.RestateBackup) Progress {
	name := v1alpha1.BackupKind + " " + b.Name
	cause := strings.TrimSuffix(describe(b), ".")
	downtime := ""
	if b.Status.Downtime != "" {
		downtime = " The nodes were down for " + b.Status.Downtime + "."
	} else if b.Spec.Attempt != nil && b.Spec.Attempt.StopsNodes() {
		downtime = " The nodes have not been seen to serve again. Run kubectl restate status rsc/" + b.Spec.Cluster
	}
	switch {
	case b.DeletionTimestamp != nil:
		return Progress{Failed, name + " is being deleted."}
	case b.Status.Phase == v1alpha1.BackupCompleted:
		return Progress{Succeeded, name + " is completed." + cmp.Or(downtime, " No node was stopped.")}
	case b.Status.Phase == v1alpha1.BackupFailed:
		return Progress{Failed, fmt.Sprintf("%s has failed. %s.%s", name, cause, downtime)}
	case b.Status.ObservedGeneration < 1:
		return Progress{Running, "Waiting for the operator."}
	case conditions.IsStalled(b):
		return Progress{Failed, fmt.Sprintf("%s is Stalled. %s. It goes on once that is corrected, "+
			"unless you run kubectl delete restatebackup %s", name, cause, b.Name)}
	}
	phase := cmp.Or(b.Status.Phase, v1alpha1.BackupPending)
	return Progress{Running, string(phase) + ": " + conditions.GetMessage(b, meta.ReadyCondition)}
}

// Export returns what Git needs to make a completed backup again, over the snapshots that exist. It has no
// deletionPolicy, so that pruning the copy cannot delete them.
func Export(b *v1alpha1.RestateBackup) (*v1alpha1.RestateBackup, error) {
	if b.Status.Phase != v1alpha1.BackupCompleted || b.Spec.Contents == nil {
		return nil, fmt.Errorf("only a completed backup can be exported, and the phase of RestateBackup %s is %s",
			b.Name, cmp.Or(b.Status.Phase, v1alpha1.BackupPending))
	}
	return &v1alpha1.RestateBackup{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.BackupKind},
		ObjectMeta: metav1.ObjectMeta{Name: b.Name},
		Spec: v1alpha1.RestateBackupSpec{
			Cluster:       b.Spec.Cluster,
			BackupOptions: v1.BackupOptions{VolumeSnapshotClassName: b.Spec.VolumeSnapshotClassName},
			Contents:      b.Spec.Contents,
		},
	}, nil
}
