package cluster

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/frame"
	"github.com/restate-gitops/restate-operator/internal/nodes"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// Restate has no watch, so its nodes are asked: often while something is under way, and seldom at rest.
const (
	briskSurveys   = time.Second
	steadySurveys  = 5 * time.Second
	restingSurveys = 30 * time.Second
	// A policy that admits the operator may be new, and a network that did admit it may come back.
	firstContactPatience = 15 * time.Second
	lostContactPatience  = 5 * time.Minute
)

// steadiness is since when a cluster's Progress has been the same. A new process starts the clock again.
type steadiness struct {
	progress string
	since    time.Time
}

// survey asks Restate about the nodes, and puts the answer in status.
func (p *pass) survey(ctx context.Context) (outcome.Outcome, error) {
	if p.live == nil || !p.build.Surveyed() || *p.live.Spec.Replicas == 0 {
		p.reportNoSurvey()
		return proceed(nil)
	}
	if err := p.describePods(ctx); err != nil {
		return proceed(err)
	}
	var asking sync.WaitGroup
	for i := range p.seen.Pods {
		if seen := &p.seen.Pods[i]; seen.Running {
			asking.Go(func() {
				if health, err := p.node(seen.Name).Health(ctx); err == nil {
					seen.Health = &health
				}
			})
		}
	}
	asking.Wait()
	p.askInTurn(ctx)

	last, _ := p.steadiness.Load(p.Key)
	now := steadiness{progress: p.seen.Progress(), since: p.Now}
	if last, known := last.(steadiness); known && last.progress == now.progress {
		now = last
	}
	p.steadiness.Store(p.Key, now)
	p.steady = p.Now.Sub(now.since)
	p.reportSurvey()
	return proceed(nil)
}

// describePods lists the pods only if the StatefulSet's status leaves something open, so that a cluster at rest costs no request.
func (p *pass) describePods(ctx context.Context) (err error) {
	count, status := *p.live.Spec.Replicas, p.live.Status
	settled := status.ObservedGeneration == p.live.Generation && status.Replicas == count && status.ReadyReplicas == count && status.UpdatedReplicas == count
	if !settled {
		if p.livePods, err = p.pods(ctx); err != nil {
			return err
		}
	}
	for ordinal := range count {
		seen := nodes.Pod{Name: nodes.Name(ordinal), Exists: true, Running: true, Ready: true}
		if !settled {
			seen = describePod(seen.Name, p.pod(seen.Name), p.live)
		}
		p.seen.Pods = append(p.seen.Pods, seen)
	}
	return nil
}

func (p *pass) pod(name string) *corev1.Pod {
	if at := slices.IndexFunc(p.livePods, func(pod corev1.Pod) bool { return pod.Name == name }); at >= 0 {
		return &p.livePods[at]
	}
	return nil
}

// brokenReasons are those with which a container will not start by waiting.
var brokenReasons = []string{"ErrImagePull", "ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError", "CreateContainerError", "CrashLoopBackOff"}

func describePod(name string, pod *corev1.Pod, set *appsv1.StatefulSet) nodes.Pod {
	if pod == nil || pod.DeletionTimestamp != nil {
		return nodes.Pod{Name: name}
	}
	seen := nodes.Pod{
		Name: name, Exists: true, Running: pod.Status.Phase == corev1.PodRunning,
		Outdated: pod.Labels[appsv1.StatefulSetRevisionLabel] != set.Status.UpdateRevision,
		Ready: slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
		}),
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if waiting := container.State.Waiting; waiting != nil && slices.Contains(brokenReasons, waiting.Reason) {
			// The two alternate, and status must not follow that.
			seen.Broken = cmp.Or(map[string]string{"ImagePullBackOff": "ErrImagePull"}[waiting.Reason], waiting.Reason)
		}
	}
	return seen
}

// askInTurn takes the first survey that a member gives. Those that are ready are asked first.
func (p *pass) askInTurn(ctx context.Context) {
	const attempts = 2
	members := slices.DeleteFunc(slices.Clone(p.seen.Pods), func(pod nodes.Pod) bool { return pod.Health == nil || pod.Health.Incarnation == "" })
	members = slices.Concat(
		slices.DeleteFunc(slices.Clone(members), func(pod nodes.Pod) bool { return !pod.Ready }),
		slices.DeleteFunc(members, func(pod nodes.Pod) bool { return pod.Ready }))
	for _, pod := range members[:min(len(members), attempts)] {
		p.asked = p.node(pod.Name)
		if p.seen.Survey, p.surveyErr = p.asked.Survey(ctx); p.surveyErr == nil {
			return
		}
	}
}

func (p *pass) reportNoSurvey() {
	status := &p.Object.Status
	status.Nodes, status.Replication, status.Partitions = nil, nil, nil
	for _, conditionType := range []string{meta.PacedRollsCondition, meta.ReplicatedCondition} {
		conditions.Delete(p.Object, conditionType)
	}
}

func (p *pass) reportSurvey() {
	status, survey := &p.Object.Status, p.seen.Survey
	if p.unreachable() {
		frame.SetCondition(p.Object, meta.PacedRollsCondition, false, meta.NodePortUnreachable,
			"The operator cannot ask the nodes on port 5122. While that lasts, Kubernetes rolls them without waiting for Restate, and none can be removed")
	} else {
		frame.SetCondition(p.Object, meta.PacedRollsCondition, true, meta.NodePortReachable, "Each restart waits until all nodes have caught up")
	}
	if survey == nil {
		for i := range status.Nodes {
			status.Nodes[i].State = "unknown"
		}
		status.Partitions = nil
		return
	}

	status.Nodes, status.Partitions = nil, new(p.seen.Partitions())
	for _, member := range survey.Members {
		status.Nodes = append(status.Nodes, v1.NodeStatus{Name: member.Name, ID: member.ID.String(), State: member.State, Version: member.Version})
	}
	status.Replication = &v1.ReplicationStatus{Partitions: survey.PartitionReplication, Logs: survey.LogReplication}
	switch single := min(nodes.Copies(survey.PartitionReplication), nodes.Copies(survey.LogReplication)) == 1; {
	case len(p.seen.Pods) == 1:
		conditions.Delete(p.Object, meta.ReplicatedCondition)
	case !single:
		frame.SetCondition(p.Object, meta.ReplicatedCondition, true, meta.SeveralCopies, "More than one node has each partition and log")
	default:
		const message = "The cluster has several nodes, and keeps one copy of its data. Set spec.cluster.replication to 2 or more"
		if p.Object.Spec.Cluster.Replication == 0 && !conditions.IsFalse(p.Stored, meta.ReplicatedCondition) {
			p.Warn(meta.SingleCopy, message)
		}
		frame.SetCondition(p.Object, meta.ReplicatedCondition, false, meta.SingleCopy, message)
	}
}

// unreachable also holds for a server that answers, but is too old for a survey.
func (p *pass) unreachable() bool { return p.seen.Unreachable() || restate.IsUnsupported(p.surveyErr) }

// givenUp reports whether the nodes have been unreachable for so long that nothing should wait for them.
func (p *pass) givenUp() bool {
	paced, patience := conditions.Get(p.Object, meta.PacedRollsCondition), firstContactPatience
	if len(p.Object.Status.Nodes) > 0 {
		patience = lostContactPatience
	}
	return paced != nil && paced.Status == metav1.ConditionFalse && p.Now.Sub(paced.LastTransitionTime.Time) >= patience
}

// nextSurvey returns when to ask again, or 0 if this cluster is not asked.
func (p *pass) nextSurvey(result outcome.Outcome) time.Duration {
	switch {
	case len(p.seen.Pods) == 0:
		return 0
	case !result.Objects():
		return restingSurveys
	case p.steady < time.Minute:
		return briskSurveys
	}
	return steadySurveys
}

// checkServing objects until Restate itself says that the cluster is whole.
func (p *pass) checkServing(context.Context) (outcome.Outcome, error) {
	if len(p.seen.Pods) == 0 || p.unreachable() {
		return proceed(nil)
	}
	if p.surveyErr != nil {
		return outcome.Wait(meta.NodesNotServing, "No node can say how the cluster is. %v", p.surveyErr), nil
	}
	if awaited := p.seen.Awaited(""); awaited != "" {
		return outcome.Wait(meta.NodesNotServing, "Waiting for %s", awaited), nil
	}
	return proceed(nil)
}
