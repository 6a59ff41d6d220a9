package rollout

import (
	"fmt"
	"slices"

	"github.com/fluxcd/pkg/runtime/conditions"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
	"github.com/restate-gitops/restate-operator/internal/kube/jobs"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// trial is how a Job or a query that judges a version stands. It goes on while it has neither passed nor failed.
type trial struct {
	passed  bool
	failure string
	// waiting says what it waits for meanwhile, and when to look again.
	waiting   result.Result
	actions   action.List
	questions []Question
}

// followJob runs the Job of a gate or of a check.
func followJob(seen Observed, v Version, desired kube.Object, waiting result.Result) trial {
	// Each Job gets the whole of the progress deadline.
	waiting.Step = desired.GetName()
	at := slices.IndexFunc(seen.Jobs, func(job *batchv1.Job) bool { return job.Name == desired.GetName() })
	if at < 0 {
		return trial{waiting: waiting, actions: action.List{action.Create{Object: desired}}}
	}

	job := seen.Jobs[at]
	age, hasFailed := seen.Now.Sub(job.CreationTimestamp.Time), jobs.Ended(job, batchv1.JobFailed)
	pods, answered := seen.Answers.Pods[job.Name]
	switch {
	case !metav1.IsControlledBy(job, v.Record):
		// The Job of another record of this name is deleted as stale, and then made anew.
		return trial{waiting: waiting}
	case jobs.Ended(job, batchv1.JobComplete):
		return trial{passed: true}
	case !hasFailed && age < diagnose.FirstLook:
		return trial{waiting: waiting.RequeueAfter(diagnose.FirstLook - age)}
	case !answered:
		return trial{waiting: waiting, questions: []Question{AskPods{diagnose.OfJob(job)}}}
	case hasFailed:
		return trial{failure: "Job " + job.Name + ": " + jobs.WhyFailed(job, pods, seen.Now)}
	}
	waiting = whileJobRuns(seen, waiting, job, jobs.Trouble(pods, seen.Now))
	return trial{waiting: waiting.RequeueAfter(diagnose.NextLook(age))}
}

// whileJobRuns adds to the wait for a Job what is known of its pod.
func whileJobRuns(seen Observed, waiting result.Result, job *batchv1.Job, trouble diagnose.Trouble) result.Result {
	switch {
	case trouble.Found():
		waiting = trouble.AddTo(waiting, conditions.GetMessage(seen.Deployment, meta.ReadyCondition))
	case job.Spec.ActiveDeadlineSeconds != nil:
		// Kubernetes ends the Job when the time is up that the spec gives it.
		waiting.Expected = true
	case seen.Now.Sub(job.CreationTimestamp.Time) >= seen.Deployment.Spec.ProgressDeadline():
		waiting.Message += fmt.Sprintf(". Its Job still runs: kubectl -n %s logs job/%s. "+
			"If it needs that long, give it an activeDeadlineSeconds", job.Namespace, job.Name)
	}
	return waiting
}

// stopStaleJobs deletes the Jobs that no record controls, and the running ones of versions, attempts and analyses
// that are over. awaited names the Job of the gate that the current version waits at.
func stopStaleJobs(seen Observed, awaited string) Task {
	task := Task{Purpose: ForUpkeep}
	for _, job := range seen.Jobs {
		at := slices.IndexFunc(seen.Versions, func(v Version) bool { return metav1.IsControlledBy(job, v.Record) })
		stale := at < 0
		if at >= 0 && seen.Current.Name != "" && jobs.EndOf(job) == nil && job.Name != awaited {
			v := seen.Versions[at]
			// While the current version waits for something else, it may come back to the Job of its gate.
			mayReturn := v.Name() == seen.Current.Name && awaited == "" && v.State() != v1beta1.VersionLatest
			stale = !mayReturn && !isCheckJob(seen, v, job.Name)
		}
		if stale && job.DeletionTimestamp == nil {
			task.Actions = append(task.Actions, action.Delete{Object: job})
		}
	}
	return task
}
