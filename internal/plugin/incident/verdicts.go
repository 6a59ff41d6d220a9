package incident

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/runtime/conditions"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/rollout"
	"github.com/restate-gitops/restate-operator/internal/plugin/recovery"
)

var awaitingOperator = recovery.Progress{Message: "Waiting for the operator"}

func phaseOf(d *v1beta1.RestateDeployment) v1beta1.RolloutPhase {
	if d.Status.Rollout == nil {
		return ""
	}
	return d.Status.Rollout.Phase
}

// PlanAbort names the version that an abort routes back to, with its images. It is newer if the abort undoes a revert.
func PlanAbort(
	d *v1beta1.RestateDeployment, records []*v1alpha1.RestateVersion, version string,
) (previous string, isNewer bool, _ error) {
	aborted, err := FindVersion(records, version)
	if err != nil {
		return "", false, err
	}
	wayBack := rollout.WayBackFromAbort(d, records, aborted.Name)
	switch {
	case phaseOf(d) == v1beta1.RolloutRolledBack:
		return "", false, fmt.Errorf("%s is rolled back already. To go further back, revert in Git", SpecVersion(d.Status))
	case version != SpecVersion(d.Status) && aborted.Status.State != v1beta1.VersionLatest:
		return "", false, fmt.Errorf("the spec's version is %s, and %s does not serve", SpecVersion(d.Status), version)
	case wayBack == nil:
		return "", false, fmt.Errorf("no version is left that has served well before %s. Revert in Git", version)
	}
	isNewer = wayBack.Spec.CreatedAt.After(aborted.Spec.CreatedAt.Time)
	return fmt.Sprintf("%s (%s)", wayBack.Name, strings.Join(imagesOf(wayBack), ", ")), isNewer, nil
}

// AbortProgress follows an abort until Restate routes to the previous version.
func AbortProgress(d *v1beta1.RestateDeployment, record *v1alpha1.RestateVersion, request string) recovery.Progress {
	analysis := record.Status.Analysis
	switch {
	case record.Status.Handled.Abort != request:
		return awaitingOperator
	case analysis == nil || analysis.Failure == "":
		return recovery.Progress{
			Outcome: recovery.Failed,
			Message: record.Name + " is not aborted, because the deployment has changed meanwhile. Try kubectl restate history",
		}
	case record.Status.State != v1beta1.VersionPending && slices.ContainsFunc(d.Status.Versions,
		func(v v1beta1.VersionStatus) bool {
			return v.Name == analysis.Previous && v.State == v1beta1.VersionLatest
		}):
		return recovery.Progress{Outcome: recovery.Succeeded, Message: "Restate routes to " + analysis.Previous}
	}
	return recovery.Progress{Message: conditions.GetMessage(d, meta.ReadyCondition)}
}

// CheckPromotion refuses a promotion while there is no analysis to end.
func CheckPromotion(d *v1beta1.RestateDeployment, version string) error {
	if described := SpecVersion(d.Status); version != described {
		return fmt.Errorf("the spec's version is %s, and not %s", described, version)
	}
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
