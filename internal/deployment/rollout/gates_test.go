package rollout

import (
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
)

func smokeTest() v1beta1.Gate {
	const job = `{"spec": {"template": {"spec": {"containers": [{"name": "test", "image": "smoke"}]}}}}`
	return v1beta1.Gate{Name: "smoke", Job: &runtime.RawExtension{Raw: []byte(job)}}
}

// withGateJob adds the Job of the current version's smoke test, which runs if ending is empty.
func withGateJob(ending batchv1.JobConditionType) func(*Observed) {
	return func(seen *Observed) {
		v := seen.Versions[0]
		job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{
			Name: NextGate(*seen, v, smokeTest()).Job, OwnerReferences: build.Owners(seen.Deployment, v.Record),
		}}
		if ending != "" {
			job.Status.Conditions = []batchv1.JobCondition{{Type: ending, Status: corev1.ConditionTrue, Reason: "Ended"}}
		}
		seen.Jobs = append(seen.Jobs, job)
	}
}

func TestNextGate(t *testing.T) {
	approvalOf := func(version string) v1beta1.Gate {
		return v1beta1.Gate{Name: "review", Approval: &v1beta1.Approval{Version: version}}
	}
	annotate := func(key, value string) func(*Observed) {
		return func(seen *Observed) { seen.Deployment.Annotations = map[string]string{key: value} }
	}
	noted := func(failure string) func(*Observed) {
		return func(seen *Observed) {
			ended := v1alpha1.GateResult{Name: "smoke", Failure: failure, Attempt: build.Attempt(seen.Deployment, smokeTest())}
			seen.Versions[0] = withGateResult(seen.Versions[0], ended)
		}
	}
	podsListed := func(seen *Observed) {
		seen.Answers.Pods = map[string]diagnose.Evidence{seen.Jobs[0].Name: {Workload: diagnose.OfJob(seen.Jobs[0])}}
	}
	timeLimited := func(seen *Observed) { seen.Jobs[0].Spec.ActiveDeadlineSeconds = new(int64(3600)) }
	podWaits := func(reason string) func(*Observed) {
		return func(seen *Observed) { answerPods(seen, diagnose.OfJob(seen.Jobs[0]), waitingPod(reason)) }
	}
	recordRecreated := func(seen *Observed) { seen.Versions[0].Record.UID = "another" }
	type changes = []func(*Observed)

	for name, test := range map[string]struct {
		gate    v1beta1.Gate
		changes changes
		want    string
	}{
		"an approval is awaited":                   {approvalOf(""), nil, "AwaitingApproval expected"},
		"that of another version does not count":   {approvalOf("v1"), nil, "AwaitingApproval expected"},
		"an approval in Git":                       {approvalOf("v2"), nil, "ended"},
		"an approval by the plugin":                {approvalOf(""), changes{annotate(meta.ApprovalPrefix+"review", "v2")}, "ended"},
		"a Job is created":                         {smokeTest(), nil, "GateRunning creates"},
		"a running Job's pod is read":              {smokeTest(), changes{withGateJob("")}, "GateRunning asks"},
		"and then it is awaited":                   {smokeTest(), changes{withGateJob(""), podsListed}, "GateRunning"},
		"its own time limit replaces the deadline": {smokeTest(), changes{withGateJob(""), podsListed, timeLimited}, "GateRunning expected"},
		"but not while its pod cannot start":       {smokeTest(), changes{withGateJob(""), podWaits("ErrImagePull"), timeLimited}, "GateRunning"},
		"a malformed image stalls at once":         {smokeTest(), changes{withGateJob(""), podWaits("InvalidImageName")}, "InvalidSpec"},
		"a complete Job passes":                    {smokeTest(), changes{withGateJob(batchv1.JobComplete)}, "ended"},
		"the Job of an earlier record does not":    {smokeTest(), changes{withGateJob(batchv1.JobComplete), recordRecreated}, "GateRunning"},
		"a failed Job's pods are read":             {smokeTest(), changes{withGateJob(batchv1.JobFailed)}, "GateRunning asks"},
		"and then it stalls":                       {smokeTest(), changes{withGateJob(batchv1.JobFailed), podsListed}, "GateFailed ended"},
		"a success outlasts its Job":               {smokeTest(), changes{noted("")}, "ended"},
		"a failure outlasts its Job":               {smokeTest(), changes{noted("exit code 1")}, "GateFailed ended"},
		"a retry runs it again":                    {smokeTest(), changes{noted("exit code 1"), annotate(meta.RetryAnnotation, "1")}, "GateRunning creates"},
		"a Job without containers":                 {v1beta1.Gate{Name: "smoke", Job: &runtime.RawExtension{Raw: []byte(`{}`)}}, nil, "InvalidSpec"},
	} {
		t.Run(name, func(t *testing.T) {
			seen := observe(version("v2"))
			for _, change := range test.changes {
				change(&seen)
			}
			if got := describeGateStep(NextGate(seen, seen.Versions[0], test.gate)); got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}

func describeGateStep(step GateStep) string {
	words := string(step.Result.Reason)
	if step.Result.Expected {
		words += " expected"
	}
	if step.Ended != nil {
		words += " ended"
	}
	if len(step.Actions) > 0 {
		words += " creates"
	}
	if len(step.Questions) > 0 {
		words += " asks"
	}
	return strings.TrimSpace(words)
}

func TestGatesRunInOrder(t *testing.T) {
	seen := observe(version("v2"))
	seen.Deployment.Spec.Rollout.Gates = []v1beta1.Gate{
		{Name: "first", Approval: &v1beta1.Approval{Version: "v2"}},
		{Name: "second", Approval: &v1beta1.Approval{}},
		smokeTest(),
	}
	plan := decideGates(seen, seen.Versions[0])
	if plan.status.Gate != "second" || describeActions(plan.actions) != "event GatePassed" {
		t.Errorf("it waits at %s, and does: %s", plan.status.Gate, describeActions(plan.actions))
	}
	if again := decideGates(seen, plan.Version); len(again.actions) > 0 {
		t.Errorf("the next reconcile does: %s", describeActions(again.actions))
	}
}
