package rollout

import (
	"slices"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/build"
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
	waiting := result.Wait(meta.GateRunning, "%s is ready, and waits for the gate %s", v.Name(), gate.Name)
	run := followJob(seen, v, desired, waiting)
	switch {
	case run.passed:
		return passed
	case run.failure != "":
		return failedGate(v, v1alpha1.GateResult{Name: gate.Name, Failure: run.failure, Attempt: build.Attempt(d, gate)})
	}
	return GateStep{
		Phase: v1beta1.RolloutGated, Job: desired.GetName(),
		Result: run.waiting, Actions: run.actions, Questions: run.questions,
	}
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
