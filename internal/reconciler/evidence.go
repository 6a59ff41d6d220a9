package reconciler

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
)

// These only add detail to a message, so no controller waits for them.
// +kubebuilder:rbac:roleName=diagnosis,groups="",resources=pods;persistentvolumeclaims;events,verbs=list

// Evidence reads what it takes to say why a workload's pods do not run. That is one request for the pods, and up
// to two more if they do not explain themselves. Only a failure of the first is an error.
func (r Reader) Evidence(ctx context.Context, workload diagnose.Workload) (diagnose.Evidence, error) {
	evidence := diagnose.Evidence{Workload: workload}
	list := func(resource string, into client.ObjectList, options ...client.ListOption) error {
		err := r.API.List(ctx, into, append(options, client.InNamespace(workload.GetNamespace()))...)
		if apierrors.IsForbidden(err) {
			evidence.Forbidden = resource
			return nil
		}
		return err
	}

	var pods corev1.PodList
	err := list("pods", &pods, client.MatchingLabels(workload.Selector))
	if err != nil || evidence.Forbidden != "" {
		return evidence, err
	}
	evidence.Pods = pods.Items

	if evidence.NeedsClaims() {
		var claims corev1.PersistentVolumeClaimList
		_ = list("persistentvolumeclaims", &claims)
		evidence.Claims = claims.Items
	}
	if uid := evidence.NeedsEventsOf(); uid != "" {
		var events corev1.EventList
		_ = list("events", &events, client.MatchingFields{"involvedObject.uid": string(uid)})
		evidence.Events = events.Items
	}
	return evidence, nil
}
