//go:build linux

package nodes

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/fluxcd/pkg/runtime/conditions"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func (c *cluster) memberID(ordinal int) string {
	for _, node := range c.Get().Status.Nodes {
		if node.Name == fmt.Sprint("restate-", ordinal) {
			return node.ID
		}
	}
	return ""
}

func (c *cluster) claim(ordinal int) *corev1.PersistentVolumeClaim {
	c.Helper()
	return Get[corev1.PersistentVolumeClaim](c.World, fmt.Sprint("storage-restate-", ordinal))
}

func (c *cluster) awaitReplacement(steps ...string) {
	c.Helper()
	Await(c.World, c.Name, func(r *v1.RestateCluster) bool {
		return r.Status.Replacement != nil && slices.Contains(steps, r.Status.Replacement.Step)
	})
}

// mayEvict asks the API server whether a pod could be evicted now.
func (c *cluster) mayEvict(ordinal int) bool {
	c.Helper()
	Await(c.World, "restate", func(b *policyv1.PodDisruptionBudget) bool { return b.Status.ObservedGeneration == b.Generation })
	eviction := &policyv1.Eviction{DeleteOptions: &metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}}
	err := Bed.Client.SubResource("eviction").Create(c.Context(), c.pod(ordinal), eviction)
	if !apierrors.IsTooManyRequests(err) {
		c.Must(err)
	}
	return err == nil
}

// loseDisk returns once the node has been replaced.
func (c *cluster) loseDisk(ordinal int, meanwhile func()) {
	c.Helper()
	claim := c.claim(ordinal)
	c.Must(Bed.WipeVolume(c.Context(), c.pod(ordinal)))
	c.awaitReplacement("DrainWorker", "ExtendLogs", "TrimLogs")
	meanwhile()
	c.Contains(c.runbook("A node lost its disk"), "restate-0")
	c.Equal("the nodes", c.members(), threeAlive)
	c.Equal("its volume", c.claim(ordinal).UID, claim.UID)
	c.Logf("restate-%d is now %s", ordinal, c.memberID(ordinal))
	c.AwaitEvent(meta.NodeReplaced, fmt.Sprintf("restate-%d, which is now %s", ordinal, c.memberID(ordinal)))
}

func TestALostDiskHealsAndTwoAreReported(t *testing.T) {
	c := newCluster(t)
	c.patches = append(c.patches, c.StartSnapshotStore())
	c.commit("created", `spec: {compute: {replicas: 3}, cluster: {replication: 2, partitions: 3}}`)
	c.AwaitReady()
	count := c.startCounting()

	c.loseDisk(0, func() {
		c.Equal("whether another node may be evicted", c.mayEvict(1), false)
		c.crashOperator()
	})
	c.Equal("the new member", c.memberID(0), "N4")
	count.awaitWrites()
	if IsLong() {
		// The first repair has left segments on just the other two nodes, so the next member has to be revived.
		for _, ordinal := range []int{1, 2} {
			c.loseDisk(ordinal, count.awaitWrites)
		}
	}
	c.Eventually(func() error { return Differ("whether a node may be evicted again", c.mayEvict(1), true) })
	count.finish()

	resume := Bed.HoldRestarts(c.pod(0))
	c.Must(errors.Join(Bed.WipeVolume(c.Context(), c.pod(0)), Bed.WipeVolume(c.Context(), c.pod(2))))
	resume()
	c.Await(Failed, meta.QuorumLost)
	c.Contains(c.runbook("The quorum is lost"), "2 of 3 nodes are empty: restate-0, restate-2", "RestateBackup")
}

func TestAPersonReplacesNodesInAGovernedCluster(t *testing.T) {
	OnlyLong(t)
	c := newCluster(t)
	c.Govern()
	c.issueCertificates()
	c.patches = append(c.patches, c.StartSnapshotStore(), c.FitsGovernance(), tlsConfig("require"))
	c.commit("created", `spec: {compute: {replicas: 3}, cluster: {replication: 2, nodeReplacement: Manual}}`)
	c.AwaitReady()
	count := c.startCounting()

	// The claim is deleted, as a person does to free a pod from a machine that is gone.
	c.Delete(c.claim(1), metav1.DeletePropagationBackground)
	c.Delete(c.pod(1), metav1.DeletePropagationBackground)
	c.Contains(c.Await(Failed, meta.ReplacementRefused), "restate-1 has lost its data", "nodeReplacement is Manual")
	c.runbook("A disk is bad, or a zone is dead", "NODE=restate-1")
	count.awaitWrites()

	pods := c.Pods()
	c.Plugin(0, "", "replace-node", c.Name, "restate-0", "--yes", "--wait=false")
	c.awaitReplacement("DrainWorker")
	c.Plugin(0, "", "replace-node", c.Name, "restate-0", "--cancel")
	c.AwaitReady()
	c.Equal("the pods after the request was taken back", c.Pods(), pods)

	claim := c.claim(0)
	c.runbook("A disk is bad, or a zone is dead", "NODE=restate-0")
	c.Equal("whether its volume is new", c.claim(0).UID != claim.UID, true)
	c.Equal("the nodes", c.members(), threeAlive)
	count.finish()
}

func TestWritesOutlastAZone(t *testing.T) {
	OnlyLong(t)
	c := newCluster(t)
	c.Must(Bed.AddZones(c.Context(), "a", "b", "c"))
	c.patches = append(c.patches, c.StartSnapshotStore())
	c.commit("created", `spec: {compute: {replicas: 3, terminationGracePeriodSeconds: 5}, cluster: {replication: 2, zones: {replication: 2}}}`)
	c.AwaitReady()
	zones := func() (all []string) {
		for _, node := range c.Get().Status.Nodes {
			all = append(all, node.Zone)
		}
		return all
	}
	c.Equal("the zones", slices.Sorted(slices.Values(zones())), []string{"a", "b", "c"})
	c.Contains(c.Get().Status.Replication.Logs, "zone: 2")
	c.Equal("the condition", conditions.GetReason(c.Get(), meta.ZoneRedundantCondition), string(meta.ZoneLossTolerated))
	count, dead := c.startCounting(), zones()[0]

	revive, err := Bed.KillZone(c.Context(), dead)
	c.Must(err)
	defer revive()
	Await(c.World, c.Name, func(r *v1.RestateCluster) bool { return r.Status.Nodes[0].State == "dead" })
	count.awaitWrites()

	c.runbook("A disk is bad, or a zone is dead", "NODE=restate-0")
	c.Equal("whether a node is left in the dead zone", slices.Contains(zones(), dead), false)
	c.Equal("the nodes", c.members(), threeAlive)
	c.Equal("the condition", conditions.GetReason(c.Get(), meta.ZoneRedundantCondition), string(meta.ZoneLossStopsWrites))
	c.AwaitEvent(meta.ZoneLossStopsWrites, "2 of the 3 nodes")
	count.finish()
}
