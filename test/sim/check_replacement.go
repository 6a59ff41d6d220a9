package sim

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
	"github.com/restate-gitops/restate-operator/test/sim/restatemodel"
)

func (c *clusterRepo) statefulSet() *appsv1.StatefulSet {
	return kubemodel.Get[appsv1.StatefulSet](c.api, clusterName, v1.ChildName)
}

// outdatedPods returns the nodes' pods that have another template than their StatefulSet.
func (c *clusterRepo) outdatedPods() []*corev1.Pod {
	set := c.statefulSet()
	return slices.DeleteFunc(kubemodel.List[corev1.Pod](c.api, clusterName), func(pod *corev1.Pod) bool {
		return set == nil || kubemodel.ClaimOf(pod) == "" || isGoing(pod) ||
			pod.Labels[appsv1.StatefulSetRevisionLabel] == set.Status.UpdateRevision
	})
}

// checkCommand judges a Job of restatectl when it is created, since the operator cannot take it back later.
func (c *clusterRepo) checkCommand(job *batchv1.Job) {
	cluster, args := c.nodes.Cluster(), job.Spec.Template.Spec.Containers[0].Args
	if cluster == nil || cluster.NamedIn(args) == nil {
		return
	}
	switch member := cluster.NamedIn(args); {
	case slices.Contains(args, "remove"):
		c.checkRecordsAreSafe("removes " + member.Name)
	case !member.IsDraining() && (slices.Contains(args, "draining") || slices.Contains(args, "read-only")):
		c.checkDrainsAlone(cluster, member)
		c.checkMayReplaceUnasked(member)
	}
}

func (c *clusterRepo) checkDrainsAlone(cluster *restatemodel.Cluster, member *restatemodel.Member) {
	// A node that was stopped in mid-drain stays as it was.
	if !c.immediateAt.IsZero() {
		return
	}
	for _, other := range cluster.Members {
		if other != member && other.IsDraining() {
			c.failf(ReplacesSafely, "the operator drains %s while %s is being drained", member.Name, other.Name)
		}
	}
}

func (c *clusterRepo) checkMayReplaceUnasked(member *restatemodel.Member) {
	stored, ordinal := c.stored(), kubemodel.Ordinal(member.Name)
	if stored == nil || recently(c.changedAt) || isToReplace(c.claim(ordinal)) || ordinal >= *stored.Spec.Compute.Replicas {
		return
	}
	isOther := func(pod *corev1.Pod) bool { return pod.Name != member.Name }
	switch {
	case !member.HasReportedLoss():
		c.failf(ReplacesSafely, "the operator drains %s, which has its data and is wanted", member.Name)
	case stored.Spec.Cluster.NodeReplacement == v1.NodeReplacementManual:
		c.failf(ReplacesSafely, "the operator replaces %s, although that is left to a person", member.Name)
	case slices.ContainsFunc(c.outdatedPods(), isOther):
		c.failf(ReplacesSafely, "the operator begins to replace %s during a roll", member.Name)
	}
}

// checkRecordsAreSafe is for a step that cannot be undone. A volume that is lost could still be brought back.
func (c *clusterRepo) checkRecordsAreSafe(step string) {
	cluster := c.nodes.Cluster()
	if cluster == nil {
		return
	}
	isNews := func(m *restatemodel.Member) bool { return time.Since(m.WipedAt) < 2*surveyAge }
	if (cluster.HasLostRecords() || cluster.HasLostQuorum()) && !slices.ContainsFunc(cluster.Members, isNews) {
		c.failf(ReplacesSafely, "the operator %s, although the other nodes lack a quorum or some records", step)
	}
}

// checkMayDiscard judges the deletion of a member's volume that a person has asked for.
func (c *clusterRepo) checkMayDiscard(disk restatemodel.Disk) {
	if holds := disk.Cluster.HoldsData(disk.Member); holds != "" {
		c.failf(KeepsData, "the volume of %s is deleted while it holds %s", disk.Member.Name, holds)
	}
	remains := func(m *restatemodel.Member) bool {
		return m != disk.Member && (m.Running || time.Since(m.Since) < surveyAge)
	}
	if !disk.Cluster.HasQuorumOf(remains) {
		c.failf(ReplacesSafely, "the volume of %s is deleted while the other nodes are no quorum", disk.Member.Name)
	}
}
