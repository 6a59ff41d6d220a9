package rollout

import (
	"fmt"
	"slices"

	"github.com/fluxcd/pkg/runtime/conditions"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
	"github.com/restate-gitops/restate-operator/internal/kube/jobs"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// GateStep is where a version stands at one gate.
type GateStep struct {
	// Ended is how the gate has ended, or nil while it has not.
	Ended *v1alpha1.GateResult
	// Phase and Result are empty if the gate has passed.
	Phase  v1beta1.RolloutPhase
	Result result.Result
	// Job names the gate's Job while that is needed. Actions create it.
	Job       string
	Actions   action.List
	Questions []Question
}

// NextGate decides about one gate of a version whose pods are ready.
func NextGate(seen Observed, v Version, gate v1beta1.Gate) GateStep {
	d, passed := seen.Deployment, GateStep{Ended: &v1alpha1.GateResult{Name: gate.Name}}
	noted := gateResult(v, gate.Name)
	switch {
	case noted != nil && noted.Failure == "":
		return passed
	case gate.Approval != nil && build.Approved(d, gate, v.Name()):
		return passed
	case gate.Approval != nil:
		return GateStep{Phase: v1beta1.RolloutAwaitingApproval, Result: result.Expect(meta.AwaitingApproval,
			"%s is ready, and waits for the approval %s. "+
				"Name it in the gate's approval.version, or run kubectl restate approve", v.Name(), gate.Name)}
	case noted != nil && noted.Attempt == build.Attempt(d, gate):
		return failedGate(v, *noted)
	}

	url, err := driverFor(v).localURL(seen, v)
	if err != nil {
		return GateStep{Result: result.Of(err)}
	}
	desired, err := build.GateJob(d, v.Record, gate, url)
	if err != nil {
		return GateStep{Result: result.Of(err)}
	}
	running := GateStep{
		Phase: v1beta1.RolloutGated, Job: desired.GetName(),
		Result: result.Wait(meta.GateRunning, "%s is ready, and waits for the gate %s", v.Name(), gate.Name),
	}
	// Each Job gets the whole of the progress deadline.
	running.Result.Step = desired.GetName()
	at := slices.IndexFunc(seen.Jobs, func(job *batchv1.Job) bool { return job.Name == desired.GetName() })
	if at < 0 {
		running.Actions = action.List{action.Create{Object: desired}}
		return running
	}

	job := seen.Jobs[at]
	switch {
	case !metav1.IsControlledBy(job, v.Record):
		// The Job of another record of this name is deleted as stale, and then made anew.
		return running
	case jobs.Ended(job, batchv1.JobComplete):
		return passed
	}
	age, hasFailed := seen.Now.Sub(job.CreationTimestamp.Time), jobs.Ended(job, batchv1.JobFailed)
	pods, answered := seen.Answers.Pods[job.Name]
	switch {
	case !hasFailed && age < diagnose.FirstLook:
		running.Result = running.Result.RequeueAfter(diagnose.FirstLook - age)
	case !answered:
		running.Questions = []Question{AskPods{diagnose.OfJob(job)}}
	case hasFailed:
		failure := "Job " + job.Name + ": " + jobs.WhyFailed(job, pods, seen.Now)
		return failedGate(v, v1alpha1.GateResult{Name: gate.Name, Failure: failure, Attempt: build.Attempt(d, gate)})
	default:
		running.Result = whileJobRuns(seen, running.Result, job, jobs.Trouble(pods, seen.Now))
		running.Result = running.Result.RequeueAfter(diagnose.NextLook(age))
	}
	return running
}

// whileJobRuns adds to the wait for a gate what is known of its Job's pod.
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

func failedGate(v Version, ended v1alpha1.GateResult) GateStep {
	return GateStep{Ended: &ended, Phase: v1beta1.RolloutGateFailed, Result: result.Stall(meta.GateFailed,
		"%s failed the gate %s, and gets no traffic. %s. Commit a fix, or run kubectl restate retry",
		v.Name(), ended.Name, ended.Failure)}
}

func gateResult(v Version, name string) *v1alpha1.GateResult {
	results := v.Record.Status.Gates
	if at := slices.IndexFunc(results, func(r v1alpha1.GateResult) bool { return r.Name == name }); at >= 0 {
		return &results[at]
	}
	return nil
}

// gatesPlan is where a version stands in spec.rollout.gates.
type gatesPlan struct {
	// Version has the results in its record, where they outlast the Jobs.
	Version
	result    result.Result
	status    *v1beta1.RolloutStatus
	job       string
	actions   action.List
	questions []Question
}

// decideGates blocks until a version has passed each gate, in order.
func decideGates(seen Observed, v Version) gatesPlan {
	plan := gatesPlan{Version: v}
	for _, gate := range seen.Deployment.Spec.Rollout.Gates {
		step, noted := NextGate(seen, v, gate), gateResult(v, gate.Name)
		isNews := step.Ended != nil && (noted == nil || *noted != *step.Ended)
		if isNews {
			plan.Version = withGateResult(plan.Version, *step.Ended)
		}
		if !step.Result.Blocks() {
			if isNews {
				plan.actions = append(plan.actions, action.Normal(meta.GatePassed, "%s passed the gate %s", v.Name(), gate.Name))
			}
			continue
		}

		plan.result, plan.job, plan.questions = step.Result, step.Job, step.Questions
		plan.actions = append(plan.actions, step.Actions...)
		if step.Phase != "" {
			plan.status = &v1beta1.RolloutStatus{Version: v.Name(), Phase: step.Phase, Gate: gate.Name}
		}
		break
	}
	return plan
}

func withGateResult(v Version, ended v1alpha1.GateResult) Version {
	return v.withRecord(func(record *v1alpha1.RestateVersion) {
		gates := &record.Status.Gates
		*gates = slices.DeleteFunc(*gates, func(other v1alpha1.GateResult) bool { return other.Name == ended.Name })
		*gates = append(*gates, ended)
	})
}

// stopStaleJobs deletes the gates' Jobs that no record controls, and the running ones of versions and
// attempts that the spec has moved on from. awaited names the Job that the current version waits for.
func stopStaleJobs(seen Observed, awaited string) Task {
	task := Task{Purpose: ForUpkeep}
	for _, job := range seen.Jobs {
		at := slices.IndexFunc(seen.Versions, func(v Version) bool { return metav1.IsControlledBy(job, v.Record) })
		stale := at < 0
		if at >= 0 && seen.Current.Name != "" && jobs.EndOf(job) == nil && job.Name != awaited {
			// While the current version waits for something else, it may come back to its own Job.
			stale = seen.Versions[at].Name() != seen.Current.Name || awaited != ""
		}
		if stale && job.DeletionTimestamp == nil {
			task.Actions = append(task.Actions, action.Delete{Object: job})
		}
	}
	return task
}
