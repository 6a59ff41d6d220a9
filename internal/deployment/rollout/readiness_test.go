package rollout

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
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

func TestAwaitPods(t *testing.T) {
	notReady := result.Wait(meta.ReplicaSetPodNotReady, "0 of 2 pods are ready")
	createdAgo := func(d time.Duration) versionTrait {
		return func(v *Version) { v.Record.Spec.CreatedAt.Time, v.Record.Status.Since = now.Add(-d), *ago(d) }
	}
	unpulled := corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "v1-a"}}
	unpulled.Status.ContainerStatuses = []corev1.ContainerStatus{
		{State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ErrImagePull", Message: "not found"}}},
	}

	for name, test := range map[string]struct {
		version   Version
		pods      map[string][]corev1.Pod
		want      result.Result
		questions int
	}{
		"status is left alone at first": {
			version: version("v1", createdAgo(time.Second)), want: result.KeepStatus().RequeueAfter(time.Second),
		},
		"then it waits for the deadline": {
			version: version("v1", createdAgo(time.Minute)), want: notReady.RequeueAfter(9 * time.Minute),
		},
		"at the deadline it reads the pods": {version: version("v1"), want: notReady, questions: 1},
		"and stalls with their reason": {
			version: version("v1"), pods: map[string][]corev1.Pod{"v1": {unpulled}},
			want: result.Stall(meta.ProgressDeadlineExceeded, "v1 did not get ready within 10m0s. Pod v1-a: ErrImagePull: not found"),
		},
		"a version that serves has no deadline": {version: version("v1", servingSince(time.Hour)), want: notReady},
	} {
		t.Run(name, func(t *testing.T) {
			seen := observe(test.version)
			seen.Answers.Pods = test.pods
			if got, questions := awaitPods(seen, test.version, notReady); got != test.want || len(questions) != test.questions {
				t.Errorf("got %+v and %d questions, want %+v and %d", got, len(questions), test.want, test.questions)
			}
		})
	}
}
