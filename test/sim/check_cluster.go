package sim

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
	"github.com/restate-gitops/restate-operator/test/sim/restatemodel"
)

// surveyAge is how new a change of the nodes must be for the operator's last survey not to show it.
const surveyAge = 10 * time.Second

// noteSpec remembers what the stored spec allows.
func (c *clusterRepo) noteSpec() {
	stored := c.stored()
	if stored == nil || isGoing(stored) {
		c.deletedAt = time.Now()
	}
	if stored == nil {
		return
	}
	if stored.Spec.Cluster.ScaleDown == v1.ScaleDownImmediate {
		c.immediateAt = time.Now()
	}
	if isGoing(stored) && stored.Spec.Storage.DeletionPolicy == v1.Delete {
		c.giveUpVolumes()
	}
}

func (c *clusterRepo) giveUpVolumes() {
	for _, claim := range kubemodel.List[corev1.PersistentVolumeClaim](c.api, clusterName) {
		c.deletable.Insert(string(claim.UID))
	}
}

// recentlyDeleted reports whether a Restate is a RestateCluster that the operator may take to be gone.
func (c *clusterRepo) recentlyDeleted(server *restatemodel.Server) bool {
	return server.Name == clusterName && (c.stored() == nil || recently(c.deletedAt) || c.namespaceIsGoing(clusterName))
}

func (c *clusterRepo) isReady() bool {
	stored := c.stored()
	return stored != nil && kube.IsReady(stored)
}

// checkClusterChange judges each write that stops a node or deletes a volume.
func (w *world) checkClusterChange(change kubemodel.Change) {
	w.cluster.noteChange(change)
	if w.ledger.restoring || change.After == nil || change.After.GetNamespace() != clusterName {
		return
	}
	deleted := isGoing(change.After) && change.Before != nil && !isGoing(change.Before)
	switch after := change.After.(type) {
	case *corev1.PersistentVolumeClaim:
		if deleted {
			w.cluster.checkVolumeUnneeded(after, change.Actor)
		}
	case *batchv1.Job:
		if change.Before == nil {
			w.cluster.checkCommand(after)
		}
	case *policyv1.PodDisruptionBudget:
		if before, _ := change.Before.(*policyv1.PodDisruptionBudget); before != nil && !allowsEviction(before) && allowsEviction(after) {
			w.cluster.checkBudgetOpens()
		}
	case *corev1.Pod:
		if deleted && change.Actor == kubemodel.Operator {
			w.cluster.checkRestartIsSafe(after)
		}
	case *appsv1.StatefulSet:
		if change.Actor == kubemodel.Operator && change.Before != nil {
			w.cluster.checkScaleDown(*change.Before.(*appsv1.StatefulSet).Spec.Replicas, *after.Spec.Replicas)
		}
	}
}

// noteChange remembers when what the operator acts on has changed, and empties the volume of a claim that is gone.
func (c *clusterRepo) noteChange(change kubemodel.Change) {
	switch before := change.Before.(type) {
	case *corev1.PersistentVolumeClaim:
		after, _ := change.After.(*corev1.PersistentVolumeClaim)
		if after == nil && !c.ledger.restoring {
			c.nodes.Wipe(before.UID)
		}
		if isToReplace(before) != isToReplace(after) {
			c.changedAt = time.Now()
		}
	case *v1.RestateCluster, *appsv1.StatefulSet:
		if change.After == nil || change.After.GetGeneration() != before.GetGeneration() {
			c.changedAt = time.Now()
		}
	}
}

func (c *clusterRepo) checkVolumeUnneeded(claim *corev1.PersistentVolumeClaim, actor kubemodel.Actor) {
	disk, written := c.nodes.Disks[claim.UID]
	isUnused := claim.Status.Phase != corev1.ClaimBound || claim.Annotations[meta.MembershipAnnotation] == string(nodes.Retired)
	isGivenUp := isToReplace(claim) || recently(c.deletedAt) || c.deletable.Has(string(claim.UID))
	if actor == kubemodel.Operator && !isUnused && !isGivenUp {
		c.failf(KeepsData, "the operator deletes %s, which was neither asked for nor drained", claim.Name)
	}
	if !written || c.deletable.Has(string(claim.UID)) || disk.Cluster.Member(disk.Member.Name) != disk.Member {
		return
	}
	if actor == kubemodel.Operator && isToReplace(claim) {
		c.checkMayDiscard(disk)
		return
	}
	// A namespace that is given up takes the volumes with it that were made while it was going.
	if !c.namespaceIsGoing(clusterName) || !recently(c.deletedAt) || c.deletable.Len() == 0 {
		c.failf(KeepsData, "%s is deleted, although %s is a member of the cluster", claim.Name, disk.Member.Name)
	}
}

func (c *clusterRepo) checkScaleDown(before, after int32) {
	cluster, stored := c.nodes.Cluster(), c.stored()
	immediate := recently(c.immediateAt) || (stored != nil && stored.Spec.Cluster.ScaleDown == v1.ScaleDownImmediate)
	if cluster == nil || after == 0 || immediate {
		return
	}
	for _, member := range cluster.Members {
		ordinal := kubemodel.Ordinal(member.Name)
		holds := cluster.Holds(member)
		if after <= ordinal && ordinal < before && holds != "" && time.Since(member.JoinedAt) > surveyAge {
			c.failf(KeepsData, "the operator stops %s, which holds %s", member.Name, holds)
		}
	}
}

func (c *clusterRepo) isResetting() bool {
	job := kubemodel.Get[batchv1.Job](c.api, clusterName, build.ControlName)
	return job != nil && len(job.Spec.Template.Spec.Volumes) > 0 && job.Spec.Template.Spec.Volumes[0].PersistentVolumeClaim != nil
}

// checkRestartIsSafe allows the restart of a node that works only while the others do too, or while
// the cluster serves nothing anyway.
func (c *clusterRepo) checkRestartIsSafe(pod *corev1.Pod) {
	cluster := c.nodes.Cluster()
	if cluster == nil || !cluster.Serves() || time.Since(cluster.DownAt) < surveyAge {
		return
	}
	restarted := cluster.Member(pod.Name)
	if restarted == nil || !restarted.CaughtUp() || time.Since(restarted.Since) < 2*surveyAge {
		return
	}
	// A successor that cannot join the metadata cluster has no vote, and only its restart gives it one.
	claim := kubemodel.Get[corev1.PersistentVolumeClaim](c.api, clusterName, kubemodel.ClaimOf(pod))
	if claim != nil && claim.Annotations[meta.ReplacedMemberAnnotation] != "" && c.isResetting() {
		return
	}
	set := kubemodel.Get[appsv1.StatefulSet](c.api, clusterName, v1.ChildName)
	for _, member := range cluster.Members {
		wanted := set != nil && kubemodel.Ordinal(member.Name) < *set.Spec.Replicas
		if wanted && !member.Running && time.Since(member.Since) > surveyAge {
			c.failf(KeepsQuorum, "the operator restarts %s while %s is down", pod.Name, member.Name)
		}
	}
}

func (w *world) checkProvisioning() {
	if w.nodes.Cluster() != nil {
		w.failf(KeepsData, "the operator provisions a second cluster beside the data of the first")
	}
}

// readyWithoutBeingWhole complains of a Ready cluster that does not match its spec.
func (c *clusterRepo) readyWithoutBeingWhole() string {
	stored := c.stored()
	if !c.isReady() || meta.Suspended(stored) || isGoing(stored) || *stored.Spec.Compute.Replicas == 0 {
		return ""
	}
	replicas, cluster := int(*stored.Spec.Compute.Replicas), c.nodes.Cluster()
	if cluster == nil {
		return "the cluster is Ready, and is not provisioned"
	}
	// Nodes that were stopped without draining stay members.
	if len(cluster.Members) != replicas && c.immediateAt.IsZero() {
		return fmt.Sprintf("the cluster is Ready with %d members, and should have %d", len(cluster.Members), replicas)
	}
	for _, pod := range kubemodel.List[corev1.Pod](c.api, clusterName) {
		image := pod.Spec.Containers[0].Image
		if kubemodel.ClaimOf(pod) != "" && (image != stored.Spec.Compute.Image || !kubemodel.IsReady(pod)) {
			return fmt.Sprintf("the cluster is Ready, and %s is not, or runs %s", pod.Name, image)
		}
	}
	return ""
}

func (c *clusterRepo) staleStatus() string {
	if stored := c.stored(); stored != nil && !meta.Suspended(stored) {
		return staleStatus(stored)
	}
	return ""
}
