package decide

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
)

// stateOf returns the input of the decisions about the nodes. status is the one that this reconcile reports.
func stateOf(seen Observed, status v1.RestateClusterStatus) nodes.State {
	builder, live := seen.Builder(), seen.StatefulSet
	state := nodes.State{
		Cluster: seen.Nodes, Spec: seen.Cluster.Spec.Cluster, Steady: seen.Steady,
		Live: builder.LiveNodes, Wanted: ptr.Deref(seen.Cluster.Spec.Compute.Replicas, builder.LiveNodes),
		Provisioned: status.Provisioned, HasSnapshots: builder.HasSnapshots(), HasControlJob: seen.controlJob() != nil,
		Roller: rollerOf(seen), PortTimedOut: nodePortTimedOut(status, seen.Now),
		RevisionKnown: live != nil && live.Status.ObservedGeneration == live.Generation,
	}
	if live == nil && seen.Cluster.Spec.Compute.Replicas == nil {
		state.Wanted = max(state.Wanted, 1)
	}
	for _, claim := range seen.Claims {
		if isNodeVolume(claim) {
			state.Volumes = append(state.Volumes, volumeOf(seen, claim))
		}
	}
	return state
}

func volumeOf(seen Observed, claim *corev1.PersistentVolumeClaim) nodes.Volume {
	return nodes.Volume{
		Ordinal: build.OrdinalOf(claim), Exists: true, Terminating: claim.DeletionTimestamp != nil,
		Membership: membershipOf(claim), Version: claim.Annotations[meta.VersionAnnotation],
		Inherited: claim.CreationTimestamp.Before(&seen.Cluster.CreationTimestamp),
	}
}

// actOnNodes turns the nodes' next action into writes.
func actOnNodes(seen Observed, state nodes.State, next nodes.Action) step {
	var claim *corev1.PersistentVolumeClaim
	for _, candidate := range seen.Claims {
		if nodes.Name(build.OrdinalOf(candidate)) == next.Pod {
			claim = candidate
		}
	}
	var marking action.List
	if next.Mark != "" {
		marking = action.SetAnnotation(claim, meta.MembershipAnnotation, string(next.Mark))
	}
	if next.Kind != nodes.Nothing || len(marking) > 0 {
		marking = slices.Insert(marking, 0, action.Action(action.Confirm{}))
	}
	return do(marking...).then(func() step { return nodeStep(seen, state, next, claim) })
}

func nodeStep(seen Observed, state nodes.State, next nodes.Action, claim *corev1.PersistentVolumeClaim) step {
	call := CallNodes{Action: next, Through: []string{state.SurveyedBy}, Copies: state.Spec.Replication}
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
		call.Through, call.Partitions, call.Copies = []string{next.Pod}, state.Spec.Partitions, min(call.Copies, state.Live)
		actions = action.List{call, action.Normal(meta.Provisioned, "Provisioned the cluster through %s", next.Pod)}
		actions = append(actions, protectVolumes(seen, true)...)
	case nodes.SetReplication:
		actions = action.List{call, action.Normal(meta.Replicating,
			"Set the replication to %d, from %s", call.Copies, state.Survey.PartitionReplication)}
	case nodes.ExtendLogs, nodes.TrimLogs:
		actions = action.List{call}
	case nodes.LeaveMetadata:
		// Only the metadata leader can do it, and the survey does not say which node that is.
		call.Through = answeringPods(state.Cluster)
		actions = action.List{call}
	case nodes.RunCommand:
		return runCommand(seen, next)
	case nodes.DeleteVolume:
		removed := action.Normal(meta.NodeRemoved, "Removed %s from the cluster, and deleted its volume", next.Pod)
		actions = append(deleteIfOwned(seen, seen.Builder().Control(nil)), action.Delete{Object: claim}, removed)
	}
	return blocked(next.Report, actions...)
}

func answeringPods(cluster nodes.Cluster) (names []string) {
	for _, pod := range cluster.Pods {
		if pod.Health != nil {
			names = append(names, pod.Name)
		}
	}
	return names
}

// IsSettled reports whether a StatefulSet's status says all that there is to say of its pods.
func IsSettled(live *appsv1.StatefulSet) bool {
	count, status := *live.Spec.Replicas, live.Status
	allPods := status.Replicas == count && status.ReadyReplicas == count && status.UpdatedReplicas == count
	return status.ObservedGeneration == live.Generation && allPods
}

// DescribePods returns what Kubernetes says of the nodes. pods are not needed if the StatefulSet is settled.
func DescribePods(live *appsv1.StatefulSet, pods []corev1.Pod) nodes.Cluster {
	var cluster nodes.Cluster
	byName := map[string]*corev1.Pod{}
	for i := range pods {
		byName[pods[i].Name] = &pods[i]
	}
	for ordinal := range *live.Spec.Replicas {
		name := nodes.Name(ordinal)
		described := nodes.Pod{Name: name, Exists: true, Running: true, Ready: true}
		if !IsSettled(live) {
			described = describePod(name, byName[name], live)
		}
		cluster.Pods = append(cluster.Pods, described)
		delete(byName, name)
	}
	for _, pod := range pods {
		if byName[pod.Name] != nil {
			cluster.Stopping = append(cluster.Stopping, pod.Name)
		}
	}
	return cluster
}

// brokenReasons are those with which a container will not start by waiting, with what status calls each.
// The first two alternate, and status must not follow that.
var brokenReasons = map[string]string{
	"ErrImagePull": "ErrImagePull", "ImagePullBackOff": "ErrImagePull",
	"InvalidImageName": "InvalidImageName", "CrashLoopBackOff": "CrashLoopBackOff",
	"CreateContainerConfigError": "CreateContainerConfigError", "CreateContainerError": "CreateContainerError",
}

func describePod(name string, pod *corev1.Pod, live *appsv1.StatefulSet) nodes.Pod {
	if pod == nil || pod.DeletionTimestamp != nil {
		return nodes.Pod{Name: name}
	}
	isReady := func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue }
	described := nodes.Pod{
		Name: name, Exists: true, Running: pod.Status.Phase == corev1.PodRunning,
		Ready:    slices.ContainsFunc(pod.Status.Conditions, isReady),
		Outdated: pod.Labels[appsv1.StatefulSetRevisionLabel] != live.Status.UpdateRevision,
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil {
			described.Broken = cmp.Or(brokenReasons[waiting.Reason], described.Broken)
		}
	}
	return described
}
