package decide

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// IsSettled reports whether a StatefulSet's status says all that there is to say of its pods.
func IsSettled(live *appsv1.StatefulSet) bool {
	count, status := *live.Spec.Replicas, live.Status
	allPods := status.Replicas == count && status.ReadyReplicas == count && status.UpdatedReplicas == count
	return status.ObservedGeneration == live.Generation && allPods
}

// NeedsPods reports whether the pods must be read. A cluster at rest costs no such request.
func NeedsPods(seen Observed) bool {
	isInReplacement := func(claim *corev1.PersistentVolumeClaim) bool {
		return IsToReplace(claim) || claim.Annotations[meta.ReplacedMemberAnnotation] != ""
	}
	return !IsSettled(seen.StatefulSet) || slices.ContainsFunc(seen.Claims, isInReplacement)
}

// DescribePods returns what Kubernetes says of the nodes. It needs no pods if the StatefulSet is settled.
func DescribePods(seen Observed) nodes.Cluster {
	live, cluster := seen.StatefulSet, nodes.Cluster{Namespace: seen.Cluster.Name, Reported: seen.reported()}
	cluster.IsDrill = seen.Cluster.Spec.IsDrill()
	if builder := seen.Builder(); builder.ClientSecretName() != "" {
		cluster.CertifiedName = builder.CertifiedName(nodes.Name(0))
	}
	for ordinal := range *live.Spec.Replicas {
		described := nodes.Pod{Name: nodes.Name(ordinal), Exists: true, Running: true, Ready: true}
		if !IsSettled(live) {
			described = describePod(seen, described.Name)
		}
		described.ToReplace = IsToReplace(seen.claimOf(described.Name))
		cluster.Pods = append(cluster.Pods, described)
	}
	for _, pod := range seen.Pods.Pods {
		if !slices.ContainsFunc(cluster.Pods, func(p nodes.Pod) bool { return p.Name == pod.Name }) {
			cluster.Stopping = append(cluster.Stopping, pod.Name)
		}
	}
	return cluster
}

func describePod(seen Observed, name string) nodes.Pod {
	pod := seen.pod(name)
	if pod == nil {
		return nodes.Pod{Name: name, Trouble: seen.Pods.OfMissingPod()}
	}
	if pod.DeletionTimestamp != nil {
		return nodes.Pod{Name: name, Trouble: seen.Pods.Of(*pod, seen.Now)}
	}
	return nodes.Pod{
		Name: name, Exists: true, Running: pod.Status.Phase == corev1.PodRunning, Ready: diagnose.IsReady(*pod),
		Outdated: pod.Labels[appsv1.StatefulSetRevisionLabel] != seen.StatefulSet.Status.UpdateRevision,
		Trouble:  seen.Pods.Of(*pod, seen.Now),
	}
}

// waitsForPods are the reasons that a pod which does not run can lead to. Which one it is changes while its
// container restarts. A roll and a shrink are not among them, since they name the node that they wait for.
var waitsForPods = []meta.Reason{
	meta.StatefulSetScaling, meta.StatefulSetRolling, meta.StatefulSetPodNotReady, meta.PersistentVolumeClaimNotBound,
	meta.ProvisioningPodNotRunning, meta.ProvisioningFailed, meta.NodesNotServing, meta.Replicating,
}

// withCause replaces a wait for the pods by the trouble of one of them, if that is known.
func withCause(seen Observed, waiting result.Result) result.Result {
	isUnsettled := seen.Pods.Workload.Object != nil
	if !isUnsettled || waiting.Class != result.Waiting || !slices.Contains(waitsForPods, waiting.Reason) {
		return waiting
	}
	trouble := worstTrouble(seen)
	if !trouble.Found() || (trouble.Cause == diagnose.NotReady && len(seen.Nodes.Pods) > 0) {
		// Restate says better than a probe does why a node is not ready.
		if awaited := seen.Nodes.Awaited(""); waiting.Reason == meta.StatefulSetPodNotReady && awaited != "" {
			waiting.Message += ". Waiting for " + awaited
		}
		return waiting
	}

	cause := result.Wait(meta.StatefulSetPodNotReady, "%s", trouble.Describe(seen.reported()))
	badConfig := seen.Builder().CheckConfig()
	switch {
	case trouble.IsPermanent():
		cause.Class, cause.Reason = result.Stalled, meta.InvalidSpec
	case trouble.Cause == diagnose.Crashing && badConfig.Blocks():
		cause = result.Stall(meta.InvalidSpec, "%s. %s", badConfig.Message, cause.Message)
	case trouble.Cause == diagnose.ClaimUnbound:
		cause.Reason = meta.PersistentVolumeClaimNotBound
	case trouble.Cause == diagnose.Refused:
		cause.Reason = meta.StatefulSetScaling
		cause.Message += fieldFor(trouble.Detail)
	}
	return cause.RequeueAfter(waiting.After)
}

// fieldFor names the field that cures a refusal of the nodes' pods, since the user does not write their template. It
// begins with a full stop, and is empty for a refusal that it does not know.
func fieldFor(refusal string) string {
	switch {
	case strings.Contains(refusal, "security context constraint"):
		return ". On OpenShift, set spec.security.platformUserIds and restrictedPods"
	case strings.Contains(refusal, "violates PodSecurity"):
		return ". spec.security.restrictedPods makes the operator's containers pass"
	case strings.Contains(refusal, "must specify"):
		return ". Set spec.compute.resources, and spec.helpers.resources"
	}
	return ""
}

// worstTrouble prefers any trouble to a failing probe, since nodes get ready only together.
func worstTrouble(seen Observed) diagnose.Trouble {
	var worst diagnose.Trouble
	for _, pod := range DescribePods(seen).Pods {
		switch {
		case pod.Ready:
		case pod.Trouble.Found() && pod.Trouble.Cause != diagnose.NotReady:
			return pod.Trouble
		default:
			worst = cmp.Or(worst, pod.Trouble)
		}
	}
	return worst
}
