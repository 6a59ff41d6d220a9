package deployment

import (
	"context"

	"github.com/fluxcd/pkg/runtime/conditions"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	batchv1 "k8s.io/api/batch/v1"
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
	"github.com/restate-gitops/restate-operator/internal/frame"
	"github.com/restate-gitops/restate-operator/internal/metrics"
	"github.com/restate-gitops/restate-operator/internal/observer"
	"github.com/restate-gitops/restate-operator/internal/watch"
)

// +kubebuilder:rbac:roleName=deployment,groups=restate.dev,resources=restatedeployments,verbs=get;list;watch;patch
// +kubebuilder:rbac:roleName=deployment,groups=restate.dev,resources=restatedeployments/status,verbs=patch
// +kubebuilder:rbac:roleName=deployment,groups=operator.restate.dev,resources=restateversions,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:roleName=deployment,groups=apps,resources=replicasets,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:roleName=deployment,groups=apps,resources=replicasets/scale,verbs=patch
// +kubebuilder:rbac:roleName=deployment,groups="",resources=services,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:roleName=deployment,groups=autoscaling,resources=horizontalpodautoscalers,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:roleName=deployment,groups=batch,resources=jobs,verbs=list;watch;create;delete
// +kubebuilder:rbac:roleName=deployment,groups="",resources=configmaps,verbs=get;list;watch;create;patch
// +kubebuilder:rbac:roleName=secrets,groups="",resources=secrets,verbs=get;list;watch;create;patch
// +kubebuilder:rbac:roleName=deployment,groups="",resources=pods;persistentvolumeclaims,verbs=list
// +kubebuilder:rbac:roleName=deployment,groups="",resources=namespaces,verbs=get
// +kubebuilder:rbac:roleName=deployment-global,groups=restate.dev,resources=restateclusters;restatecloudenvironments,verbs=get;list;watch
// +kubebuilder:rbac:roleName=deployment-home,groups="",resources=secrets,verbs=list;watch
// +kubebuilder:rbac:roleName=optional,groups=serving.knative.dev,resources=configurations;routes,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:roleName=optional,groups=serving.knative.dev,resources=revisions,verbs=list;watch

const (
	// serverIndex finds deployments and records by the cluster or environment that they use.
	serverIndex = "server"
	// hashIndex finds ReplicaSets by namespace and hash.
	hashIndex = "hash"
)

// Start runs the controller until ctx ends.
func Start(ctx context.Context, process *frame.Process, settings Settings) error {
	f := frame.New(ctx, process, &v1beta1.RestateDeployment{}, v1beta1.DeploymentFinalizer)
	c := &controller{
		process: process, clusterDNS: settings.ClusterDNS, cache: f.Cache, secrets: watch.NewNamed[corev1.Secret](f.Cache),
		snapshotSecrets: settings.SnapshotSecrets, configMaps: watch.NewNamed[corev1.ConfigMap](f.Cache),
		dialer: settings.Dialer, observers: observer.NewPool(ctx, f.Wake),
	}

	replicaSets := c.children(&appsv1.ReplicaSet{})
	replicaSets.Indexes = map[string]func(client.Object) []string{hashIndex: func(o client.Object) []string { return []string{hashKey(o)} }}
	autoscalers := c.children(&autoscalingv2.HorizontalPodAutoscaler{})
	autoscalers.Matters = func(before, after client.Object) bool {
		return watch.SpecOrMetadataChanged(before, after) || !equality.Semantic.DeepEqual(
			before.(*autoscalingv2.HorizontalPodAutoscaler).Spec, after.(*autoscalingv2.HorizontalPodAutoscaler).Spec)
	}
	byServer := map[string]func(client.Object) []string{serverIndex: serverKeys}
	err := f.Start(ctx, c,
		watch.Source{Namespaces: process.Watched, Indexes: byServer},
		watch.Source{Object: &v1alpha1.RestateVersion{}, Namespaces: process.Watched, Parent: deploymentOf, Indexes: byServer},
		replicaSets, autoscalers, c.children(&corev1.Service{}), c.children(&batchv1.Job{}))
	if err != nil {
		return err
	}
	metrics.OnScrape(ctx, c.collect)
	return nil
}

func (c *controller) children(object client.Object) watch.Source {
	return watch.Source{
		Object: object, Namespaces: c.process.Watched, Parent: deploymentOf,
		Selector: labels.SelectorFromSet(labels.Set{meta.ManagedByLabel: meta.Operator}),
	}
}

// clusters and environments are watched from their first use, since their CRDs need not be installed.
func (c *controller) clusters() watch.Source {
	return watch.Source{Object: &v1.RestateCluster{}, Concerns: c.usersOf("cluster/"), Matters: func(before, after client.Object) bool {
		return conditions.IsReady(before.(*v1.RestateCluster)) != conditions.IsReady(after.(*v1.RestateCluster))
	}}
}

func (c *controller) environments() watch.Source {
	return watch.Source{Object: &v1beta1.RestateCloudEnvironment{}, Concerns: c.usersOf("cloud/"), Matters: watch.SpecOrMetadataChanged}
}

func (c *controller) usersOf(prefix string) func(client.Object) []types.NamespacedName {
	return func(used client.Object) []types.NamespacedName {
		var users []types.NamespacedName
		for _, d := range watch.Find[v1beta1.RestateDeployment](c.cache, serverIndex, prefix+used.GetName()) {
			users = append(users, client.ObjectKeyFromObject(d))
		}
		for _, record := range watch.Find[v1alpha1.RestateVersion](c.cache, serverIndex, prefix+used.GetName()) {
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
		} else if namespace := namespaceOf(used); namespace != "" {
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

func (c *controller) collect(gauge metrics.Gauge) {
	c.observers.Collect(gauge)
	states := map[types.NamespacedName]map[v1beta1.VersionState]float64{}
	for _, record := range watch.Find[v1alpha1.RestateVersion](c.cache, "", "") {
		key, _ := deploymentOf(record)
		if states[key] == nil {
			states[key] = map[v1beta1.VersionState]float64{}
		}
		states[key][record.Status.State]++
	}
	for key, counts := range states {
		total := 0.0
		for state, count := range counts {
			gauge(metrics.Versions, count, key.Namespace, key.Name, string(state))
			total += count
		}
		if watch.Get[v1beta1.RestateDeployment](c.cache, key.Namespace, key.Name) == nil {
			gauge(metrics.Unclaimed, total, key.Namespace, key.Name)
		}
	}
	for _, d := range watch.Find[v1beta1.RestateDeployment](c.cache, "", "") {
		if progress := d.Status.Rollout; progress != nil {
			gauge(metrics.RolloutPhase, 1, d.Namespace, d.Name, string(progress.Phase))
		}
		if deletion := d.Status.Deletion; deletion != nil {
			gauge(metrics.DeletionPhase, 1, d.Namespace, d.Name, string(deletion.Phase))
		}
	}
}
