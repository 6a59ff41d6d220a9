// Package decide decides what happens to a RestateCluster's children, and what its status says.
//
// Reconcile and Deletion take what was observed and return a Plan. Report takes the plan and what has
// failed of it, and returns the status. None of them holds a client. The nodes' own rules are in package nodes.
package decide

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// Observed is all that one reconcile knows. Its objects are shared with the cache, and never changed.
type Observed struct {
	Cluster  *v1.RestateCluster
	Now      time.Time
	Settings build.Settings
	// ManagesNamespaces is false for an operator that is confined to some, which others must then provide.
	ManagesNamespaces bool

	// Namespace and StatefulSet have the cluster's names, but may be someone else's. Either may be nil.
	Namespace   *corev1.Namespace
	StatefulSet *appsv1.StatefulSet
	// Claims and Children are the objects in the namespace that have the cluster's labels.
	Claims   []*corev1.PersistentVolumeClaim
	Children []kube.Object
	// Unavailable says why an optional API cannot be used: it is not installed, or not permitted.
	Unavailable map[schema.GroupVersionKind]error

	// TrustedCAs are the Secrets whose content the pod template follows, in the spec's order. They are
	// incomplete if TrustedCAsErr is set.
	TrustedCAs    []*corev1.Secret
	TrustedCAsErr error
	// ClientCertificateErr is why the certificate for the node port cannot be used. The nodes are then not asked.
	ClientCertificateErr error
	// Azure is read only if the spec asks for an Azure identity.
	Azure AzureObjects

	// Backups and Clusters are all of their kinds. BackupsErr says why the first cannot be used.
	Backups    []*v1alpha1.RestateBackup
	BackupsErr error
	Clusters   []*v1.RestateCluster
	Restore    RestoreEvidence

	Admin Admin

	// Pods are read only while the StatefulSet's status leaves something open.
	Pods  diagnose.Evidence
	Nodes nodes.Cluster
	// Topologies are by the name of a Kubernetes Node. They are read for the pods that wait for their location.
	Topologies map[string]Topology

	// These are remembered from earlier reconciles, and start again after a crash.

	// Steady is how long the nodes' Progress has stayed the same.
	Steady time.Duration
	// Progressed is true if the nodes have just reached one of their Milestones.
	Progressed  bool
	CanaryRetry CanaryRetry
	// SentAttributes has, for each claim, the VolumeAttributesClass that the API server has last accepted.
	SentAttributes map[types.UID]string

	Answers Answers
}

// Topology has the labels of a Node, or why they cannot be read.
type Topology struct {
	Labels map[string]string
	Err    error
}

// Builder returns the builder of the cluster's children.
func (o Observed) Builder() build.Builder {
	builder := build.Builder{Cluster: o.Cluster, Settings: o.Settings, LiveNodes: o.liveNodes()}
	builder.HasLeavingNodes = slices.ContainsFunc(o.volumes(), func(claim *corev1.PersistentVolumeClaim) bool {
		membership := membershipOf(claim)
		return membership == nodes.Draining || membership == nodes.Retired
	})
	if mark := o.restoreMark(); mark != nil {
		builder.Original = mark.Original
	}
	if o.wantsAzureIdentity() {
		builder.AzureClientID = cmp.Or(o.exportedClientID(builder), o.clientIDInUse())
	}
	if o.Cluster.Spec.Security.RestartOnTrustedCAChange && o.TrustedCAsErr == nil && o.Cluster.DeletionTimestamp == nil {
		builder = builder.WithTrustedCAs(o.TrustedCAs)
	}
	return builder
}

// liveNodes is how many nodes run, also while the StatefulSet is being recreated around them.
func (o Observed) liveNodes() int32 {
	if o.StatefulSet != nil {
		return *o.StatefulSet.Spec.Replicas
	}
	state, _ := recreateStateOf(o.headless())
	return state.Nodes
}

// volumes returns the claims of the cluster's nodes, also those that a scale-down has left.
func (o Observed) volumes() []*corev1.PersistentVolumeClaim {
	return slices.DeleteFunc(slices.Clone(o.Claims), func(claim *corev1.PersistentVolumeClaim) bool {
		return !isNodeVolume(claim) || claim.DeletionTimestamp != nil
	})
}

func isNodeVolume(claim *corev1.PersistentVolumeClaim) bool {
	return strings.HasPrefix(claim.Name, build.ClaimPrefix)
}

// claimOf returns the claim of a node's pod, or nil.
func (o Observed) claimOf(pod string) *corev1.PersistentVolumeClaim {
	for _, claim := range o.Claims {
		if isNodeVolume(claim) && nodes.Name(build.OrdinalOf(claim)) == pod {
			return claim
		}
	}
	return nil
}

// IsToReplace reports whether a person has asked for the replacement of a claim's node. The claim may be nil.
func IsToReplace(claim *corev1.PersistentVolumeClaim) bool {
	return claim != nil && claim.UID != "" && claim.Annotations[meta.ReplaceAnnotation] == string(claim.UID)
}

func membershipOf(claim *corev1.PersistentVolumeClaim) nodes.Membership {
	return nodes.Membership(claim.Annotations[meta.MembershipAnnotation])
}

// live returns the child that has the kind and the name of another object, or nil.
func (o Observed) live(like kube.Object) kube.Object {
	at := slices.IndexFunc(o.Children, func(child kube.Object) bool {
		return child.GetName() == like.GetName() && scheme.KindOf(child) == scheme.KindOf(like)
	})
	if at < 0 {
		return nil
	}
	return o.Children[at]
}

// childNamed returns a child of a typed kind, or nil.
func childNamed[T kube.Object](o Observed, name string) T {
	for _, child := range o.Children {
		if typed, ok := child.(T); ok && child.GetName() == name {
			return typed
		}
	}
	var none T
	return none
}

func (o Observed) headless() *corev1.Service {
	return childNamed[*corev1.Service](o, v1.HeadlessServiceName)
}

func (o Observed) controlJob() *batchv1.Job { return childNamed[*batchv1.Job](o, build.ControlName) }

func (o Observed) pod(name string) *corev1.Pod {
	pods := o.Pods.Pods
	if at := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.Name == name }); at >= 0 {
		return &pods[at]
	}
	return nil
}

// reported returns the message that status has.
func (o Observed) reported() string {
	return result.WithoutOverdue(conditions.GetMessage(o.Cluster, meta.ReadyCondition))
}
