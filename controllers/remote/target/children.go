package target

import (
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/apply"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/remote"
)

// conflictRecheck is how often a name conflict is checked again. The object that has the name is not in the
// cache, so its removal enqueues nothing.
const conflictRecheck = 15 * time.Second

// ownedChildren returns the cached objects that have the target as an owner.
func (c *cycle) ownedChildren() (children []*unstructured.Unstructured) {
	for _, managed := range c.spec.Managed() {
		for _, child := range c.Cache.Find(managed.GroupVersionKind(), cache.ParentIndex, c.Key.String()) {
			if remote.Owns(c.Object, child) {
				children = append(children, child.(*unstructured.Unstructured))
			}
		}
	}
	return children
}

// applyAll checks all resources of a reply, and only then writes them, in order.
func (c *cycle) applyAll(ctx context.Context, resources []remote.Fields, complete bool) error {
	managed := map[schema.GroupKind]bool{}
	for _, entry := range c.spec.Managed() {
		kind := entry.GroupVersionKind().GroupKind()
		managed[kind] = c.access.Namespaced[kind]
	}
	children, warnings, err := c.spec.Children(c.Object.Unstructured, resources, managed)
	// In a foreground deletion the garbage collector is removing the children, and would wait for new ones too.
	if err != nil || slices.Contains(c.Object.GetFinalizers(), metav1.FinalizerDeleteDependents) {
		return err
	}
	for _, warning := range warnings {
		if c.NewGeneration() {
			c.Warn(meta.ReplyAdvice, "%s", warning)
		}
	}
	for _, child := range children {
		if err := c.prepare(ctx, child); err != nil {
			return err
		}
	}
	mayChange := func(live client.Object) bool { return c.spec.MayChange(c.Object, live) }
	for _, child := range children {
		err := c.Writer.Ensure(ctx, child.Unstructured,
			apply.As(remote.FieldManager), apply.Forcing(child.Force), apply.Claiming(mayChange))
		if err != nil {
			return err
		}
	}
	if complete && c.server.Prune && c.Object.GetDeletionTimestamp() == nil {
		return c.prune(ctx, children)
	}
	return nil
}

// prepare refuses a child whose name is taken by an object that the target may not change. It also sets the
// child's managed-since annotation.
func (c *cycle) prepare(ctx context.Context, child remote.Child) error {
	live, err := c.Writer.Current(ctx, child.Unstructured)
	if err != nil {
		return fmt.Errorf("reading %s %s: %w", child.GetKind(), child.GetName(), err)
	}
	kube.SetAnnotation(child.Unstructured, remote.ManagedSinceAnnotation, c.managedSince(live))
	if live == nil {
		return nil
	}
	if !c.spec.MayChange(c.Object, live) {
		conflict := result.Invalid(meta.ChildConflict,
			"%s %s exists and is not this object's child. Remove it, or set remote.adopt", child.GetKind(), child.GetName())
		return conflict.RecheckAfter(conflictRecheck)
	}
	controller := metav1.GetControllerOf(live)
	owners := child.GetOwnerReferences()
	if controller != nil && controller.UID != c.Object.GetUID() && len(owners) > 0 {
		// An object can have only one controller, so the target becomes a plain owner.
		owners[0].Controller = nil
		child.SetOwnerReferences(owners)
	}
	return nil
}

// prune deletes the children that we applied, and that the server no longer returns.
func (c *cycle) prune(ctx context.Context, wanted []remote.Child) error {
	for _, managed := range c.spec.Managed() {
		for _, child := range c.Cache.Find(managed.GroupVersionKind(), cache.ParentIndex, c.Key.String()) {
			annotations := child.GetAnnotations()
			isMarked := annotations[v1alpha1.TargetAnnotation] == c.spec.Mark(c.Object)
			isOurs := isMarked || metav1.IsControlledBy(child, c.Object)
			isExempt := managed.Keep || annotations[v1alpha1.PruneAnnotation] == "disabled"
			isSame := func(other remote.Child) bool { return remote.Same(other, child) }
			if !isOurs || isExempt || slices.ContainsFunc(wanted, isSame) {
				continue
			}
			if err := c.Confirm(ctx); err != nil {
				return err
			}
			if err := c.Writer.DeleteUnchanged(ctx, child, metav1.DeletePropagationBackground); err != nil {
				return err
			}
		}
	}
	return nil
}
