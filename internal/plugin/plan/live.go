package plan

import (
	"context"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	deploymentbuild "github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
	"github.com/restate-gitops/restate-operator/internal/plugin/gitops"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
)

// Load reads a cluster's objects of some kinds, in some namespaces. "" means all.
func Load(
	ctx context.Context, c client.Client, kinds []schema.GroupVersionKind, namespaces []string,
) (render.Set, error) {
	set := render.Set{}
	for _, kind := range kinds {
		for _, namespace := range namespaces {
			list := &unstructured.UnstructuredList{}
			list.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
			err := c.List(ctx, list, client.InNamespace(namespace))
			if err != nil && !apimeta.IsNoMatchError(err) {
				return nil, err
			}
			for _, object := range list.Items {
				if object.GetDeletionTimestamp() == nil {
					set[render.KeyOf(&object)] = render.Stored(&object)
				}
			}
		}
	}
	return set, nil
}

// LoadBackups adds the cluster's RestateBackups to live. It reports false if the user may not list them.
func LoadBackups(ctx context.Context, c client.Client, live render.Set) (isAllowed bool, _ error) {
	kind := v1alpha1.GroupVersion.WithKind(v1alpha1.BackupKind)
	backups, err := Load(ctx, c, []schema.GroupVersionKind{kind}, []string{""})
	if apierrors.IsForbidden(err) {
		return false, nil
	}
	maps.Copy(live, backups)
	return true, err
}

// isApplied reports whether kubectl apply, Helm or a GitOps tool has applied a live object.
func isApplied(object client.Object) bool {
	annotations := object.GetAnnotations()
	return annotations[corev1.LastAppliedConfigAnnotation] != "" || annotations["meta.helm.sh/release-name"] != "" ||
		slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
			return entry.Operation == metav1.ManagedFieldsOperationApply && entry.Manager != meta.Operator
		})
}

// CarryOver gives new objects what an apply leaves on the live ones: their identity, and the labels
// and annotations that were set by hand.
func CarryOver(live, updated render.Set) {
	for key, item := range updated {
		stored := live[key]
		if stored == nil || item.Typed == nil {
			continue
		}
		byHand := func(all map[string]string, declared []string) map[string]string {
			maps.DeleteFunc(all, func(key, _ string) bool { return slices.Contains(declared, key) })
			return all
		}
		labels, annotations := kube.DeclaredKeys(stored)
		item.Typed.SetUID(stored.GetUID())
		item.Typed.SetLabels(inherit.Merge(byHand(stored.GetLabels(), labels), item.GetLabels()))
		item.Typed.SetAnnotations(inherit.Merge(byHand(stored.GetAnnotations(), annotations), item.GetAnnotations()))
	}
}

// LoadConfig adds to live the cluster's ConfigMaps and Secrets that a deployment in either set copies because of
// spec.rollout.snapshotConfig. Secrets are read only if secrets is true.
func LoadConfig(ctx context.Context, c client.Client, live, updated render.Set, secrets bool) error {
	for _, item := range slices.AppendSeq(slices.Collect(maps.Values(live)), maps.Values(updated)) {
		d, isDeployment := item.Typed.(*v1beta1.RestateDeployment)
		if !isDeployment || !d.Spec.Rollout.SnapshotConfig {
			continue
		}
		for _, reference := range deploymentbuild.References(d.Spec.Template.Spec.Raw) {
			object := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": reference.Kind}}
			if reference.Kind == deploymentbuild.SecretKind && !secrets {
				continue
			}
			err := c.Get(ctx, client.ObjectKey{Namespace: d.Namespace, Name: reference.Name}, object)
			if err == nil {
				live[render.KeyOf(object)] = render.Stored(object)
			} else if !apierrors.IsNotFound(err) {
				return err
			}
		}
	}
	return nil
}

// LoadNamespaces adds to live the Namespace of each cluster, if the same Flux Kustomization or Application has
// applied both. The manifests then count as all of that applier's, so a Namespace that they lack is pruned.
func LoadNamespaces(ctx context.Context, c client.Client, live render.Set) error {
	applierOf := func(object client.Object) string {
		application, _, _ := strings.Cut(object.GetAnnotations()["argocd.argoproj.io/tracking-id"], ":")
		return application + object.GetLabels()["kustomize.toolkit.fluxcd.io/name"]
	}
	for _, key := range live.Keys() {
		if key.Kind != v1.ClusterKind || applierOf(live[key]) == "" {
			continue
		}
		namespace := &unstructured.Unstructured{Object: map[string]any{"apiVersion": "v1", "kind": render.NamespaceKind}}
		if err := c.Get(ctx, client.ObjectKey{Name: key.Name}, namespace); client.IgnoreNotFound(err) != nil {
			return err
		}
		if applierOf(namespace) == applierOf(live[key]) {
			item := render.Stored(namespace)
			item.Origin.KeptBecause = gitops.Protection(item.Document)
			live[render.KeyOf(namespace)] = item
		}
	}
	return nil
}
