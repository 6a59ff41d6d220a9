// Package v1 holds RestateCluster.
//
// +kubebuilder:object:generate=true
// +groupName=restate.dev
package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion is the API group and version of this package's kinds.
var GroupVersion = schema.GroupVersion{Group: "restate.dev", Version: "v1"}

// AddToScheme registers this package's kinds.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &RestateCluster{}, &RestateClusterList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
