package decide

import (
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/backup"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// Restate has no watch, so its nodes are polled: often while something is under way, and seldom at rest.
const (
	fastPollInterval    = time.Second
	slowPollInterval    = 5 * time.Second
	restingPollInterval = 30 * time.Second
	// fastPollTimeout is how long nothing may change before the polls slow down.
	fastPollTimeout = time.Minute
)

const (
	// storageRecheck is needed because nothing enqueues a cluster when its StorageClass starts to allow growth.
	storageRecheck = time.Minute
	// hiddenFaultRetry replaces the back-off of a fault that status does not show.
	hiddenFaultRetry = 15 * time.Second
)

// Summary is the status and the result with which a reconcile ends.
type Summary struct {
	Status v1.RestateClusterStatus
	Result result.Result
}

// Report returns the status after a plan was carried out.
func Report(seen Observed, plan Plan, failures Failures) Summary {
	if failures.Protection != nil {
		return Summary{Status: seen.Cluster.Status, Result: result.Of(failures.Protection)}
	}
	summary := Summary{Status: plan.status, Result: plan.result}
	if !plan.admitsOperator || failures.Actions != nil {
		summary.Status = withoutNewPortFailure(seen, summary.Status)
	}
	if plan.next.IsReplacement {
		summary.Status.Replacement = &v1.ReplacementStatus{Node: plan.next.Pod, Step: plan.next.Step}
	} else if plan.next.Step != "" {
		summary.Status.Shrink = &v1.ShrinkStatus{Node: plan.next.Pod, Step: plan.next.Step}
	}
	if failures.Actions != nil {
		summary.Result = explain(failures.Actions, plan.next)
	} else if plan.next.Kind == nodes.Provision {
		summary.Status.Provisioned = true
	}

	switch err := failures.Growth; {
	case apierrors.IsForbidden(err), apierrors.IsInvalid(err):
		refusal := result.Stall(meta.StorageChangeRefused, "%v. Let the StorageClass allow that, or revert spec.storage", err)
		summary.Result = overrule(summary.Result, refusal.RequeueAfter(storageRecheck))
	case err != nil && !summary.Result.Failed():
		summary.Result = result.Of(err)
	}
	if apierrors.IsForbidden(failures.Locations) {
		summary.Result = overrule(summary.Result, result.Stall(meta.ZoneUnknown,
			"A pod cannot be told its zone: %v. Let the operator patch pods, or remove spec.cluster.zones", failures.Locations))
	}
	if failure := result.Of(failures.Schedule); failure.Blocks() && !summary.Result.Blocks() {
		failure.Reason, failure.Message = meta.ScheduleRefused, "spec.backups cannot be followed: "+failure.Message
		summary.Result = failure
	}
	summary.Status = withUnprovenRemovals(seen, summary.Status, summary.Result)
	summary.Result = withAdminFailures(summary.Result, failures)
	summary.Result.Progressed = seen.Progressed
	if summary.Result.Class != result.Fault {
		summary.Result = summary.Result.RequeueAfter(pollInterval(seen, summary.Result))
		summary.Result = summary.Result.RequeueAfter(backup.NextTime(seen.Cluster, seen.Now).Sub(seen.Now))
	}
	return summary
}

const triesAgain = "The operator tries again. If this lasts, read the nodes' logs"

func explain(err error, next nodes.Action) result.Result {
	if errors.Is(err, action.ErrInvalidated) {
		return result.KeepStatus().Requeue()
	}
	if _, byNode := errors.AsType[*NodeError](err); !byNode {
		return result.Of(err)
	}
	switch {
	case next.Kind == nodes.Provision:
		failed := result.Retry(meta.ProvisioningFailed, "Provisioning through %s: %v. %s", next.Pod, err, triesAgain)
		return failed.RequeueAfter(nodes.ProvisionRecheck)
	case next.Kind == nodes.Snapshot && !next.IsReplacement:
		return result.Retry(meta.Restoring, "%s has failed. Check spec.cluster.snapshots: %v", next.Report.Message, err)
	case next.IsReplacement && (next.Kind == nodes.TrimLogs || next.Kind == nodes.Snapshot):
		return result.Retry(meta.ReplacementFailed, "%s. %v. Check the snapshot store. %s",
			next.Report.Message, err, nodes.AdviseOnRestarts)
	}
	return result.Retry(failureOf(next), "%s. %v. %s", next.Report.Message, err, triesAgain)
}

// failureOf returns the reason for an action on the nodes that has failed.
func failureOf(next nodes.Action) meta.Reason {
	switch {
	case next.IsReplacement:
		return meta.ReplacementFailed
	case next.Step != "":
		return meta.ShrinkFailed
	}
	return next.Report.Reason
}

// overrule returns a stall in place of a result, if there is one. It keeps that result's timers.
func overrule(reached, stall result.Result) result.Result {
	if !stall.Blocks() {
		return reached
	}
	if reached.Class == result.Fault {
		stall = stall.RequeueAfter(hiddenFaultRetry)
	}
	return stall.RequeueAfter(reached.After)
}

// pollInterval returns when to ask the nodes or the admin API, or to read the pods again. It is 0 if none is needed.
func pollInterval(seen Observed, reached result.Result) time.Duration {
	switch {
	case len(seen.Nodes.Pods) == 0 && seen.Pods.Workload.Object == nil && !seen.Admin.IsAsked:
		return 0
	case !reached.Blocks(), isAdminRefusal(reached):
		return restingPollInterval
	case seen.Steady < fastPollTimeout:
		return fastPollInterval
	}
	return slowPollInterval
}
