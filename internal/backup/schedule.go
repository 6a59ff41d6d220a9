package backup

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/schedule"
)

func scheduleOf(cluster *v1.RestateCluster) (cron.Schedule, error) {
	parsed, err := schedule.Parse(cluster.Spec.Backups.Schedule)
	if _, hasFixedTimes := parsed.(*cron.SpecSchedule); err == nil && !hasFixedTimes {
		err = errors.New("@every has no fixed times")
	}
	if err == nil && parsed.Next(time.Unix(0, 0)).IsZero() {
		err = errors.New("that day never comes")
	}
	return parsed, err
}

// CheckSchedule stalls a spec.backups that can take no backup.
func CheckSchedule(cluster *v1.RestateCluster) result.Result {
	spec, nodes := cluster.Spec.Backups, ptr.Deref(cluster.Spec.Compute.Replicas, 1)
	if spec == nil {
		return result.Result{}
	}
	if _, err := scheduleOf(cluster); err != nil {
		return result.Stall(meta.ScheduleRefused,
			`spec.backups.schedule is %q: %v. Write it like "0 3 * * *" or "CRON_TZ=Europe/Berlin 0 3 * * *"`,
			spec.Schedule, err)
	}
	if nodes > 1 && spec.MaxDowntime.Value() == 0 {
		return result.Stall(meta.ScheduleRefused, needsDowntime+"spec.backups.maxDowntime, such as 2m", cluster.Name, nodes)
	}
	if (build.Builder{Cluster: cluster}).HasExternalMetadata() {
		return result.Stall(meta.ScheduleRefused, keepsMetadataElsewhere, cluster.Name)
	}
	return result.Result{}
}

// NextTime returns the first time of a cluster's schedule after a moment. It is zero without a valid schedule.
func NextTime(cluster *v1.RestateCluster, after time.Time) time.Time {
	if cluster.Spec.Backups == nil {
		return time.Time{}
	}
	parsed, err := scheduleOf(cluster)
	if err != nil {
		return time.Time{}
	}
	return parsed.Next(after.UTC())
}

// DueTime returns the time of the schedule for which a backup may be created now, or zero. A time that was missed by
// more than startTimeout is skipped.
func DueTime(cluster *v1.RestateCluster, now time.Time) (due time.Time) {
	since := now.Add(-startTimeout)
	if cluster.CreationTimestamp.After(since) {
		since = cluster.CreationTimestamp.Time
	}
	for next := NextTime(cluster, since); !next.IsZero() && !next.After(now); next = NextTime(cluster, next) {
		due = next
	}
	return due
}

// Scheduled returns the backup for one time of a cluster's schedule. Its name keeps it from being made twice.
func Scheduled(cluster *v1.RestateCluster, at time.Time) *v1alpha1.RestateBackup {
	return &v1alpha1.RestateBackup{
		ObjectMeta: metav1.ObjectMeta{
			Name:   cluster.Name + at.UTC().Format("-20060102-1504"),
			Labels: map[string]string{meta.ScheduledByLabel: string(cluster.UID)},
		},
		Spec: v1alpha1.RestateBackupSpec{Cluster: cluster.Name, BackupOptions: cluster.Spec.Backups.BackupOptions},
	}
}

// Ended returns the backups of a cluster's own schedule that have completed or failed, the newest first.
//
// Those of an earlier cluster of the same name are not among them. If that was lost and made again empty, backups of
// the empty one must not push out the ones that hold the data.
func Ended(cluster *v1.RestateCluster, all []*v1alpha1.RestateBackup) []*v1alpha1.RestateBackup {
	ended := slices.DeleteFunc(slices.Clone(all), func(b *v1alpha1.RestateBackup) bool {
		isOwn := b.Labels[meta.ScheduledByLabel] == string(cluster.UID) && b.DeletionTimestamp == nil
		return !isOwn || (!IsCompleted(b) && !HasFailed(b))
	})
	// The names end in their times.
	slices.SortFunc(ended, func(a, b *v1alpha1.RestateBackup) int { return strings.Compare(b.Name, a.Name) })
	return ended
}

// Expired returns the backups that a cluster's schedule no longer keeps. A failed one never counts for a good one,
// and stays until a later one has ended.
func Expired(cluster *v1.RestateCluster, all []*v1alpha1.RestateBackup) (expired []*v1alpha1.RestateBackup) {
	room := cluster.Spec.Backups.Kept()
	for i, b := range Ended(cluster, all) {
		switch {
		case IsCompleted(b) && room > 0:
			room--
		case i > 0:
			expired = append(expired, b)
		}
	}
	return expired
}
