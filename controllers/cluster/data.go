package cluster

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/apply"
	build "github.com/restate-gitops/restate-operator/internal/build/cluster"
	"github.com/restate-gitops/restate-operator/internal/frame"
	"github.com/restate-gitops/restate-operator/internal/inherit"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/watch"
)

// namespaceRecheck is needed because a namespace that is not ours is outside the cache.
const namespaceRecheck = 2 * time.Second

func (p *pass) isCluster(owner metav1.OwnerReference) bool {
	return owner.Kind == v1.ClusterKind && owner.Name == p.Key.Name
}

// collectable reports whether the garbage collector would take a namespace along with the cluster.
// The Rust operator leaves its namespaces so.
func (p *pass) collectable(namespace client.Object) bool {
	return slices.ContainsFunc(namespace.GetOwnerReferences(), p.isCluster)
}

// ownsNamespace is true for one that an operator made for this cluster, unless Git has declared it since.
func (p *pass) ownsNamespace(namespace client.Object) bool {
	if p.collectable(namespace) {
		return true
	}
	labels, annotations := apply.OwnKeys(namespace)
	theirs := inherit.ToolKeys(inherit.Merge(namespace.GetLabels(), namespace.GetAnnotations()))
	maps.DeleteFunc(theirs, func(key, _ string) bool {
		return slices.Contains(labels, key) || slices.Contains(annotations, key) || build.KeepAnnotations[key] != ""
	})
	return namespace.GetLabels()[meta.ClusterLabel] == p.Key.Name && len(theirs) == 0
}

// claims returns the volumes of the cluster's nodes, also those that a scale-down left.
func (p *pass) claims() []*corev1.PersistentVolumeClaim {
	return slices.DeleteFunc(watch.Children[corev1.PersistentVolumeClaim](p.Cache, p.Object), notNodeVolume)
}

func notNodeVolume(claim *corev1.PersistentVolumeClaim) bool {
	return !strings.HasPrefix(claim.Name, build.ClaimPrefix) || claim.DeletionTimestamp != nil
}

// protectData makes sure that no deletion of the cluster, and no prune by Argo CD, takes its data.
func (p *pass) protectData(ctx context.Context) (outcome.Outcome, error) {
	if namespace := watch.Get[corev1.Namespace](p.Cache, "", p.Key.Name); namespace != nil && p.collectable(namespace) {
		if err := p.detach(ctx, namespace); err != nil {
			return proceed(err)
		}
	}
	for _, claim := range p.claims() {
		annotations := build.KeepAnnotations
		if p.Object.Status.Provisioned || claim.Annotations[meta.ProvisionedAnnotation] != "" {
			annotations = inherit.Merge(build.KeepAnnotations, map[string]string{meta.ProvisionedAnnotation: "true"})
		}
		if err := p.Writer.Annotate(ctx, claim, meta.ProtectionManager, annotations); err != nil {
			return proceed(err)
		}
	}
	p.reportProtection()
	return proceed(nil)
}

// detach swaps the owner reference and the keys by which tools claim a namespace for our marker. It
// is one write, because a namespace with only one of them removed is pruned all the sooner. It is no
// apply, which would leave whatever a restore from backup has given another manager.
func (p *pass) detach(ctx context.Context, namespace *corev1.Namespace) error {
	desired := p.build.Namespace()
	ownLabels, ownAnnotations := apply.OwnKeys(namespace)
	without := func(keys, parent map[string]string, own []string) map[string]string {
		maps.DeleteFunc(keys, func(key, value string) bool {
			return inherit.IsToolKey(key) && (slices.Contains(own, key) || parent[key] == value || key == meta.InstanceLabel)
		})
		return keys
	}
	_, err := apply.Edit(ctx, p.Writer, namespace, func(namespace *corev1.Namespace) {
		namespace.OwnerReferences = slices.DeleteFunc(namespace.OwnerReferences, p.isCluster)
		namespace.Labels = inherit.Merge(without(namespace.Labels, p.Object.Labels, ownLabels), desired.Labels)
		namespace.Annotations = inherit.Merge(without(namespace.Annotations, p.Object.Annotations, ownAnnotations), desired.Annotations)
	})
	return err
}

func (p *pass) reportProtection() {
	if p.build.DeletionPolicy() == v1.Retain {
		frame.SetCondition(p.Object, meta.DataProtectedCondition, true, meta.DataRetained, "The volumes outlive this object")
	} else {
		frame.SetCondition(p.Object, meta.DataProtectedCondition, false, meta.DataDeleted, "Deleting this object deletes its volumes")
	}
}

// ReportSuspended warns of a namespace that could not be protected, because suspension forbids any write.
func (c *controller) ReportSuspended(framed *frame.Pass[*v1.RestateCluster]) {
	p := c.begin(framed)
	if namespace := watch.Get[corev1.Namespace](p.Cache, "", p.Key.Name); namespace != nil && p.collectable(namespace) {
		frame.SetCondition(p.Object, meta.DataProtectedCondition, false, meta.NotYetProtected,
			"The namespace is not yet protected: deleting this object can delete it with all volumes. Resume the cluster once to protect it")
	}
}

// ensureNamespace uses a namespace that someone else made as it is.
func (p *pass) ensureNamespace(ctx context.Context) (outcome.Outcome, error) {
	desired := p.build.Namespace()
	live, err := p.Writer.Current(ctx, desired)
	switch {
	case err != nil:
		return proceed(err)
	case live != nil && live.GetDeletionTimestamp() != nil:
		return outcome.Wait(meta.NamespaceTerminating, "Namespace %s is being deleted", desired.Name).Within(namespaceRecheck), nil
	case live != nil && (!p.ownsNamespace(live) || !p.managesNamespaces()):
		return proceed(nil)
	}
	return proceed(p.Writer.Ensure(ctx, desired, apply.Claiming(p.ownsNamespace)))
}
