package decide

import (
	"slices"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	corev1 "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
)

// How long the node port may be unreachable before Kubernetes is left to roll the pods. A policy that
// admits the operator may be new, and a network that did admit it may come back.
const (
	firstContactTimeout = 15 * time.Second
	lostContactTimeout  = 5 * time.Minute
)

const singleCopyAdvice = "The cluster has several nodes, and keeps one copy of its data. " +
	"Set spec.cluster.replication to 2 or more"

// observedStatus returns all of status that follows from the observation alone, and the warnings that go with it.
func observedStatus(seen Observed) (v1.RestateClusterStatus, action.List) {
	draft := &v1.RestateCluster{ObjectMeta: seen.Cluster.ObjectMeta, Status: *seen.Cluster.Status.DeepCopy()}
	status := &draft.Status
	status.Shrink, status.Replacement = nil, nil
	status.VolumeBytes, status.MinStorageBytes = largestVolume(seen), 0
	if least := leastSize(seen); least < status.VolumeBytes {
		status.MinStorageBytes = least
	}
	status.Provisioned = status.Provisioned || (seen.Cluster.Spec.Cluster.Provisions() && existsAlready(seen))
	kube.SetCondition(draft, protectionCondition(seen), seen.Now)
	reportAzure(draft, seen)
	reportNodes(draft, seen.Nodes, seen.Now)
	reportZones(draft, seen)
	reportBackups(draft, seen)
	status.Restore = reportRestore(seen)
	// With a client certificate, this condition is all that shows whether it works.
	if !seen.Builder().NeedsSurveys() && seen.Nodes.CertifiedName == "" {
		conditions.Delete(draft, meta.PacedRollsCondition)
	}

	wasSingle := conditions.IsFalse(seen.Cluster, meta.ReplicatedCondition)
	isSingle := conditions.IsFalse(draft, meta.ReplicatedCondition)
	if isSingle && !wasSingle && seen.Cluster.Spec.Cluster.Replication == 0 {
		return *status, action.List{action.Warning(meta.SingleCopy, singleCopyAdvice)}
	}
	return *status, nil
}

// existsAlready looks at the volumes too. Status goes with the object, but their mark stays with the data.
func existsAlready(seen Observed) bool {
	isMarked := func(claim *corev1.PersistentVolumeClaim) bool {
		return claim.Annotations[meta.ProvisionedAnnotation] != ""
	}
	return slices.ContainsFunc(seen.volumes(), isMarked) || anyHasJoined(seen.Nodes)
}

func reportNodes(draft *v1.RestateCluster, cluster nodes.Cluster, now time.Time) {
	status, survey := &draft.Status, cluster.Survey
	if len(cluster.Pods) == 0 {
		status.Nodes, status.Replication, status.Partitions = nil, nil, nil
		conditions.Delete(draft, meta.PacedRollsCondition)
		conditions.Delete(draft, meta.ReplicatedCondition)
		return
	}
	kube.SetCondition(draft, pacedRollsCondition(cluster), now)
	if survey == nil {
		for i := range status.Nodes {
			status.Nodes[i].State = "unknown"
		}
		status.Partitions = nil
		return
	}

	status.Nodes, status.Partitions = nil, new(cluster.Partitions())
	for _, member := range survey.Members {
		status.Nodes = append(status.Nodes, v1.NodeStatus{
			Name: member.Name, ID: member.ID.String(), State: member.State, Version: member.Version, Zone: member.Zone,
		})
	}
	status.Replication = &v1.ReplicationStatus{Partitions: survey.PartitionReplication, Logs: survey.LogReplication}
	if len(cluster.Pods) == 1 {
		conditions.Delete(draft, meta.ReplicatedCondition)
	} else {
		kube.SetCondition(draft, replicatedCondition(*status.Replication), now)
	}
}

func pacedRollsCondition(cluster nodes.Cluster) kube.Condition {
	if cluster.Unreachable() {
		return kube.Condition{
			Type: meta.PacedRollsCondition, Reason: meta.NodePortUnreachable,
			Message: "The operator cannot ask the nodes on port 5122. " +
				"While that lasts, Kubernetes rolls them without waiting for Restate, and none can be removed. " +
				cluster.AdviseOnPort(),
		}
	}
	return kube.Condition{
		Type: meta.PacedRollsCondition, Holds: true, Reason: meta.NodePortReachable,
		Message: "Each restart waits until all nodes have caught up",
	}
}

func replicatedCondition(replication v1.ReplicationStatus) kube.Condition {
	if min(nodes.Copies(replication.Partitions), nodes.Copies(replication.Logs)) == 1 {
		return kube.Condition{Type: meta.ReplicatedCondition, Reason: meta.SingleCopy, Message: singleCopyAdvice}
	}
	return kube.Condition{
		Type: meta.ReplicatedCondition, Holds: true, Reason: meta.SeveralCopies,
		Message: "More than one node has each partition and log",
	}
}

// withoutNewPortFailure keeps the timeout of the node port from starting while the operator's own NetworkPolicy
// may be what is missing. Otherwise the commit that brings the policy could roll the nodes unpaced.
func withoutNewPortFailure(seen Observed, status v1.RestateClusterStatus) v1.RestateClusterStatus {
	if conditions.IsFalse(seen.Cluster, meta.PacedRollsCondition) {
		return status
	}
	status.Conditions = slices.DeleteFunc(slices.Clone(status.Conditions), func(c metav1.Condition) bool {
		return c.Type == meta.PacedRollsCondition && c.Status == metav1.ConditionFalse
	})
	return status
}

// nodePortTimedOut reports whether the nodes have been unreachable for so long that no roll should wait for them.
func nodePortTimedOut(status v1.RestateClusterStatus, now time.Time) bool {
	timeout := firstContactTimeout
	if len(status.Nodes) > 0 {
		timeout = lostContactTimeout
	}
	paced := apimeta.FindStatusCondition(status.Conditions, meta.PacedRollsCondition)
	return paced != nil && paced.Status == metav1.ConditionFalse && now.Sub(paced.LastTransitionTime.Time) >= timeout
}
