package v1

import (
	"cmp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
)

// DefaultBackupsKept is how many scheduled backups are kept if the spec does not say.
const DefaultBackupsKept = 7

// Backups is a cluster's schedule of backups.
type Backups struct {
	// When to take a backup, in cron syntax, such as "0 3 * * *". It is in UTC unless it begins with CRON_TZ=ZONE.
	// +kubebuilder:validation:MinLength=1
	Schedule string `json:"schedule"`

	// How many completed backups of this schedule to keep. Older ones are deleted with their snapshots. Defaults to 7.
	// +kubebuilder:validation:Minimum=1
	Keep int32 `json:"keep,omitempty"`

	BackupOptions `json:",inline"`
}

// Kept returns keep or its default.
func (b *Backups) Kept() int32 { return cmp.Or(b.Keep, DefaultBackupsKept) }

// BackupOptions say how a backup is taken.
type BackupOptions struct {
	// How long the nodes may stay stopped, such as 2m. After that they start again, and the backup fails.
	// A cluster of several nodes needs it. A single node is not stopped.
	MaxDowntime v1beta1.Duration `json:"maxDowntime,omitempty"`

	// The VolumeSnapshotClass of the snapshots. Defaults to the CSI driver's default class.
	VolumeSnapshotClassName string `json:"volumeSnapshotClassName,omitempty"`
}

// Restore names the backup that a cluster starts from.
type Restore struct {
	// The name of a RestateBackup.
	// +kubebuilder:validation:MinLength=1
	From string `json:"from"`

	// Makes the cluster a drill, which can run beside the original. It can be queried, and its nodes can reach only
	// DNS and each other. It cannot change later.
	Isolated bool `json:"isolated,omitempty"`
}

// IsDrill reports whether the cluster is an isolated restore.
func (s *RestateClusterSpec) IsDrill() bool { return s.Restore != nil && s.Restore.Isolated }

// BackupsStatus sums up a cluster's backups.
type BackupsStatus struct {
	// The name of the newest RestateBackup that has completed.
	LastCompleted string `json:"lastCompleted,omitempty"`

	// When that backup was taken.
	LastCompletedAt *metav1.Time `json:"lastCompletedAt,omitempty"`

	// The last time of the schedule for which a backup was created.
	LastScheduledAt *metav1.Time `json:"lastScheduledAt,omitempty"`

	// The schedule's next time.
	NextAt *metav1.Time `json:"nextAt,omitempty"`
}

// RestoreStatus is the progress and the outcome of a restore.
type RestoreStatus struct {
	// The name of the RestateBackup.
	From string `json:"from"`

	// When that backup was taken. Whatever happened after that is not in the cluster.
	TakenAt metav1.Time `json:"takenAt"`

	// True once the nodes have served the restored data.
	Completed bool `json:"completed,omitempty"`

	// The versions, as NAMESPACE/NAME, that restored invocations may be pinned to, and that no longer exist.
	// +listType=atomic
	MissingVersions []string `json:"missingVersions,omitempty"`
}
