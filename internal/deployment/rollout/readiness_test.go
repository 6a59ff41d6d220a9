package rollout

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

func TestReplicaSetReadiness(t *testing.T) {
	for want, status := range map[meta.Reason]appsv1.ReplicaSetStatus{
		meta.ReplicaSetNoStatus:        {},
		meta.ReplicaSetScaling:         {ObservedGeneration: 1, Replicas: 3, ReadyReplicas: 3, AvailableReplicas: 3},
		meta.ReplicaSetPodNotReady:     {ObservedGeneration: 1, Replicas: 2, ReadyReplicas: 1},
		meta.ReplicaSetPodNotAvailable: {ObservedGeneration: 1, Replicas: 2, ReadyReplicas: 2, AvailableReplicas: 1},
		"":                             {ObservedGeneration: 1, Replicas: 2, ReadyReplicas: 2, AvailableReplicas: 2},
	} {
		if got := ReplicaSetReadiness(&appsv1.ReplicaSet{Status: status}, 2); got.Reason != want {
			t.Errorf("%+v gives %q, want %q", status, got.Reason, want)
		}
	}
}

func waitingPod(reason string) corev1.Pod {
	pod := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "broken"}}
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{
		{Name: "app", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}},
	}
	return pod
}

func answerPods(seen *Observed, workload diagnose.Workload, pods ...corev1.Pod) {
	seen.Answers.Pods = map[string]diagnose.Evidence{workload.GetName(): {Workload: workload, Pods: pods}}
}

func TestAwaitPods(t *testing.T) {
	type change = func(*Observed)
	awaitedFor := func(d time.Duration) change {
		return func(seen *Observed) {
			kube.SetCondition(seen.Deployment, kube.Condition{Type: meta.PodsAvailableCondition}, now.Add(-d))
		}
	}
	withPods := func(pods ...corev1.Pod) change {
		return func(seen *Observed) {
			workload, _ := replicaSets{}.runsPods(seen.Versions[0])
			answerPods(seen, workload, pods...)
		}
	}
	healthy := corev1.Pod{Status: corev1.PodStatus{
		Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
	}}
	crashing, minute, hour := waitingPod("CrashLoopBackOff"), awaitedFor(time.Minute), awaitedFor(time.Hour)
	justCreated := func(seen *Observed) { seen.Versions[0].Record.Spec.CreatedAt.Time = now.Add(-time.Second) }
	serving := func(seen *Observed) { servingSince(time.Hour)(&seen.Versions[0]) }
	scaledToZero := func(seen *Observed) { seen.Deployment.Spec.Replicas = new(int32(0)) }
	downForAnHour := func(seen *Observed) {
		kube.SetCondition(seen.Deployment, kube.Condition{Type: meta.ReadyCondition}, now.Add(-time.Hour))
		seen.Deployment.Status.Versions = []v1beta1.VersionStatus{{Name: "v1", PodTrouble: "Crashing"}}
	}
	// A pod without a readiness probe is ready for a moment after each restart.
	betweenCrashes := func(seen *Observed) {
		seen.Versions[0].Workload.(*appsv1.ReplicaSet).Status = appsv1.ReplicaSetStatus{Replicas: 2, ReadyReplicas: 2, AvailableReplicas: 2}
		seen.Deployment.Status.Versions = []v1beta1.VersionStatus{{Name: "v1", PodTrouble: "Crashing"}}
	}

	for name, test := range map[string]struct {
		changes []change
		class   result.Class
		reason  meta.Reason
		says    string
		asks    bool
		isDown  bool
	}{
		"status is left alone at first":            {changes: []change{justCreated}, class: result.Unchanged},
		"pods that are just starting are not read": {class: result.Waiting, reason: meta.ReplicaSetPodNotReady, says: "0 of 2"},
		"then they are":                            {changes: []change{minute}, class: result.Waiting, reason: meta.ReplicaSetPodNotReady, asks: true},
		"the cause is given at once, and does not stall": {
			changes: []change{minute, withPods(crashing)}, class: result.Waiting, reason: meta.ReplicaSetPodNotReady,
			says: "Pod shop/broken keeps failing",
		},
		"it stalls at the deadline": {
			changes: []change{hour, withPods(crashing)}, class: result.Stalled, reason: meta.ProgressDeadlineExceeded,
			says: "v1 did not get ready within 10m0s. Pod shop/broken keeps failing",
		},
		"and stays so between two crashes": {
			changes: []change{hour, betweenCrashes, withPods(crashing)}, class: result.Stalled, reason: meta.ProgressDeadlineExceeded,
		},
		"until the pods are healthy": {changes: []change{hour, betweenCrashes, withPods(healthy, healthy)}},
		"a malformed image stalls at once": {
			changes: []change{minute, withPods(waitingPod("InvalidImageName"))}, class: result.Stalled, reason: meta.InvalidSpec,
		},
		"no pods are no version to register": {changes: []change{scaledToZero}, class: result.Waiting, reason: meta.NoReplicas},
		"a version that serves has no deadline while it has a healthy pod": {
			changes: []change{serving, hour, withPods(crashing, healthy)}, class: result.Waiting, reason: meta.ReplicaSetPodNotReady,
		},
		"without one it is down, and its deadline starts": {
			changes: []change{serving, hour, withPods(crashing)}, class: result.Waiting, reason: meta.ReplicaSetPodNotReady, isDown: true,
		},
		"it stalls at that deadline": {
			changes: []change{serving, hour, downForAnHour, withPods(crashing)}, class: result.Stalled, reason: meta.ProgressDeadlineExceeded, isDown: true,
		},
		"and stays so while a new pod starts": {
			changes: []change{serving, hour, downForAnHour, withPods(corev1.Pod{})}, class: result.Stalled, reason: meta.ProgressDeadlineExceeded, isDown: true,
		},
		"or while its pods cannot be read": {
			changes: []change{serving, hour, downForAnHour, withPods()}, class: result.Stalled, reason: meta.ProgressDeadlineExceeded, isDown: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			seen := observe(version("v1"))
			seen.Versions[0].Workload.(*appsv1.ReplicaSet).Status.Replicas = 2
			for _, apply := range test.changes {
				apply(&seen)
			}
			v := seen.Versions[0]
			wait := awaitPods(seen, v, replicaSets{}.pods(seen, v, seen.Deployment.Spec.DesiredReplicas()))
			if got := wait.result; got.Class != test.class || got.Reason != test.reason || !strings.Contains(got.Message, test.says) {
				t.Errorf("got %+v", got)
			}
			if asks := len(wait.check.questions) > 0; asks != test.asks || wait.isDown != test.isDown {
				t.Errorf("asks: %v, is down: %v", asks, wait.isDown)
			}
		})
	}
}

func TestScalingIsNoNewAttempt(t *testing.T) {
	d := greeter()
	first := Attempt(d)
	d.Spec.Replicas = new(int32(7))
	if Attempt(d) != first {
		t.Error("scaling puts the deadline off")
	}
	d.Spec.Restate.AllowBreakingChanges = true
	if Attempt(d) == first {
		t.Error("a correction does not get a deadline of its own")
	}
}

func TestKnativeSaysWhyARouteIsNotReady(t *testing.T) {
	ready := KnativeStatus{Conditions: []knativeCondition{{Type: "Ready", Status: "True"}}}
	route := KnativeStatus{Conditions: []knativeCondition{{Type: "Ready", Status: "False", Reason: "IngressNotConfigured"}}}
	got := Knative{Name: "v1", Revision: &ready, Route: route}.Readiness()
	if got.Reason != meta.RouteNotReady || !strings.Contains(got.Message, "IngressNotConfigured") {
		t.Errorf("got %+v", got)
	}
}
