package incident

import (
	"errors"
	"fmt"
	"slices"

	"github.com/fluxcd/pkg/runtime/conditions"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/plugin/recovery"
)

var awaitingOperator = recovery.Progress{Message: "Waiting for the operator"}

func phaseOf(d *v1beta1.RestateDeployment) v1beta1.RolloutPhase {
	if d.Status.Rollout == nil {
		return ""
	}
	return d.Status.Rollout.Phase
}

// CheckAbort refuses an abort that has nowhere to go.
func CheckAbort(d *v1beta1.RestateDeployment) error {
	version := SpecVersion(d.Status)
	hasServed := func(v v1beta1.VersionStatus) bool { return v.Name != version && v.DeploymentID != "" }
	switch {
	case phaseOf(d) == v1beta1.RolloutRolledBack:
		return fmt.Errorf("%s is rolled back already. To go further back, revert in Git", version)
	case !slices.ContainsFunc(d.Status.Versions, hasServed):
		return fmt.Errorf("no version is left that has served before %s. Revert in Git", version)
	}
	return nil
}

// AbortProgress follows an abort until Restate routes to the previous version.
func AbortProgress(d *v1beta1.RestateDeployment, record *v1alpha1.RestateVersion, request string) recovery.Progress {
	analysis := record.Status.Analysis
	switch {
	case record.Status.Handled.Abort != request:
		return awaitingOperator
	case analysis == nil || analysis.RejectedFor == "":
		return recovery.Progress{Outcome: recovery.Failed, Message: record.Name + " is not held back. " +
			"A later commit has replaced it, or every earlier version has failed too. Try kubectl restate history"}
	case phaseOf(d) != v1beta1.RolloutRolledBack:
		return awaitingOperator
	}
	progress := recovery.Progress{Message: conditions.GetMessage(d, meta.ReadyCondition)}
	if slices.ContainsFunc(d.Status.Versions, func(v v1beta1.VersionStatus) bool {
		return v.Name != record.Name && v.State == v1beta1.VersionLatest
	}) {
		progress.Outcome = recovery.Succeeded
	}
	return progress
}

// CheckPromotion refuses a promotion while there is no analysis to end.
func CheckPromotion(d *v1beta1.RestateDeployment) error {
	switch phaseOf(d) {
	case v1beta1.RolloutAnalyzing:
		return nil
	case v1beta1.RolloutRolledBack:
		return errors.New("the version is rolled back. Run kubectl restate retry first")
	case v1beta1.RolloutAwaitingApproval:
		return errors.New("the version waits for an approval, and is not analysed yet. Run kubectl restate approve")
	default:
		return errors.New("no version is being analysed. Try kubectl restate status")
	}
}

// PromotionProgress follows a promotion until the analysis has ended.
func PromotionProgress(
	d *v1beta1.RestateDeployment, record *v1alpha1.RestateVersion, request string,
) recovery.Progress {
	switch {
	case record.Status.Handled.Promote != request:
		return awaitingOperator
	case record.Status.Analysis != nil:
		return recovery.Progress{Outcome: recovery.Failed, Message: record.Name + " is not promoted, " +
			"because it has failed or has stopped serving meanwhile. Try kubectl restate why"}
	case phaseOf(d) == v1beta1.RolloutAnalyzing && d.Status.Rollout.Version == record.Name:
		return awaitingOperator
	}
	return recovery.Progress{Outcome: recovery.Succeeded, Message: record.Name + " is promoted"}
}
