package decide

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// stateOf returns the input of the decisions about the nodes. status is the one that this reconcile reports.
func stateOf(seen Observed, status v1.RestateClusterStatus) nodes.State {
	builder, live := seen.Builder(), seen.StatefulSet
	state := nodes.State{
		Cluster: seen.Nodes, Spec: seen.Cluster.Spec.Cluster, Steady: seen.Steady,
		Live: builder.LiveNodes, Wanted: ptr.Deref(seen.Cluster.Spec.Compute.Replicas, builder.LiveNodes),
		Provisioned: status.Provisioned, HasSnapshots: builder.HasSnapshots(), HasControlJob: seen.controlJob() != nil,
		IsRestoring: seen.IsRestoring(), Roller: rollerOf(seen), PortTimedOut: nodePortTimedOut(status, seen.Now),
		RevisionKnown: live != nil && live.Status.ObservedGeneration == live.Generation,
	}
	if live == nil && seen.Cluster.Spec.Compute.Replicas == nil {
		state.Wanted = max(state.Wanted, 1)
	}
	if headless := seen.headless(); headless != nil {
		state.Discarded = restate.ParseNodeID(headless.Annotations[meta.DiscardedMemberAnnotation])
	}
	for _, node := range status.Nodes {
		state.Known = append(state.Known, node.Name)
	}
	for _, claim := range seen.Claims {
		if isNodeVolume(claim) {
			state.Volumes = append(state.Volumes, volumeOf(seen, claim))
		}
	}
	return state
}

func volumeOf(seen Observed, claim *corev1.PersistentVolumeClaim) nodes.Volume {
	var succession nodes.Succession
	_ = json.Unmarshal([]byte(claim.Annotations[meta.ReplacedMemberAnnotation]), &succession) // Most claims have none.
	return nodes.Volume{
		Ordinal: build.OrdinalOf(claim), Exists: true, Terminating: claim.DeletionTimestamp != nil,
		Membership: membershipOf(claim), Version: claim.Annotations[meta.VersionAnnotation],
		Succession: succession,
		Inherited:  claim.CreationTimestamp.Before(&seen.Cluster.CreationTimestamp),
	}
}

// actOnNodes turns the nodes' next action into writes.
func actOnNodes(seen Observed, state nodes.State, next nodes.Action) step {
	claim := seen.claimOf(next.Pod)
	var marking action.List
	if claim != nil && next.Mark != "" {
		marking = action.SetAnnotation(claim, meta.MembershipAnnotation, string(next.Mark))
	}
	if claim != nil && next.Succession != nil {
		marking = append(marking, noteSuccession(claim, *next.Succession)...)
	}
	if next.Kind != nodes.Nothing || len(marking) > 0 {
		marking = slices.Insert(marking, 0, action.Action(action.Confirm{}))
	}
	return do(marking...).then(func() step { return nodeStep(seen, state, next, claim) })
}

func noteSuccession(claim *corev1.PersistentVolumeClaim, succession nodes.Succession) action.List {
	var note []byte
	if succession.Of != 0 {
		note, _ = json.Marshal(succession) // The type has no value that cannot be encoded.
	}
	return action.SetAnnotation(claim, meta.ReplacedMemberAnnotation, string(note))
}

func nodeStep(seen Observed, state nodes.State, next nodes.Action, claim *corev1.PersistentVolumeClaim) step {
	call := CallNodes{Action: next, Pods: []string{state.SurveyedBy}, Copies: nodes.WantedReplication(state.Spec)}
	var actions action.List
	switch next.Kind {
	case nodes.Nothing:
		if !next.Report.Blocks() {
			actions = deleteIfOwned(seen, seen.Builder().Control(nil))
		}
	case nodes.Restart:
		restarted := action.Normal(meta.NodeRestarted, "%s", next.Report.Message)
		actions = action.List{action.Delete{Object: seen.pod(next.Pod)}, restarted}
	case nodes.EndRoll:
		actions = endRoll(seen)
	case nodes.Provision:
		// The zones are added once the nodes are known to be in enough of them.
		call.Copies = restate.Replication{Nodes: min(call.Copies.Nodes, state.Live)}
		call.Pods, call.Partitions = []string{next.Pod}, state.Spec.Partitions
		actions = action.List{call, action.Normal(meta.Provisioned, "Provisioned the cluster through %s", next.Pod)}
		actions = append(actions, protectVolumes(seen, true)...)
	case nodes.SetReplication:
		actions = action.List{call, action.Normal(meta.Replicating,
			"Set the replication to %s, from %s", nodes.DescribeCopies(call.Copies), state.Survey.PartitionReplication)}
	case nodes.ExtendLogs, nodes.TrimLogs, nodes.Snapshot:
		actions = action.List{call}
	case nodes.LeaveMetadata:
		// Only the metadata leader can do it, and the survey does not say which node that is.
		call.Pods = answeringPods(state.Cluster)
		actions = action.List{call}
	case nodes.RunCommand:
		return runCommand(seen, next)
	case nodes.DeleteVolume:
		removed := action.Normal(meta.NodeRemoved, "Removed %s from the cluster, and deleted its volume", next.Pod)
		actions = append(deleteIfOwned(seen, seen.Builder().Control(nil)), action.Delete{Object: claim}, removed)
	case nodes.ResetMetadata:
		return resetMetadata(seen, next, claim)
	case nodes.Discard:
		if next.ID != 0 {
			actions = noteDiscarded(seen, next.ID.String())
		}
		actions = append(actions, discardNode(seen, claim, seen.pod(next.Pod))...)
	case nodes.EndReplacement:
		replaced := action.Normal(meta.NodeReplaced, "Replaced node %s, which is now %s", next.Pod, next.ID)
		actions = append(noteDiscarded(seen, ""), replaced)
	}
	return blocked(next.Report, actions...)
}

// noteDiscarded keeps a request on the headless Service, which outlasts the claim that had it.
func noteDiscarded(seen Observed, member string) action.List {
	if seen.headless() == nil {
		return nil
	}
	return action.SetAnnotation(seen.headless(), meta.DiscardedMemberAnnotation, member)
}

// discardNode deletes a claim that a person has given up, and the pod that keeps it from going. pod may be nil.
func discardNode(seen Observed, claim *corev1.PersistentVolumeClaim, pod *corev1.Pod) action.List {
	// The lock makes sure that the request has not been taken back.
	actions := action.List{action.Delete{Object: claim, Locked: true}}
	switch {
	case pod == nil:
	case pod.DeletionTimestamp == nil:
		actions = append(actions, action.ConfirmExists{Object: claim}, action.Delete{Object: pod})
	case seen.Now.After(pod.DeletionTimestamp.Time):
		// No kubelet in a dead zone confirms that a pod has stopped. If it still runs, the cluster needs nothing of it.
		actions = append(actions, action.ForceDelete{Pod: pod})
	}
	return actions
}

func answeringPods(cluster nodes.Cluster) (names []string) {
	for _, pod := range cluster.Pods {
		if pod.Health != nil {
			names = append(names, pod.Name)
		}
	}
	return names
}
