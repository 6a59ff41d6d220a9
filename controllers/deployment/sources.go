package deployment

import (
	"github.com/fluxcd/pkg/runtime/conditions"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/backup"
	"github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/deployment/rollout"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
	"github.com/restate-gitops/restate-operator/internal/restate/urls"
)

const (
	// serverIndex finds deployments and records by the cluster or environment that they use.
	serverIndex = "server"
	// hashIndex finds ReplicaSets by namespace and hash.
	hashIndex = "hash"
)

// sources says what the controller watches, and which deployments each change concerns.
type sources struct {
	cache *cache.Cache
	// watched are the namespaces to act in. None means all.
	watched           []string
	operatorNamespace string
}

func (s sources) deployments() cache.Source {
	indexes := cache.Indexes{
		serverIndex: serverKeys, serviceIndex: serviceKeys, routeIndex: routeKeys, listIndex: listKeys,
	}
	// Argo CD and kubectl apply leave a copy of the whole manifest there.
	trim := func(d client.Object) { kube.TrimAnnotation(d, corev1.LastAppliedConfigAnnotation) }
	return cache.Source{Namespaces: s.watched, Indexes: indexes, MapFunc: s.neighboursOf, Trim: trim}
}

func (s sources) records() cache.Source {
	source := s.deployments()
	source.Object, source.Parent = &v1alpha1.RestateVersion{}, deploymentOf
	source.Trim = func(record client.Object) { build.TrimRecord(record.(*v1alpha1.RestateVersion)) }
	return source
}

func (s sources) children(empty client.Object) cache.Source {
	return cache.Source{
		Object: empty, Namespaces: s.watched, Parent: deploymentOf,
		Selector: labels.SelectorFromSet(labels.Set{meta.ManagedByLabel: meta.Operator}),
	}
}

func (s sources) replicaSets() cache.Source {
	source := s.children(&appsv1.ReplicaSet{})
	source.Indexes = cache.Indexes{hashIndex: func(o client.Object) []string { return []string{hashKey(o)} }}
	source.Trim = func(replicaSet client.Object) { build.TrimReplicaSet(replicaSet.(*appsv1.ReplicaSet)) }
	return source
}

// secretCopies are cached without their content, which is never read.
func (s sources) secretCopies() cache.Source {
	source := s.children(&corev1.Secret{})
	source.Trim = func(secret client.Object) { secret.(*corev1.Secret).Data = nil }
	return source
}

// pinnedConfigMaps lists the ConfigMaps whose content is part of some deployment's version.
func (s sources) pinnedConfigMaps(read func(deployment, configMap types.NamespacedName)) {
	for _, d := range cache.Find[v1beta1.RestateDeployment](s.cache, "", "") {
		if !d.Spec.Rollout.SnapshotConfig {
			continue
		}
		for _, reference := range build.References(d.Spec.Template.Spec.Raw) {
			if reference.Kind == build.ConfigMapKind {
				read(client.ObjectKeyFromObject(d), types.NamespacedName{Namespace: d.Namespace, Name: reference.Name})
			}
		}
	}
}

// autoscalers compares specs, because a HorizontalPodAutoscaler has no generation.
func (s sources) autoscalers() cache.Source {
	source := s.children(&autoscalingv2.HorizontalPodAutoscaler{})
	source.UpdatePredicate = func(before, after client.Object) bool {
		old, updated := before.(*autoscalingv2.HorizontalPodAutoscaler), after.(*autoscalingv2.HorizontalPodAutoscaler)
		return cache.SpecOrMetadataChanged(before, after) || !equality.Semantic.DeepEqual(old.Spec, updated.Spec)
	}
	return source
}

// clusters are watched from their first use, since their CRD need not be installed.
func (s sources) clusters() cache.Source {
	concernsUsers := func(before, after client.Object) bool {
		old, updated := before.(*v1.RestateCluster), after.(*v1.RestateCluster)
		return conditions.IsReady(old) != conditions.IsReady(updated) ||
			rollout.AwaitCluster(old) != rollout.AwaitCluster(updated) ||
			!equality.Semantic.DeepEqual(rollout.RulesOfCluster(old), rollout.RulesOfCluster(updated))
	}
	return cache.Source{Object: &v1.RestateCluster{}, MapFunc: s.usersOf("cluster/"), UpdatePredicate: concernsUsers}
}

// environments are watched from their first use too.
func (s sources) environments() cache.Source {
	return cache.Source{
		Object: &v1beta1.RestateCloudEnvironment{}, MapFunc: s.usersOf("cloud/"),
		UpdatePredicate: cache.SpecOrMetadataChanged,
	}
}

// backups are watched from their first use too. One concerns the deployments whose retired versions it keeps.
func (s sources) backups() cache.Source {
	keepers := func(object client.Object) (keys []types.NamespacedName) {
		for _, record := range cache.Find[v1alpha1.RestateVersion](s.cache, "", "") {
			if record.Status.State == v1beta1.VersionRetired && backup.Needs(object.(*v1alpha1.RestateBackup), record) {
				key, _ := deploymentOf(record)
				keys = append(keys, key)
			}
		}
		return keys
	}
	return cache.Source{Object: &v1alpha1.RestateBackup{}, MapFunc: keepers}
}

func (s sources) usersOf(prefix string) func(client.Object) []types.NamespacedName {
	return func(used client.Object) []types.NamespacedName {
		var users []types.NamespacedName
		for _, d := range cache.Find[v1beta1.RestateDeployment](s.cache, serverIndex, prefix+used.GetName()) {
			users = append(users, client.ObjectKeyFromObject(d))
		}
		for _, record := range cache.Find[v1alpha1.RestateVersion](s.cache, serverIndex, prefix+used.GetName()) {
			user, _ := deploymentOf(record)
			users = append(users, user)
		}
		return users
	}
}

func serverKeys(object client.Object) []string {
	var endpoints []v1beta1.Endpoint
	switch object := object.(type) {
	case *v1beta1.RestateDeployment:
		endpoints = append(endpoints, object.Spec.Restate.Register)
	case *v1alpha1.RestateVersion:
		for _, registration := range object.Spec.Registrations {
			endpoints = append(endpoints, registration.Endpoint)
		}
	}
	var keys []string
	for _, used := range endpoints {
		if used.Cloud != "" {
			keys = append(keys, "cloud/"+used.Cloud)
		} else if _, namespace := urls.ServiceOf(used); namespace != "" {
			keys = append(keys, "cluster/"+namespace)
		}
	}
	return keys
}

func hashKey(object client.Object) string {
	return object.GetNamespace() + "/" + object.GetLabels()[meta.PodTemplateHashLabel]
}

// deploymentOf does not use owner references, which the garbage collector removes in a deletion.
func deploymentOf(child client.Object) (types.NamespacedName, bool) {
	name := child.GetLabels()[meta.OwnedByLabel]
	switch child := child.(type) {
	case *v1alpha1.RestateVersion:
		name = child.Spec.Deployment
	case *unstructured.Unstructured:
		name = child.GetAnnotations()[meta.DeploymentAnnotation]
	}
	return types.NamespacedName{Namespace: child.GetNamespace(), Name: name}, name != ""
}

func belongsTo(child client.Object, deployment types.NamespacedName) bool {
	parent, _ := deploymentOf(child)
	return parent == deployment
}
