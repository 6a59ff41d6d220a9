package inspect

import (
	"context"
	"fmt"

	"github.com/fluxcd/pkg/runtime/conditions"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/rollout"
)

// explainLeftVersions explains the records of a RestateDeployment that does not exist.
func (q *inquiry) explainLeftVersions(ctx context.Context, name string, records []*v1alpha1.RestateVersion) error {
	standIn := rollout.StandIn(records)
	if standIn == nil {
		message := fmt.Sprintf("RestateDeployment %s does not exist, so nothing drains %s.", name, describeRecords(records))
		q.find(UnclaimedVersion, message, "Apply a RestateDeployment named %s, which adopts its versions. "+
			"Deleting that one then drains and removes them.", name)
		return nil
	}

	q.controller, q.isGone = v1beta1.DeploymentKind, true
	if err := q.checkOperator(ctx); err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	message := fmt.Sprintf("RestateDeployment %s was deleted, and left %s to drain. %s.",
		name, describeRecords(records), progressOf(standIn))
	next := "Applying the RestateDeployment again takes the versions back."
	// Any other wait has its way out in its message, and forcing would not end it.
	reason := meta.Reason(conditions.GetReason(standIn, meta.ReadyCondition))
	if reason == meta.DeploymentInUse || reason == meta.DeletionDrainOverdue {
		lead := client.ObjectKeyFromObject(rollout.LeadRecord(records))
		next += " Otherwise let their invocations finish, or give them up: " +
			rollout.PolicyCommand(lead, v1beta1.DeleteForce)
	}
	q.find(DrainsInBackground, message, "%s", next)
	for _, listed := range standIn.Status.Versions {
		if listed.Warning != "" {
			q.Notes = append(q.Notes, listed.Name+": "+listed.Warning+".")
		}
	}
	return nil
}

// progressOf says what a background deletion waits for.
func progressOf(standIn *v1beta1.RestateDeployment) string {
	if message := conditions.GetMessage(standIn, meta.ReadyCondition); message != "" {
		return message
	}
	return "The operator has not reported on the drain yet"
}
