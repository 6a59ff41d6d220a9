//go:build linux

package nodes

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/backup"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/restate/node"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// story is a service with state, and with an invocation that is pinned to its first version.
type story struct {
	*Service
	first, invocation string
}

func (c *cluster) startStory() story {
	c.Helper()
	s := New(c.T).Service("greeter")
	s.Restate = c.Restate
	s.Create(s.Image("greeter:1", "OBJECTS=Tally", "SUSPENDS=1"), `spec: {revisionHistoryLimit: 0, restate: {deletePolicy: abandon}}`)
	return story{Service: s, first: s.AwaitReady(), invocation: s.Hold()}
}

func (s story) add(want int) {
	s.Helper()
	status, reply, err := bed.Fetch(s.Context(), http.MethodPost, s.Restate.Ingress()+"/Tally/a/add", "")
	s.Must(err)
	s.Equal("the tally", []any{status, strings.TrimSpace(reply)}, []any{http.StatusOK, fmt.Sprint(want)})
}

// moveOn makes a write that the backup lacks, and retires the version that the backup's invocation is pinned to.
func (s story) moveOn() {
	s.Helper()
	s.add(2)
	s.Release(s.invocation, "v1")
	s.RollOut("greeter:2", "OBJECTS=Tally")
	s.AwaitVersion(s.first, v1beta1.VersionRetired, meta.HeldByBackup)
	s.AwaitPods(s.first, 0)
}

func (s story) expectStateOfBackup() {
	s.Helper()
	s.AwaitVersion(s.first, v1beta1.VersionDraining, meta.HeldByInvocations)
	s.AwaitReady()
	s.add(2)
	s.Greet("v2")
	s.Release(s.invocation, "v1")
}

func TestOneNodeIsRestoredAfterItsNamespaceAndItsBackupAreGone(t *testing.T) {
	c := &cluster{Cluster: Bare(t).Cluster(), folder: t.TempDir()}
	c.patches = []string{`spec: {storage: {deletionPolicy: Delete}}`}
	c.Create(c.patches...)
	c.AwaitReady()
	s, pods := c.startStory(), c.Pods()
	s.add(1)

	taken := c.backUp("-first")
	c.Equal("the pods and the downtime", []any{c.Pods(), taken.Status.Downtime}, []any{pods, ""})
	c.Equal("the versions", taken.Spec.Contents.Versions[0].Name, s.first)
	c.AwaitMetric(float64(taken.Spec.Contents.TakenAt.Unix()), "restate_operator_backup_last_success_timestamp_seconds", c.Name)
	s.moveOn()

	c.Change(`spec: {restore: {from: %s}}`, taken.Name)
	c.Contains(c.Await(Failed, meta.RestoreRefused), "never changes a cluster that has volumes")

	// Nothing is left but the snapshot in the storage and a file, as on another Kubernetes cluster.
	backupVariable := "BACKUP=" + taken.Name
	c.runbook("Restore on another Kubernetes cluster", backupVariable)
	c.runbook("Restore a backup", backupVariable)
	AwaitGone[corev1.Namespace](c.World, c.Name)
	c.Kubectl("", "delete", "restatebackup", taken.Name)
	c.Kubectl("", "delete", "volumesnapshotcontents", "-l", labels.FormatLabels(backup.ContentLabels(taken)))
	c.runbook("On the new Kubernetes cluster", backupVariable)
	c.Contains(c.runbook("Create the cluster again", backupVariable), `"completed":true`)
	s.expectStateOfBackup()

	handle := taken.Spec.Contents.Volumes[0].SnapshotHandle
	c.PatchYAML(taken, `spec: {deletionPolicy: Delete}`)
	c.Delete(taken, metav1.DeletePropagationBackground)
	c.Eventually(func() error {
		return Differ("whether the storage has the snapshot", slices.Contains(Bed.SnapshotHandles(), handle), false)
	})
	AwaitGone[v1alpha1.RestateVersion](s.World, s.first)
	c.AwaitReconcile()
	c.AwaitReady()
}

func TestThreeNodesAreDrilledAndRestoredWithoutTheirSnapshotStore(t *testing.T) {
	c := newCluster(t)
	c.patches = append(c.patches, c.StartSnapshotStore())
	c.commit("created", `spec: {compute: {replicas: 3}, cluster: {replication: 2, partitions: 3}}`)
	c.AwaitReady()
	s := c.startStory()
	s.add(1)
	c.trimLogs()

	// The call is under way in the backup, so each cluster that has it would make it again.
	var calls atomic.Int32
	answer := make(chan struct{})
	server := c.Serve(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		select {
		case <-answer:
		case <-r.Context().Done():
		}
	}))
	work, err := c.Restate.Send(c.Context(), s.Handler+"/work", fmt.Sprintf("%q", server.URL))
	c.Must(err)
	c.Eventually(func() error { return Differ("whether the call has come", calls.Load() > 0, true) })

	c.Contains(c.AwaitStatus(c.requestBackup("-first", ""), Failed, meta.BackupRefused), "spec.maxDowntime")
	taken := c.awaitPhase(c.requestBackup("-first", "maxDowntime: 80s"), v1alpha1.BackupCompleted)
	c.Equal("whether status has the downtime", taken.Status.Downtime != "", true)
	c.Logf("The nodes were down for %s", taken.Status.Downtime)
	c.AwaitReady()
	close(answer)
	_, err = c.Restate.Result(c.Context(), work)
	c.Must(err)

	backupVariable, before, drill := "BACKUP="+taken.Name, calls.Load(), bed.Restate(c.Name+"-drill")
	c.runbook("Run a drill", backupVariable)
	c.AwaitRows(drill, "SELECT value_utf8 AS tally FROM state WHERE service_name = 'Tally'", map[string]string{"tally": "1"})
	c.AwaitRows(drill, fmt.Sprintf("SELECT id FROM sys_invocation WHERE id = '%s' AND status <> 'completed' AND retry_count > 1", work), map[string]string{"id": work})
	c.runbook("End the drill")
	AwaitGone[corev1.Pod](c.World, string(drill)+"/restate-0")
	c.Equal("the calls since the drill began", calls.Load(), before)
	s.moveOn()

	c.runbook("Restore a backup", backupVariable)
	c.Create(append(c.patches, "spec: {restore: {from: "+taken.Name+"}}")...)
	c.Contains(c.Await(Failed, meta.RestoreRefused), "s3://snapshots/a was used")
	c.patches = append(c.patches, `spec: {cluster: {snapshots: {destination: "s3://snapshots/b"}}}`)
	c.runbook("Create the cluster again", backupVariable)
	c.AwaitEvent(meta.Restored, taken.Name)
	s.expectStateOfBackup()

	if IsLong() {
		c.loseDisk(1, func() {})
		s.add(3)
	}
}

// trimLogs leaves the records so far only in the partitions, and in the snapshot store.
func (c *cluster) trimLogs() {
	c.Helper()
	client := node.Dial(build.NodeAddress(c.Name, "restate-0", "cluster.local"), nil)
	for partition := range uint64(c.Get().Status.Partitions.Total) {
		c.Must(client.SnapshotAndTrim(c.Context(), partition))
	}
}

func TestADrillStartsNoNodeWhileAPolicyOpensIt(t *testing.T) {
	OnlyLong(t)
	original := newCluster(t)
	original.Create()
	original.AwaitReady()
	taken := original.backUp("-first")

	c := newCluster(t)
	c.Govern()
	c.Kubectl("---\n{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: open}, spec: {podSelector: {}, policyTypes: [Egress], egress: [{}]}}", "apply", "-f", "-")
	restore := fmt.Sprintf("spec: {clusterName: %s, restore: {from: %s}}", original.Name, taken.Name)
	c.Create(c.FitsGovernance(), restore)
	c.Contains(c.Await(Failed, meta.RestoreRefused), "RestateCluster "+original.Name+" still runs")
	_, err := Bed.Kubectl(c.Context(), "", "patch", "rsc/"+c.Name, "--type=merge", "-p", `spec: {restore: {isolated: true}}`)
	c.Contains(fmt.Sprint(err), "restore.isolated cannot change")
	c.Prune()

	c.Create(c.FitsGovernance(), restore, `spec: {restore: {isolated: true}}`)
	c.Contains(c.Await(Failed, meta.NotIsolated), "has reached")
	c.Equal("whether there are nodes", Exists[appsv1.StatefulSet](c.World, "restate"), false)
	c.Kubectl("", "delete", "networkpolicy", "open")
	c.AwaitReady()
}

func TestABackupIsRestoredUnderAnotherName(t *testing.T) {
	OnlyLong(t)
	c := newCluster(t)
	c.Create()
	c.AwaitReady()
	s := c.startStory()
	s.add(1)
	taken := c.backUp("-first")
	s.moveOn()

	c.runbook("Restore under another name", "BACKUP="+taken.Name)
	s.Restate += "-2"
	defer c.Kubectl("", "delete", "restatecluster", string(s.Restate))
	s.Change(`spec: {restate: {register: {cluster: %s}}}`, s.Restate)
	s.expectStateOfBackup()

	c.Change(`spec: {compute: {replicas: 1}}`)
	c.Contains(c.Await(Failed, meta.RestoreRefused), "runs on a copy of this cluster's data")
}
