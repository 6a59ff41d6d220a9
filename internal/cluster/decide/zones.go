package decide

import (
	"github.com/fluxcd/pkg/runtime/conditions"
	corev1 "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// AwaitsLocation reports whether a pod is scheduled, and has yet to be told its zone.
func AwaitsLocation(pod corev1.Pod) bool {
	return pod.Spec.NodeName != "" && pod.DeletionTimestamp == nil && pod.Annotations[meta.LocationAnnotation] == "" &&
		build.ReadsLocation(pod.Spec)
}

// locatePods tells each pod that waits for it which zone it is in. Its stall holds up nothing else.
func locatePods(seen Observed) (actions action.List, trouble result.Result) {
	for _, pod := range seen.Pods.Pods {
		if !AwaitsLocation(pod) {
			continue
		}
		topology := seen.Topologies[pod.Spec.NodeName]
		switch zone := topology.Labels[corev1.LabelTopologyZone]; {
		case topology.Err != nil:
			trouble = result.Stall(meta.ZoneUnknown, "Pod %s waits to be told its zone, and its Node cannot be read: %v. "+
				"Let the operator get Nodes, or remove spec.cluster.zones", pod.Name, topology.Err)
		case zone == "":
			trouble = result.Stall(meta.ZoneUnknown, "Pod %s waits to be told its zone, and its Node %s lacks the label %s. "+
				"Add that label, or remove spec.cluster.zones", pod.Name, pod.Spec.NodeName, corev1.LabelTopologyZone)
		default:
			location := build.Location(topology.Labels[corev1.LabelTopologyRegion], zone)
			actions = append(actions, action.SetAnnotation(&pod, meta.LocationAnnotation, location)...)
		}
	}
	return actions, trouble
}

// reportZones leaves the condition as it is while no node gives a survey.
func reportZones(draft *v1.RestateCluster, seen Observed) {
	if seen.Cluster.Spec.Cluster.Zones == nil || len(seen.Nodes.Pods) == 0 {
		conditions.Delete(draft, meta.ZoneRedundantCondition)
		return
	}
	// While nodes are joining or the replication is changing, the answer would be out of date in a moment.
	if seen.Nodes.Survey == nil || len(seen.Nodes.Survey.Members) < len(seen.Nodes.Pods) {
		return
	}
	condition := kube.Condition{
		Type: meta.ZoneRedundantCondition, Holds: true, Reason: meta.ZoneLossTolerated,
		Message: "Writes would go on after the loss of any one zone",
	}
	if risk := seen.Nodes.ZoneRisk(); risk != "" {
		condition.Holds, condition.Reason, condition.Message = false, meta.ZoneLossStopsWrites, risk
	}
	kube.SetCondition(draft, condition, seen.Now)
}

// warnOfZones is for a cluster that has just become ready, since one that is still starting has no placement to judge.
func warnOfZones(seen Observed, status v1.RestateClusterStatus) action.List {
	redundant := apimeta.FindStatusCondition(status.Conditions, meta.ZoneRedundantCondition)
	if redundant == nil || redundant.Status == metav1.ConditionTrue || kube.IsReady(seen.Cluster) {
		return nil
	}
	return action.List{action.Warning(meta.ZoneLossStopsWrites, "%s", redundant.Message)}
}
