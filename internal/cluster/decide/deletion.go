package decide

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// Deletion keeps or deletes the data of a terminating RestateCluster. The garbage collector takes the other
// children. The namespace and the claims must have been read from the API server, and not from a cache.
func Deletion(seen Observed) Plan {
	all := do(action.Confirm{}).then(func() step {
		switch {
		case seen.Namespace == nil || seen.Namespace.DeletionTimestamp != nil:
			return end(result.Ready(meta.DataDeleted, "There is no namespace"))
		case seen.Cluster.Spec.IsDrill() && seen.StatefulSet != nil && metav1.IsControlledBy(seen.StatefulSet, seen.Cluster):
			// Deleting the namespace would take the NetworkPolicies from nodes that still run.
			stopping := result.Wait(meta.StatefulSetScaling, "Waiting for the drill's nodes to stop, so that they stay isolated")
			return blocked(stopping, action.Delete{Object: seen.StatefulSet, Propagation: metav1.DeletePropagationForeground})
		case seen.Builder().DeletionPolicy() == v1.Delete:
			return deleteData(seen)
		}
		return retainData(seen)
	})
	return Plan{Actions: all.actions, result: all.result, status: seen.Cluster.Status}
}

// end is the last step of a deletion.
func end(done result.Result, actions ...action.Action) step {
	return step{actions: actions, result: done}
}

// requeueNow ends a reconcile whose writes no watch may report.
var requeueNow = result.KeepStatus().Requeue()

func retainData(seen Observed) step {
	if seen.namespaceIsCollectable() {
		// Nothing else stands between the namespace and the garbage collector.
		return blocked(requeueNow, detachNamespace(seen)...)
	}
	name := seen.Namespace.Name
	removal := "kubectl delete namespace " + name
	if !seen.ownsNamespace() {
		removal = "kubectl -n " + name + " delete pvc -l " + labels.FormatLabels(v1.SelectorLabels(name))
	}
	kept := action.Normal(meta.DataRetained,
		"Kept namespace %s and its %d volumes. Applying the RestateCluster again brings the data back. To remove it: %s",
		name, len(seen.volumes()), removal)
	return do(protectVolumes(seen, seen.Cluster.Status.Provisioned)...).
		then(func() step { return adoptRestored(seen) }).
		then(func() step { return end(result.Ready(meta.DataRetained, "The data is kept"), kept) })
}

func deleteData(seen Observed) step {
	name, deleted := seen.Namespace.Name, result.Ready(meta.DataDeleted, "The data is deleted")
	if seen.ownsNamespace() && seen.ManagesNamespaces {
		return end(deleted, action.Delete{Object: seen.Namespace},
			action.Normal(meta.DataDeleted, "Deleted namespace %s with all volumes, as the deletionPolicy Delete asks", name))
	}
	if checkStatefulSetIsOurs(seen).stops() {
		return end(result.Ready(meta.DataRetained, "The volumes are those of someone else's StatefulSet"))
	}
	if adoption := adoptRestored(seen); adoption.stops() {
		return adoption
	}
	if live := seen.StatefulSet; live != nil && live.DeletionTimestamp == nil {
		// The StatefulSet goes first, since its controller would make the volumes again.
		return blocked(requeueNow, action.Delete{Object: live})
	}

	var actions action.List
	for _, claim := range seen.volumes() {
		actions = append(actions, action.Delete{Object: claim})
	}
	done := action.Normal(meta.DataDeleted, "Deleted the volumes in namespace %s, as the deletionPolicy Delete asks", name)
	return end(deleted, append(actions, done)...)
}
