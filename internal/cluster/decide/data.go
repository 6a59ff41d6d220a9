package decide

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// namespaceRecheck is needed because a namespace that is not ours is outside the cache.
const namespaceRecheck = 2 * time.Second

func (o Observed) isCluster(owner metav1.OwnerReference) bool {
	return owner.Kind == v1.ClusterKind && owner.Name == o.Cluster.Name
}

// namespaceIsCollectable reports whether the garbage collector would take the namespace along with the
// cluster. The Rust operator leaves its namespaces so.
func (o Observed) namespaceIsCollectable() bool {
	return o.Namespace != nil && slices.ContainsFunc(o.Namespace.OwnerReferences, o.isCluster)
}

// ownsNamespace is true if an operator has made the namespace for this cluster, unless Git has declared it since.
func (o Observed) ownsNamespace() bool {
	if o.namespaceIsCollectable() {
		return true
	}
	labels, annotations := kube.OwnKeys(o.Namespace)
	theirs := inherit.ToolKeys(inherit.Merge(o.Namespace.Labels, o.Namespace.Annotations))
	maps.DeleteFunc(theirs, func(key, _ string) bool {
		return slices.Contains(labels, key) || slices.Contains(annotations, key) || build.KeepAnnotations[key] != ""
	})
	return o.Namespace.Labels[meta.ClusterLabel] == o.Cluster.Name && len(theirs) == 0
}

// protectData makes sure that no deletion of the cluster, and no prune by Argo CD, takes its data.
func protectData(seen Observed, provisioned bool) action.List {
	var actions action.List
	if seen.ManagesNamespaces && seen.namespaceIsCollectable() {
		actions = detachNamespace(seen)
	}
	return append(actions, protectVolumes(seen, provisioned)...)
}

func protectVolumes(seen Observed, provisioned bool) action.List {
	var actions action.List
	for _, claim := range seen.volumes() {
		annotations := build.KeepAnnotations
		if provisioned || claim.Annotations[meta.ProvisionedAnnotation] != "" {
			annotations = inherit.Merge(annotations, map[string]string{meta.ProvisionedAnnotation: "true"})
		}
		actions = append(actions, action.EnsureAnnotations(claim, meta.ProtectionManager, annotations)...)
	}
	return actions
}

// detachNamespace swaps the owner reference, and the keys by which tools claim a namespace, for our marker.
// It is one write, because a namespace with only one of them removed is pruned all the sooner. It is no
// apply, which would leave whatever a restore from backup has given another manager.
func detachNamespace(seen Observed) action.List {
	cluster, desired := seen.Cluster, seen.Builder().Namespace()
	ownLabels, ownAnnotations := kube.OwnKeys(seen.Namespace)
	withoutCopies := func(keys, parent map[string]string, own []string) map[string]string {
		maps.DeleteFunc(keys, func(key, value string) bool {
			isCopied := slices.Contains(own, key) || parent[key] == value || key == meta.InstanceLabel
			return inherit.IsToolKey(key) && isCopied
		})
		return keys
	}
	return action.EditLocked(seen.Namespace, func(namespace *corev1.Namespace) {
		namespace.OwnerReferences = slices.DeleteFunc(namespace.OwnerReferences, seen.isCluster)
		labels := withoutCopies(namespace.Labels, cluster.Labels, ownLabels)
		annotations := withoutCopies(namespace.Annotations, cluster.Annotations, ownAnnotations)
		namespace.Labels = inherit.Merge(labels, desired.Labels)
		namespace.Annotations = inherit.Merge(annotations, desired.Annotations)
	})
}

func protectionCondition(seen Observed) kube.Condition {
	if seen.Builder().DeletionPolicy() == v1.Retain {
		return kube.Condition{
			Type: meta.DataProtectedCondition, Holds: true, Reason: meta.DataRetained,
			Message: "The volumes outlive this object",
		}
	}
	return kube.Condition{
		Type: meta.DataProtectedCondition, Reason: meta.DataDeleted, Message: "Deleting this object deletes its volumes",
	}
}

// WhileSuspended returns the warning of a namespace that could not be protected, because suspension forbids any write.
func WhileSuspended(seen Observed) (kube.Condition, bool) {
	return kube.Condition{
		Type: meta.DataProtectedCondition, Reason: meta.NotYetProtected,
		Message: "The namespace is not yet protected: deleting this object can delete it with all volumes. " +
			"Resume the cluster once to protect it",
	}, seen.namespaceIsCollectable()
}

// ensureNamespace uses a namespace that someone else has made as it is.
func ensureNamespace(seen Observed) step {
	desired, live := seen.Builder().Namespace(), seen.Namespace
	switch {
	case live == nil:
		return do(action.Apply{Object: desired})
	case live.DeletionTimestamp != nil:
		terminating := result.Wait(meta.NamespaceTerminating,
			"Namespace %s is being deleted, and the cluster is made anew once it is gone. "+
				"If that lasts, kubectl describe namespace %s shows what holds it", desired.Name, desired.Name)
		return blocked(terminating.RequeueAfter(namespaceRecheck))
	case !seen.ownsNamespace() || !seen.ManagesNamespaces:
		return step{}
	}
	return do(action.Apply{Object: desired, AdoptUID: live.UID})
}
