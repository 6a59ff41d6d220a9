package nodes

import (
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// ProvisionRecheck is a timer because pods are not watched, and get ready only after provisioning.
const ProvisionRecheck = 2 * time.Second

// provision creates the Restate cluster, unless there is any sign that it exists.
func provision(s State) Action {
	switch {
	case !s.Spec.Provisions() || len(s.Pods) == 0:
		return Action{}
	case s.Provisioned:
		return wait(checkDataIsThere(s))
	}
	if waiting := awaitAnswers(s); waiting.Blocks() {
		return wait(waiting.RequeueAfter(ProvisionRecheck))
	}
	first := s.Pods[0].Name
	return Action{Kind: Provision, Pod: first, Report: result.Wait(meta.NodesNotServing,
		"Provisioned the cluster through %s. Waiting for the nodes to join it", first)}
}

// awaitAnswers blocks while a node that might belong to a cluster has not said that it does not.
func awaitAnswers(s State) result.Result {
	for ordinal, pod := range s.Pods {
		// A volume that is older than the RestateCluster can hold a cluster.
		isNeeded := ordinal == 0 || s.volume(int32(ordinal)).Inherited
		if isNeeded && !pod.Running {
			return result.Wait(meta.ProvisioningPodNotRunning, "Provisioning waits for pod %s to run", pod.Name)
		}
	}
	for _, pod := range s.Pods {
		if pod.Running && pod.Health == nil {
			return result.Wait(meta.ProvisioningFailed,
				"Provisioning waits for %s", s.Describe(pod))
		}
	}
	return result.Result{}
}

// checkDataIsThere stalls a provisioned cluster whose nodes all have empty volumes. A node that is only
// starting looks so for a moment.
func checkDataIsThere(s State) result.Result {
	if !s.Empty() || s.Steady < 2*Settle {
		return result.Result{}
	}
	var newDestination string
	if s.HasSnapshots {
		newDestination = " with a snapshot destination that is empty. " +
			"A new cluster cannot open its partitions from the old one's snapshots"
	}
	return result.Stall(meta.DataLost,
		"The cluster was provisioned, and now every node's volume is empty. It is not provisioned again. "+
			"Restore the volumes. Or start without the data: delete the RestateCluster, "+
			"run kubectl -n %s delete pvc -l %s, and apply the RestateCluster again%s",
		s.Namespace, labels.FormatLabels(v1.SelectorLabels(s.Namespace)), newDestination)
}
