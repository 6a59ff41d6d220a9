package cluster

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
)

// childKinds returns an empty object of each kind that a cluster owns, and that every API server has.
func childKinds(settings build.Settings) []client.Object {
	kinds := []client.Object{
		&appsv1.StatefulSet{}, &batchv1.Job{}, &corev1.ConfigMap{}, &corev1.Service{}, &corev1.ServiceAccount{},
		&policyv1.PodDisruptionBudget{},
	}
	if settings.WithoutNetworkPolicies {
		return kinds
	}
	return append(kinds, &networkingv1.NetworkPolicy{})
}

// optionalKinds are watched from whenever they are installed.
func optionalKinds(settings build.Settings) []schema.GroupVersionKind {
	kinds := []schema.GroupVersionKind{build.SecurityGroupPolicyKind}
	if !settings.WithoutSecretProviderClasses {
		kinds = append(kinds, build.SecretProviderClassKind)
	}
	if settings.Azure.Enabled() {
		kinds = append(kinds, build.AzureKinds...)
	}
	if settings.EKSCluster != "" {
		kinds = append(kinds, build.PodIdentityAssociationKind)
	}
	if settings.GCPWorkloadIdentity {
		kinds = append(kinds, build.IAMPolicyMemberKind)
	}
	return kinds
}

// sources says what the controller watches, and which cluster each change concerns.
type sources struct {
	// watched are the namespaces to act in. None means all.
	watched []string
}

// managesNamespaces is false for an operator that is confined to some, which others must then provide.
func (s sources) managesNamespaces() bool { return len(s.watched) == 0 }

func (s sources) watches(namespace string) bool {
	return s.managesNamespaces() || slices.Contains(s.watched, namespace)
}

// backups are watched from whenever their CRD is installed. One concerns its cluster, and those restored from it.
func (s sources) backups(objects *cache.Cache) cache.Source {
	concerned := func(object client.Object) (keys []types.NamespacedName) {
		b := object.(*v1alpha1.RestateBackup)
		for _, c := range cache.Find[v1.RestateCluster](objects, "", "") {
			if c.Name == b.Spec.Cluster || (c.Spec.Restore != nil && c.Spec.Restore.From == b.Name) {
				keys = append(keys, client.ObjectKeyFromObject(c))
			}
		}
		return keys
	}
	return cache.Source{Object: &v1alpha1.RestateBackup{}, MapFunc: concerned}
}

func (s sources) all(settings build.Settings) []cache.Source {
	kinds := append(childKinds(settings), &corev1.PersistentVolumeClaim{})
	if s.managesNamespaces() {
		kinds = append(kinds, &corev1.Namespace{})
	}
	var all []cache.Source
	for _, kind := range kinds {
		all = append(all, s.children(kind))
	}
	return all
}

func (s sources) children(empty client.Object) cache.Source {
	names := append([]string{v1.ChildName}, build.JobNames...)
	named, _ := labels.NewRequirement(meta.NameLabel, selection.In, names) // The names are valid.
	selector := labels.NewSelector().Add(*named)
	source := cache.Source{Object: empty, Namespaces: s.watched, Selector: selector, Parent: clusterOf}
	if _, isBudget := empty.(*policyv1.PodDisruptionBudget); isBudget {
		// Its status changes with each pod, and decides nothing here.
		source.UpdatePredicate = cache.SpecOrMetadataChanged
	}
	return source
}

// clusterOf goes by namespace, since a label can name a cluster from anywhere.
func clusterOf(child client.Object) (types.NamespacedName, bool) {
	if child.GetNamespace() == "" {
		return types.NamespacedName{Name: child.GetName()}, true
	}
	return types.NamespacedName{Name: child.GetNamespace()}, child.GetLabels()[meta.InstanceLabel] == child.GetNamespace()
}
