// Package v1alpha1 holds RestateVersion, RestateBackup and RemoteOperator.
//
// +kubebuilder:object:generate=true
// +groupName=operator.restate.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of this package's kinds.
var GroupVersion = schema.GroupVersion{Group: "operator.restate.dev", Version: "v1alpha1"}

// AddToScheme registers this package's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion,
		&RestateVersion{}, &RestateVersionList{},
		&RestateBackup{}, &RestateBackupList{},
		&RemoteOperator{}, &RemoteOperatorList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
