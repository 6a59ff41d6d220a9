package v1

import "github.com/restate-gitops/restate-operator/api/meta"

// ClusterKind is the kind of a RestateCluster, and ClusterFinalizer is its finalizer.
const (
	ClusterKind      = "RestateCluster"
	ClusterFinalizer = "clusters.restate.dev"
)

// Names of a cluster's children.
const (
	// ChildName names the StatefulSet, its container, the ServiceAccount, the PDB and the main Service.
	ChildName = "restate"
	// HeadlessServiceName names the Service that gives each node its address.
	HeadlessServiceName = "restate-cluster"
)

// The ports of a Restate node.
const (
	IngressPort = 8080
	AdminPort   = 9070
	NodePort    = 5122
)

// SelectorLabels returns the labels of the named cluster's pods and volumes.
func SelectorLabels(cluster string) map[string]string {
	return map[string]string{meta.NameLabel: ChildName, meta.InstanceLabel: cluster}
}
