package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
)

// DrainFinalizer is on each record that has spec.deletion. It lets the operator deregister the version
// if its namespace is deleted.
const DrainFinalizer = "operator.restate.dev/drain"

// BackgroundDeletion marks a version whose RestateDeployment was deleted with deletePolicy: background.
// It holds that object's spec.restate, by which the version drains. Changing its deletePolicy on any one record
// changes how all versions of that deployment go.
type BackgroundDeletion struct {
	v1beta1.Restate `json:",inline"`

	// When the RestateDeployment was deleted.
	StartedAt metav1.Time `json:"startedAt"`

	// The value that its annotation operator.restate.dev/retry had, so that what has failed is not tried again.
	Retry string `json:"retry,omitempty"`

	// Its spec.replicas, if an autoscaler had set that. A new RestateDeployment of the same name starts with as many.
	ScaledTo int32 `json:"scaledTo,omitempty"`
}

// BackgroundDeletionStatus holds what the status of the deleted RestateDeployment would say.
type BackgroundDeletionStatus struct {
	// What the deletion waits for, as Ready, Reconciling and Stalled.
	// +listType=atomic
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// The versions that are left, newest first.
	// +listType=atomic
	Versions []v1beta1.VersionStatus `json:"versions,omitempty"`

	// The phase, the deadline and the counts of unfinished invocations.
	Progress *v1beta1.DeletionStatus `json:"progress,omitempty"`
}
