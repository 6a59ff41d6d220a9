package sim

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
)

// zoneEvents spread the copies over zones, and take that back.
func zoneEvents() []eventKind {
	return []eventKind{onCluster(3, func(d *dice) (string, func(*clusterRepo)) {
		text, patch := option{"spec.cluster.zones", []string{"{replication: 2}", "{replication: 2}", "null"}}.draw(d)
		return "commit " + text, func(c *clusterRepo) { c.commit(patch) }
	})}
}

// zoneOf puts the nodes into three zones in turn, as a spread constraint does with pods that start in order.
func zoneOf(pod string) string { return fmt.Sprintf("zone-%c", 'a'+kubemodel.Ordinal(pod)%3) }

// scheduleOverZones gives a Node to each pod that has a spread constraint. No other pod needs one.
func (w *world) scheduleOverZones() {
	for _, pod := range kubemodel.List[corev1.Pod](w.api, clusterName) {
		if len(pod.Spec.TopologySpreadConstraints) == 0 || kubemodel.ClaimOf(pod) == "" || pod.Spec.NodeName != "" {
			continue
		}
		machine := &corev1.Node{}
		machine.Name, machine.Labels = "in-"+zoneOf(pod.Name), map[string]string{corev1.LabelTopologyZone: zoneOf(pod.Name)}
		if w.api.Current(machine) == nil {
			utilruntime.Must(w.api.Create(kubemodel.Kubernetes, machine))
		}
		kubemodel.Edit(w.api, pod, func(pod *corev1.Pod) { pod.Spec.NodeName = machine.Name })
	}
}

// readyWithoutZones complains of a Ready cluster whose copies are not in the zones that its spec asks for.
func (c *clusterRepo) readyWithoutZones() string {
	stored, cluster := c.stored(), c.nodes.Cluster()
	if !c.isReady() || meta.Suspended(stored) || isGoing(stored) || stored.Spec.Cluster.Zones == nil || cluster == nil ||
		*stored.Spec.Compute.Replicas == 0 {
		return ""
	}
	for _, member := range cluster.Members {
		if member.Running && member.Zone != zoneOf(member.Name) {
			return fmt.Sprintf("the cluster is Ready, and %s takes its zone to be %q", member.Name, member.Zone)
		}
	}
	if zones := cluster.FewestZones(); zones < stored.Spec.Cluster.Zones.Replication {
		return fmt.Sprintf("the cluster is Ready, and some copies are in only %d zones", zones)
	}
	return ""
}
