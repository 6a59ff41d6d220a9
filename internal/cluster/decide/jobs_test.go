package decide

import (
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// afterFirstRun stores the Job that a decision creates, with a toleration that a webhook has added.
func afterFirstRun(decide func(Observed) step) trait {
	return func(seen *Observed) {
		job := decide(*seen).actions[0].(action.Apply).Object.(*batchv1.Job)
		job.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Key: "spot"}}
		seen.Children = append(seen.Children, job)
		seen.Answers.JobPods = map[string]diagnose.Evidence{job.Name: {Workload: diagnose.OfJob(job)}}
	}
}

func jobEnded(how batchv1.JobConditionType, ago time.Duration) trait {
	return func(seen *Observed) {
		job := seen.Children[len(seen.Children)-1].(*batchv1.Job)
		job.Status.Conditions = []batchv1.JobCondition{
			{Type: how, Status: corev1.ConditionTrue, LastTransitionTime: metav1.NewTime(now.Add(-ago))},
		}
	}
}

func otherTolerations(seen *Observed) {
	seen.Cluster.Spec.Compute.Tolerations = []corev1.Toleration{{Key: "restate"}}
}

func TestACanary(t *testing.T) {
	const (
		pending, failed = meta.PodIdentityAssociationCanaryPending, meta.PodIdentityAssociationCanaryFailed
		apply, remove   = "apply Job prod/restate-pia-canary", "delete Job prod/restate-pia-canary"
	)
	decide := func(seen Observed) step {
		return runCanary(seen, canary{job: seen.Builder().AWSCanary(), pending: pending, failed: failed})
	}
	running, passed := afterFirstRun(decide), jobEnded(batchv1.JobComplete, 0)
	otherRole := func(seen *Observed) { seen.Cluster.Spec.Security.AWSPodIdentityAssociationRoleARN = "other" }
	postponed := func(seen *Observed) {
		identity := seen.Builder().AWSCanary().Annotations[meta.IdentityAnnotation]
		seen.CanaryRetry = CanaryRetry{Identity: identity, At: now.Add(time.Second), Report: result.Retry(failed, "")}
	}
	// At its deadline the Job has no pod any more, and status still says what held that up.
	neverRan := func(seen *Observed) {
		message := canary{job: seen.Builder().AWSCanary()}.checking().Message + ". Pod prod/canary has no node to run on"
		kube.SetCondition(seen.Cluster, kube.Condition{Type: meta.ReadyCondition, Reason: pending, Message: message}, now)
	}
	checkSteps(t, decide, map[string]stepCase{
		"one that never ran does not blame the identity": {
			given(running, jobEnded(batchv1.JobFailed, 0), neverRan), "postpone the canary, " + remove, pending,
		},
		"it is created": {nil, apply, pending},
		"what a webhook has added does not restart it": {given(running), apply, pending},
		"a change of the spec restarts it":             {given(running, otherTolerations), remove, pending},
		"one that has passed outlasts such a change":   {given(running, passed, otherTolerations), apply, ""},
		"another identity needs another proof":         {given(running, passed, otherRole), remove, pending},
		"a failed one is deleted":                      {given(running, jobEnded(batchv1.JobFailed, 0)), "postpone the canary, " + remove, failed},
		"the next one waits for its back-off":          {given(postponed), "", failed},
		"another identity does not":                    {given(postponed, otherRole), apply, pending},
	})
}

func TestACommand(t *testing.T) {
	const apply, remove = "apply Job prod/restate-ctl", "delete Job prod/restate-ctl"
	running := func(command string) func(Observed) step {
		return func(seen Observed) step {
			return runCommand(seen, nodes.Action{Command: []string{command}, Step: "StopWrites", Report: result.Wait(meta.Shrinking, "")})
		}
	}
	same, earlier := afterFirstRun(running("remove")), afterFirstRun(running("drain"))
	checkSteps(t, running("remove"), map[string]stepCase{
		"it is created": {nil, apply, meta.Shrinking},
		"what a webhook has added does not restart it": {given(same), "", meta.Shrinking},
		"a change of the spec restarts it":             {given(same, otherTolerations), remove, meta.Shrinking},
		"an earlier command is left to finish":         {given(earlier), "", meta.Shrinking},
		"then it makes room":                           {given(earlier, jobEnded(batchv1.JobComplete, 0)), remove, meta.Shrinking},
		"a failed one stays for a person to read":      {given(same, jobEnded(batchv1.JobFailed, time.Second)), "", meta.ShrinkFailed},
		"then it runs again":                           {given(same, jobEnded(batchv1.JobFailed, controlRetry)), remove, meta.Shrinking},
	})
}
