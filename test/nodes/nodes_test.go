//go:build linux

package nodes

import (
	"slices"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/runtime/conditions"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

var threeAlive = []string{"restate-0 alive", "restate-1 alive", "restate-2 alive"}

func TestOneNodeGrowsToThreeAndOutlivesOne(t *testing.T) {
	c := newCluster(t)
	c.commit("created with 1 node", `spec: {compute: {replicas: 1}, cluster: {replication: 1, partitions: 3}}`)
	c.AwaitReady()
	count, first := c.startCounting(), c.pod(0)

	c.commit("sets the replication to 2", `spec: {compute: {replicas: 3}, cluster: {replication: 2}}`)
	c.AwaitReady()
	status := c.Get().Status
	c.Equal("the nodes", c.members(), threeAlive)
	c.Equal("the replication", status.Replication, &v1.ReplicationStatus{Partitions: "{node: 2}", Logs: "{node: 2}"})
	c.Equal("the partitions", status.Partitions, &v1.PartitionsStatus{Total: 3, Available: 3})
	c.Equal("the first pod", []any{c.pod(0).UID, c.pod(0).Status.ContainerStatuses[0].RestartCount}, []any{first.UID, int32(0)})
	c.Contains(c.Plugin(0, "", "status", "rsc/"+c.Name), "3 of 3 partitions serve", "Node restate-2", "alive")

	requests := c.Requests()
	c.AwaitReconcile()
	c.Equal("the writes of a reconcile at rest", len(requests(bed.Request.IsWrite)), 1)

	// The node that once had the only copy dies, and stays dead.
	prometheus := c.startMonitoring()
	c.awaitAlerts(prometheus)
	resume := Bed.HoldRestarts(first)
	c.Must(Bed.Kill(first))
	Await(c.World, c.Name, func(r *v1.RestateCluster) bool { return r.Status.Nodes[0].State == "dead" && !conditions.IsReady(r) })
	count.awaitWrites()
	c.awaitAlerts(prometheus, "RestateNodeDown")
	c.Contains(c.Plugin(0, "", "ctl", c.Name, "--node", "1", "--", "nodes", "list"), "restate-2")

	// The second to die must lead a partition, and either of the two may lead all.
	leaders, err := prometheus.Series(t.Context(), "topk(1, restate_num_active_partition_leaders)", "pod")
	c.Must(err)
	second := Get[corev1.Pod](c.World, leaders[0])
	resumeSecond := Bed.HoldRestarts(second)
	c.Must(Bed.Kill(second))
	c.awaitAlerts(prometheus, "RestateNodeDown", "RestatePartitionHasNoLeader", "RestateQuorumLost")
	resumeSecond()
	resume()
	c.AwaitReady()
	c.awaitAlerts(prometheus)

	pods := c.Pods()
	c.commit("would be Stalled: A node's logs", `spec: {compute: {replicas: 2}}`)
	c.Contains(c.Await(Failed, meta.ShrinkRefused), "Set spec.cluster.snapshots")
	c.commit("would be Stalled: The replication of 2 needs more nodes than 1", `spec: {compute: {replicas: 1}}`)
	c.Contains(c.Await(Failed, meta.ShrinkRefused), "Lower spec.cluster.replication too")
	c.Equal("the pods", c.Pods(), pods)
	count.finish()
}

func TestARollWaitsForRestateThroughABadImageAndACrash(t *testing.T) {
	c := newCluster(t)
	c.commit("created with 3 nodes", `spec: {compute: {replicas: 3, image: "restatedev/restate:1.7.12"}, cluster: {replication: 2}}`)
	c.AwaitReady()
	c.Equal("the provisionings", len(c.Notes(meta.Provisioned)), 1)
	count, pods := c.startCounting(), c.Pods()

	c.commit("skips a minor version", `spec: {compute: {image: "restatedev/restate:1.9.0"}}`)
	c.Contains(c.Await(Failed, meta.UpgradeRefused), "Go to 1.8 first")
	c.Equal("the pods", c.Pods(), pods)

	c.commit("restarts 3 pods, because spec.compute.image changed", `spec: {compute: {image: "restatedev/mistyped:1.8.1"}}`)
	c.Contains(c.Await(Failed, meta.RollStopped), "stops at restate-2", "ErrImagePull")
	count.awaitWrites()
	c.commit("because spec.compute.image changed", `spec: {compute: {image: "restatedev/restate:1.7.12"}}`)
	c.AwaitReady()
	c.Equal("the pods that the bad image never reached", c.Pods()[:2], pods[:2])

	restarts := c.watchRestarts()
	c.commit("restarts 3 pods", `spec: {compute: {image: "restatedev/restate:1.8.1"}}`)
	c.Eventually(func() error {
		return Differ("whether it awaits the first node", strings.Contains(conditions.GetMessage(c.Get(), meta.ReadyCondition), "Waiting for restate-2, which"), true)
	})
	c.crashOperator()
	Await(c.World, "restate-0", func(pod *corev1.Pod) bool { return string(pod.UID) != pods[0] })
	c.AwaitReady()
	order, most := restarts()
	c.Equal("the restarts", []any{order, most}, []any{[]string{"restate-2", "restate-1", "restate-0"}, 1})
	for _, node := range c.Get().Status.Nodes {
		c.Equal("the version of "+node.Name, node.Version, "1.8.1")
	}
	c.Equal("the strategy afterwards", c.Nodes().Spec.UpdateStrategy.Type, appsv1.RollingUpdateStatefulSetStrategyType)
	count.finish()

	c.commit("can go back one minor version", `spec: {compute: {image: "restatedev/restate:1.6.2"}}`)
	c.Await(Failed, meta.UpgradeRefused)
}

func (c *cluster) awaitStep(steps ...string) {
	c.Helper()
	Await(c.World, c.Name, func(r *v1.RestateCluster) bool {
		return r.Status.Shrink != nil && slices.Contains(steps, r.Status.Shrink.Step)
	})
}

// The namespace is governed and the node port needs a client certificate, which the Jobs of restatectl must cope with.
func TestFourNodesShrinkToThreeAndGrowAgain(t *testing.T) {
	c := newCluster(t)
	c.Govern()
	c.issueCertificates()
	c.patches = append(c.patches, c.StartSnapshotStore(), c.FitsGovernance(), tlsConfig("require"))
	c.commit("created with 4 nodes", `spec: {compute: {replicas: 4}, cluster: {replication: 2, partitions: 4}}`)
	c.AwaitReady()
	count, pods := c.startCounting(), c.Pods()
	volume := Get[corev1.PersistentVolumeClaim](c.World, "storage-restate-3")

	c.commit("shrinks from 4 to 3 nodes, draining", `spec: {compute: {replicas: 3}}`)
	c.awaitStep("StopWrites", "DrainWorker")
	c.crashOperator()
	c.awaitStep("Stop", "RemoveNode")
	c.crashOperator()
	c.AwaitReady()
	c.Equal("the nodes", c.members(), threeAlive)
	c.Equal("the pods", c.Pods(), pods[:3])
	AwaitGone[corev1.PersistentVolumeClaim](c.World, volume.Name)
	AwaitGone[batchv1.Job](c.World, "restate-ctl")
	count.awaitWrites()

	c.commit("grows from 3 to 4 nodes", `spec: {compute: {replicas: 4}}`)
	c.AwaitReady()
	c.Equal("the nodes", c.members(), append(slices.Clone(threeAlive), "restate-3 alive"))
	count.finish()
}

func TestTwoNodesShrinkToOne(t *testing.T) {
	OnlyLong(t)
	c := newCluster(t)
	c.patches = append(c.patches, c.StartSnapshotStore())
	c.commit("created", `spec: {compute: {replicas: 2}, cluster: {replication: 1, partitions: 2}}`)
	c.AwaitReady()
	count := c.startCounting()

	c.commit("shrinks from 2 to 1", `spec: {compute: {replicas: 1}}`)
	c.AwaitReady()
	c.Equal("the nodes", c.members(), []string{"restate-0 alive"})
	AwaitGone[corev1.PersistentVolumeClaim](c.World, "storage-restate-1")
	count.finish()
}

func TestOlderServersReplicateAndRoll(t *testing.T) {
	OnlyLong(t)
	c := newCluster(t)
	c.commit("created", `spec: {compute: {replicas: 3, image: "restatedev/restate:1.5.3"}, cluster: {replication: 2}}`)
	c.AwaitReady()
	count := c.startCounting()
	for _, version := range []string{"1.6.2", "1.7.12"} {
		c.Equal("the nodes", c.members(), threeAlive)
		restarts := c.watchRestarts()
		c.commit("restarts 3 pods", `spec: {compute: {image: "restatedev/restate:%s"}}`, version)
		c.AwaitReady()
		order, most := restarts()
		c.Equal("the restarts to "+version, []int{len(order), most}, []int{3, 1})
	}
	count.finish()
}

func TestAStuckShrinkIsUndoneByARevert(t *testing.T) {
	OnlyLong(t)
	c := newCluster(t)
	c.patches = append(c.patches, c.StartSnapshotStore())
	c.commit("created", `spec: {compute: {replicas: 3}, cluster: {replication: 2}}`)
	c.AwaitReady()
	count, pods := c.startCounting(), c.Pods()
	c.commit("shrinks", `spec: {compute: {replicas: 2}}`)
	c.awaitStep("DrainWorker")
	c.commit("", `spec: {compute: {replicas: 3}}`)
	c.AwaitReady()
	c.Equal("the pods", c.Pods(), pods)

	// Only nodes that take work can hold three copies.
	c.commit("sets the replication to 3", `spec: {cluster: {replication: 3}}`)
	c.AwaitReady()
	count.finish()
}

func TestAStoppedClusterKeepsItsDataAndAllItsMembers(t *testing.T) {
	OnlyLong(t)
	c := newCluster(t)
	c.commit("created", `spec: {compute: {replicas: 3}, cluster: {replication: 2}}`)
	c.AwaitReady()
	count := c.startCounting()
	c.commit("stops all nodes, volumes kept", `spec: {compute: {replicas: 0}}`)
	c.Await(Current, meta.Stopped)
	c.commit("grows", `spec: {compute: {replicas: 2}}`)
	c.Await(Failed, meta.ShrinkRefused)
	Await(c.World, "restate", func(set *appsv1.StatefulSet) bool { return set.Status.ReadyReplicas == 3 })
	count.awaitWrites()

	restarts := c.watchRestarts()
	c.commit("restarts 3 pods, because spec.compute.restartedAt changed", `spec: {compute: {replicas: 3, restartedAt: now}}`)
	c.AwaitReady()
	order, most := restarts()
	c.Equal("the restarts", []int{len(order), most}, []int{3, 1})

	c.commit("without draining any", `spec: {compute: {replicas: 2}, cluster: {scaleDown: Immediate}}`)
	AwaitGone[corev1.Pod](c.World, "restate-2")
	c.Equal("whether its volume stays", Exists[corev1.PersistentVolumeClaim](c.World, "storage-restate-2"), true)
	count.finish()
}

func TestOneCopyIsWarnedOfAndLostDisksAreReported(t *testing.T) {
	c := newCluster(t)
	c.commit("created", `spec: {compute: {replicas: 2}, cluster: {partitions: 1}}`)
	c.AwaitReady()
	c.Equal("the warning", conditions.GetReason(c.Get(), meta.ReplicatedCondition), string(meta.SingleCopy))
	c.AwaitEvent(meta.SingleCopy)

	c.commit("stops all nodes", `spec: {compute: {replicas: 0}}`)
	c.Await(Current, meta.Stopped)
	c.Kubectl("", "delete", "pvc", "--all")
	c.commit("grows", `spec: {compute: {replicas: 2}}`)
	c.Contains(c.Await(Failed, meta.DataLost), "not provisioned again")
	c.crashOperator()
	c.AwaitReconcile()
	c.Await(Failed, meta.DataLost)
	c.Equal("the provisionings", len(c.Notes(meta.Provisioned)), 1)
}

func TestWithoutTheNodePortKubernetesRollsAndAHandSetOnDeleteStands(t *testing.T) {
	OnlyLong(t)
	c := newCluster(t)
	c.commit("created", `spec: {compute: {replicas: 2, env: [{name: RESTATE_BIND_PORT, value: "5123"}, {name: RESTATE_ADVERTISED_ADDRESS, value: "http://localhost:5123"}]}}`)
	c.AwaitReady()
	c.Equal("the condition", conditions.GetReason(c.Get(), meta.PacedRollsCondition), string(meta.NodePortUnreachable))
	pods := c.Pods()
	c.commit("without waiting for Restate", `spec: {compute: {restartedAt: first}}`)
	c.AwaitReady()
	c.Equal("whether a pod was left", slices.ContainsFunc(c.Pods(), func(uid string) bool { return slices.Contains(pods, uid) }), false)

	c.PatchYAML(c.Nodes(), `spec: {updateStrategy: {type: OnDelete, rollingUpdate: null}}`)
	pods = c.Pods()
	c.commit("when you delete it", `spec: {compute: {restartedAt: second, replicas: null}}`)
	c.AwaitReady()
	c.Equal("the pods", c.Pods(), pods)
	c.Equal("the strategy", c.Nodes().Spec.UpdateStrategy.Type, appsv1.OnDeleteStatefulSetStrategyType)
}

func TestANodeThatNeverRanNeedsNoDraining(t *testing.T) {
	c := newCluster(t)
	c.commit("created", `spec: {compute: {replicas: 3, nodeSelector: {bed: none}}}`)
	c.Await(InProgress, meta.StatefulSetPodNotReady)
	c.commit("", `spec: {compute: {replicas: 1}}`)
	Await(c.World, "restate", func(set *appsv1.StatefulSet) bool { return set.Status.Replicas == 1 })
	c.Delete(c.Ref(), metav1.DeletePropagationBackground)
}
