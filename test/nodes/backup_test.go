//go:build linux

package nodes

import (
	"context"
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// backUp takes a backup with the plugin.
func (c *cluster) backUp(name string, flags ...string) *v1alpha1.RestateBackup {
	c.Helper()
	c.Plugin(0, "", append([]string{"backup", c.Name, "--name", c.Name + name}, flags...)...)
	return Get[v1alpha1.RestateBackup](c.World, c.Name+name)
}

func (c *cluster) requestBackup(name, fields string) *v1alpha1.RestateBackup {
	c.Helper()
	c.Kubectl(fmt.Sprintf("---\n{apiVersion: operator.restate.dev/v1alpha1, kind: RestateBackup, metadata: {name: %s%s}, spec: {cluster: %[1]s, %[3]s}}",
		c.Name, name, fields), "apply", "-f", "-")
	return &v1alpha1.RestateBackup{ObjectMeta: metav1.ObjectMeta{Name: c.Name + name}}
}

func (c *cluster) awaitPhase(b *v1alpha1.RestateBackup, phase v1alpha1.BackupPhase) *v1alpha1.RestateBackup {
	c.Helper()
	return Await(c.World, b.Name, func(b *v1alpha1.RestateBackup) bool { return b.Status.Phase == phase })
}

func TestTheNodesStartAgainHoweverABackupEnds(t *testing.T) {
	OnlyLong(t)
	c := newCluster(t)
	c.commit("created", `spec: {compute: {replicas: 3}, cluster: {replication: 2}}`)
	c.AwaitReady()
	count, handles := c.startCounting(), Bed.SnapshotHandles()

	stopFailing := Bed.FailSnapshots("the quota is used up")
	defer stopFailing()
	c.Contains(c.AwaitStatus(c.requestBackup("-refused", "maxDowntime: 80s"), Failed, meta.BackupFailed), "the quota is used up")
	c.AwaitReady()
	stopFailing()
	count.awaitWrites()

	// The operator dies while the nodes are stopped, and returns too late and to a commit that cannot start.
	resume := Bed.HoldSnapshots()
	defer resume()
	late := c.awaitPhase(c.requestBackup("-late", "maxDowntime: 20s"), v1alpha1.BackupCutting)
	Operator.Stop(syscall.SIGKILL)
	c.Change(`spec: {compute: {image: "restatedev/mistyped:1.8.1"}}`)
	time.Sleep(time.Until(late.Spec.Attempt.StartedAt.Add(20 * time.Second)))
	c.Must(startOperator(context.Background()))
	c.Contains(c.AwaitStatus(late, Failed, meta.BackupFailed), "maxDowntime of 20s")
	Await(c.World, late.Name, func(b *v1alpha1.RestateBackup) bool { return b.Status.Downtime != "" })
	c.Contains(c.Await(Failed, meta.RollStopped), "stops at restate-2")
	count.awaitWrites()
	c.Change(`spec: {compute: {image: "restatedev/restate:1.8"}}`)
	c.AwaitReady()

	// Neither a suspension nor the backup's deletion leaves the nodes down.
	deleted := c.awaitPhase(c.requestBackup("-deleted", "maxDowntime: 1h"), v1alpha1.BackupCutting)
	c.Change(`metadata: {annotations: {restate.dev/reconcile: disabled}}`)
	c.Delete(deleted, metav1.DeletePropagationBackground)
	count.awaitWrites()
	c.Change(`metadata: {annotations: null}`)
	resume()
	c.Eventually(func() error { return Differ("the snapshots in the storage", Bed.SnapshotHandles(), handles) })
	count.finish()
}

func TestAScheduleKeepsItsLastGoodBackup(t *testing.T) {
	OnlyLong(t)
	c := newCluster(t)
	c.Create(`spec: {backups: {schedule: "every day", keep: 1}}`)
	c.Contains(c.Await(Failed, meta.ScheduleRefused), "Write it like")
	c.Change(`spec: {backups: {schedule: "* * * * *"}}`)
	completedAfter := func(last string) string {
		return Await(c.World, c.Name, func(r *v1.RestateCluster) bool {
			return r.Status.Backups != nil && r.Status.Backups.LastCompleted > last
		}).Status.Backups.LastCompleted
	}
	first := Get[v1alpha1.RestateBackup](c.World, completedAfter(""))
	c.AwaitEvent(meta.BackupScheduled, first.Name)

	stopFailing := Bed.FailSnapshots("the quota is used up")
	defer stopFailing()
	Await(c.World, c.Name, func(r *v1.RestateCluster) bool { return conditions.IsFalse(r, meta.BackedUpCondition) })
	stopFailing()
	c.Equal("whether the good one is kept", Exists[v1alpha1.RestateBackup](c.World, first.Name), true)

	completedAfter(first.Name)
	c.AwaitEvent(meta.BackupExpired, first.Name)
	c.Eventually(func() error {
		return Differ("whether the storage has its snapshot", slices.Contains(Bed.SnapshotHandles(), first.Spec.Contents.Volumes[0].SnapshotHandle), false)
	})
	c.AwaitMetric(1, "restate_operator_backup_due_timestamp_seconds", c.Name)
	c.runbook("Backups are overdue")
}
