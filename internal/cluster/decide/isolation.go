package decide

import (
	"slices"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
	"github.com/restate-gitops/restate-operator/internal/kube/jobs"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// isolationRetry is how long a probe that has failed stays, for a person to read, before it runs again.
const isolationRetry = 30 * time.Second

// proveIsolation stops until a Job has shown that the drill's NetworkPolicies hold.
func proveIsolation(seen Observed) step {
	builder := seen.Builder()
	checking := result.Wait(meta.CheckingIsolation, "Checking that NetworkPolicies are enforced, before any node starts")
	if conditions.GetReason(seen.Cluster, meta.ReadyCondition) == string(meta.NotIsolated) {
		// The last verdict stands until another replaces it.
		checking = result.Stall(meta.NotIsolated, "%s", seen.reported())
	}
	wanted := builder.IsolationTarget()
	kube.SetAnnotation(wanted, meta.TemplateDigestAnnotation, kube.TemplateDigest(&wanted.Spec.Template))
	target := childNamed[*batchv1.Job](seen, build.IsolationTargetName)
	probe := childNamed[*batchv1.Job](seen, build.IsolationProbeName)
	switch {
	case probe != nil && probe.DeletionTimestamp != nil, target != nil && target.DeletionTimestamp != nil:
		return blocked(checking)
	case probe != nil && jobs.Ended(probe, batchv1.JobComplete):
		return step{}
	case probe != nil && jobs.Ended(probe, batchv1.JobFailed):
		return reportProbe(seen, probe, checking)
	case probe != nil:
		return awaitJob(seen, probe, checking)
	case target == nil:
		return blocked(checking, action.Apply{Object: wanted})
	case jobs.EndOf(target) != nil, hasOtherTemplate(target, wanted):
		return blocked(checking, endIsolationCheck(seen)...)
	}

	evidence, answered := seen.Answers.JobPods[target.Name]
	if !answered {
		return ask(AskJobPods{diagnose.OfJob(target)})
	}
	if at := slices.IndexFunc(evidence.Pods, diagnose.IsReady); at >= 0 {
		return blocked(checking, action.Apply{Object: builder.IsolationProbe(evidence.Pods[at].Status.PodIP)})
	}
	return awaitJob(seen, target, checking.RequeueAfter(fastPollInterval))
}

func reportProbe(seen Observed, probe *batchv1.Job, checking result.Result) step {
	age := seen.Now.Sub(jobs.EndOf(probe).LastTransitionTime.Time)
	if age >= isolationRetry {
		return blocked(checking, endIsolationCheck(seen)...)
	}
	evidence, answered := seen.Answers.JobPods[probe.Name]
	if !answered {
		return ask(AskJobPods{diagnose.OfJob(probe)})
	}
	cause := ": " + jobs.EndOf(probe).Reason
	if trouble := evidence.First(seen.Now); trouble.Cause == diagnose.Crashing {
		cause = lastLine(trouble.Detail)
	}
	failed := result.Stall(meta.NotIsolated,
		"No node is started, because Job %s could not show that the drill is isolated%s. "+
			"Use a network plugin that enforces NetworkPolicies from a pod's start, and remove any other policy that allows "+
			"egress in namespace %s. The check runs again", probe.Name, cause, probe.Namespace)
	return blocked(failed.RequeueAfter(isolationRetry - age))
}

// endIsolationCheck deletes both Jobs. The probe's pod has the nodes' labels, and must not be there with them.
func endIsolationCheck(seen Observed) (actions action.List) {
	for _, name := range []string{build.IsolationProbeName, build.IsolationTargetName} {
		if job := childNamed[*batchv1.Job](seen, name); job != nil {
			actions = append(actions, action.Delete{Object: job, Propagation: metav1.DeletePropagationForeground})
		}
	}
	return actions
}
