package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/kube/text"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

const (
	// warningRetry is when to try again after a failure that does not make the object unready.
	warningRetry = 30 * time.Second
	// raceRetry replaces it after a lost race, which is worth no warning.
	raceRetry = time.Second
	// warningLimit bounds what status repeats of an error, for each version.
	warningLimit = 600
)

// warning is what is amiss with a version, without being a verdict on the commit.
type warning struct {
	reason  meta.Reason
	message string
}

// Summary is the status and the result with which a reconcile ends.
type Summary struct {
	Status v1beta1.RestateDeploymentStatus
	Result result.Result
	// Events warn of the failures that are no verdict on the commit.
	Events []action.Event
}

// Report returns the status after a plan was carried out. failures are the tasks that failed or were skipped.
func Report(seen Observed, plan Plan, failures []Failure) Summary {
	summary := Summary{Status: plan.status}
	versions, retry := slices.Clone(plan.versions), plan.result.After
	var blocking result.Result
	for _, failure := range failures {
		fault := explainFailure(seen, failure)
		at := slices.IndexFunc(versions, func(v versionPlan) bool { return v.Name() == failure.Version })
		if at >= 0 {
			versions[at] = versions[at].after(failure, fault)
		}
		switch {
		case failure.Err == nil:
		case affectsReady(seen, failure):
			blocking = result.First(blocking, fault)
		case fault.LostRace || fault.Class == result.Unchanged:
			retry = result.Sooner(retry, raceRetry)
		default:
			retry = result.Sooner(retry, fault.After, warningRetry)
			if w, own := warningOf(failure, fault); own && at >= 0 {
				versions[at].warnings = append(slices.Clone(versions[at].warnings), w)
			} else if w.message != "" {
				summary.Events = append(summary.Events, action.Warning(w.reason, "%s", w.message))
			}
		}
	}

	versions = slices.DeleteFunc(versions, func(v versionPlan) bool { return v.verdict.Action == Remove })
	if plan.versions != nil || len(seen.Versions) == 0 {
		summary.Status.Versions = listVersions(seen, versions)
	}
	summary.Events = append(summary.Events, warningEvents(seen, versions)...)
	summary.Result = plan.result
	if plan.deletion != nil {
		summary.Status.Deletion, summary.Result = reportDeletion(seen, *plan.deletion, versions)
	}
	if blocking.Blocks() {
		summary.Result = blocking
	}
	if seen.Current.Rejected != "" {
		summary.Status.Rollout = &v1beta1.RolloutStatus{Version: seen.Current.Rejected, Phase: v1beta1.RolloutRolledBack}
		summary.Result = reportRejection(seen, summary.Result)
	}
	// A fault without a delay of its own is retried with back-off. A timer here would replace that back-off.
	if summary.Result.Class != result.Fault || summary.Result.After > 0 {
		summary.Result = summary.Result.RequeueAfter(retry)
	}
	return summary
}

// affectsReady reports whether a failure is the commit's. In a deletion, that includes a version that
// Kubernetes does not let go.
func affectsReady(seen Observed, failure Failure) bool {
	_, byRestate := errors.AsType[*AdminError](failure.Err)
	blocksDeletion := seen.deleting() && failure.Purpose == ForRemoval && !byRestate
	return failure.Purpose == ForCommit || failure.Purpose == ForRouting || blocksDeletion
}

// after returns what status says of a version of which a task has failed, or was skipped.
func (v versionPlan) after(failure Failure, fault result.Result) versionPlan {
	_, byRestate := errors.AsType[*AdminError](failure.Err)
	switch {
	case failure.Purpose == ForRemoval:
		v.verdict.Action = Leave
		if byRestate && fault.Class != result.Unchanged {
			v.verdict = v.verdict.Failed(fault)
		}
	case failure.Group != "" && (failure.Purpose == ForCommit || failure.Purpose == ForUpkeep) && !byRestate:
		v.replicas = v.Replicas()
	}
	return v
}

// warningOf turns a failure into a warning. It reports whether the warning belongs in the status of its version.
func warningOf(failure Failure, fault result.Result) (w warning, own bool) {
	_, byRestate := errors.AsType[*AdminError](failure.Err)
	switch {
	case failure.Purpose == ForRemoval && byRestate:
		// The version's verdict already shows this failure.
		return warning{}, false
	case failure.Purpose == ForAutoscaling:
		message := fmt.Sprintf("%s keeps its pod count: %v", failure.Version, failure.Err)
		return warning{meta.AutoscalingApplyFailed, message}, false
	case failure.Purpose == ForLatestService:
		return warning{meta.LatestServiceFailed, failure.Err.Error()}, false
	case failure.Purpose == ForMoving:
		message := fmt.Sprintf("Moving the invocations of %s: %v", failure.Version, failure.Err)
		return warning{meta.MoveFailed, message}, false
	}
	return warning{meta.VersionUpkeepFailed, text.Cut(fault.Message, warningLimit)}, true
}

func reportDeletion(seen Observed, deletion Deletion, versions []versionPlan) (*v1beta1.DeletionStatus, result.Result) {
	var remaining []OldVersion
	var verdicts []Verdict
	for _, v := range versions {
		remaining, verdicts = append(remaining, oldVersion(seen, v.Version)), append(verdicts, v.verdict)
	}
	return deletion.Report(remaining, verdicts, seen.Deployment.Status.Deletion)
}

// reportRejection makes the commit read as failed, whatever has become of the way back.
func reportRejection(seen Observed, wayBack result.Result) result.Result {
	if wayBack.Class == result.Unchanged || wayBack.LostRace {
		return wayBack
	}
	rejected, _ := seen.Find(seen.Current.Rejected)
	routing := wayBack.Message
	if seen.Current.Name == rejected.Name() {
		routing = "The previous version is gone, so it still serves"
	}
	stalled := result.Stall(meta.RolledBack,
		"%s failed its analysis: %s. %s. Commit a fix, revert, or run kubectl restate retry",
		rejected.Name(), rejected.Record.Status.Analysis.Failure, routing)
	if rejected.Record.Status.Analysis.Aborted {
		stalled = result.Stall(meta.Aborted,
			"%s was aborted. %s. Commit a fix, revert, or run kubectl restate retry", rejected.Name(), routing)
	}
	if wayBack.Class == result.Fault {
		stalled = stalled.RequeueAfter(warningRetry)
	}
	return stalled.RequeueAfter(wayBack.After)
}

func listVersions(seen Observed, versions []versionPlan) []v1beta1.VersionStatus {
	var all []v1beta1.VersionStatus
	for _, v := range versions {
		listed := v1beta1.VersionStatus{
			Name: v.Name(), DeploymentID: v.ID(), State: v.State(), Replicas: v.replicas,
			HeldBy: v.verdict.HeldBy, Message: v.verdict.Message, Warning: joinWarnings(v.warnings),
			PodTrouble: string(v.podTrouble),
		}
		// While Restate has not answered yet, as after a restart, status keeps what it said before.
		stored := storedStatusOf(seen, v.Name())
		if listed.HeldBy == "" && stored.State == listed.State && v.Name() != seen.Current.Name {
			listed.HeldBy, listed.Message = stored.HeldBy, stored.Message
			listed.Warning, listed.PodTrouble = cmp.Or(listed.Warning, stored.Warning), stored.PodTrouble
		}
		if removeAt := v.verdict.RemoveAt; !removeAt.IsZero() && listed.State == v1beta1.VersionDraining {
			listed.RemoveAt = &metav1.Time{Time: removeAt.Truncate(time.Second)}
		}
		all = append(all, listed)
	}
	return all
}

func joinWarnings(warnings []warning) string {
	var messages []string
	for _, w := range warnings {
		messages = append(messages, w.message)
	}
	return strings.Join(slices.Compact(messages), ". ")
}

func storedStatusOf(seen Observed, name string) v1beta1.VersionStatus {
	stored := seen.Deployment.Status.Versions
	if at := slices.IndexFunc(stored, func(listed v1beta1.VersionStatus) bool { return listed.Name == name }); at >= 0 {
		return stored[at]
	}
	return v1beta1.VersionStatus{}
}

// warningEvents leaves out what status has already, so that a restart does not repeat it.
func warningEvents(seen Observed, versions []versionPlan) []action.Event {
	var events []action.Event
	for _, v := range versions {
		for _, w := range v.warnings {
			if !strings.Contains(storedStatusOf(seen, v.Name()).Warning, w.message) {
				events = append(events, action.Warning(w.reason, "%s: %s", v.Name(), w.message))
			}
		}
		if fault := v.verdict.Fault; fault.Failed() && !seen.deleting() {
			events = append(events, action.Warning(fault.Reason, "Keeping %s. %s", v.Name(), fault.Message))
		}
	}
	return events
}
