package decide

import (
	"slices"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// holdsEvictions reports whether the disruption budget must allow none. Kubernetes would allow the next as soon as a
// pod is ready, which is long before its node has caught up.
func holdsEvictions(seen Observed) bool {
	cluster := seen.Nodes
	// Nodes that cannot be asked might hold up the maintenance of their machines for good.
	if len(cluster.Pods) < 2 || cluster.Unreachable() || !anyHasJoined(cluster) {
		return false
	}
	if cluster.Awaited("") != "" {
		return true
	}
	// A single survey can look healthy while partitions are about to move.
	return seen.Steady < nodes.Settle && build.HoldsEvictions(seen.budget())
}

// awaitOpenBudget keeps a cluster from being ready before evictions are allowed again, which takes a few seconds.
func awaitOpenBudget(seen Observed) result.Result {
	if !holdsEvictions(seen) {
		return result.Result{}
	}
	return result.Wait(meta.NodesNotServing, "Waiting for all nodes to stay healthy for %s", nodes.Settle)
}

func anyHasJoined(cluster nodes.Cluster) bool {
	return slices.ContainsFunc(cluster.Pods, nodes.Pod.HasJoined)
}

func (o Observed) budget() *policyv1.PodDisruptionBudget {
	return childNamed[*policyv1.PodDisruptionBudget](o, v1.ChildName)
}

// withEvictions returns a builder whose disruption budget follows the nodes.
func withEvictions(seen Observed) build.Builder {
	builder := seen.Builder()
	builder.HoldsEvictions = holdsEvictions(seen)
	// The one node in trouble must not hold up the drain of its machine. With two, one may be what keeps the quorum.
	isOnlyTrouble := func(p nodes.Pod) bool { return !p.Ready && seen.Nodes.Awaited(p.Name) == "" }
	builder.SparesUnreadyPod = builder.HoldsEvictions && slices.ContainsFunc(seen.Nodes.Pods, isOnlyTrouble)
	return builder
}

// updateBudget is for a reconcile that stops early. The budget must follow the nodes even then.
func updateBudget(seen Observed) action.List {
	live, desired := seen.budget(), withEvictions(seen).DisruptionBudget()
	if live == nil || !metav1.IsControlledBy(live, seen.Cluster) || equality.Semantic.DeepEqual(live.Spec, desired.Spec) {
		return nil
	}
	return action.List{action.Apply{Object: desired}}
}
