package deployment

import (
	"context"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/metrics"
	"github.com/restate-gitops/restate-operator/internal/reconciler"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
	"github.com/restate-gitops/restate-operator/internal/restate/observer"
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
// +kubebuilder:rbac:roleName=secrets,groups="",resources=secrets,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:roleName=deployment,groups="",resources=pods;persistentvolumeclaims,verbs=list
// +kubebuilder:rbac:roleName=deployment,groups="",resources=namespaces,verbs=get
// +kubebuilder:rbac:roleName=deployment-global,groups=restate.dev,resources=restateclusters;restatecloudenvironments,verbs=get;list;watch
// +kubebuilder:rbac:roleName=deployment-home,groups="",resources=secrets,verbs=list;watch
// +kubebuilder:rbac:roleName=optional,groups=serving.knative.dev,resources=configurations;routes,verbs=get;list;watch;create;patch;delete
// +kubebuilder:rbac:roleName=optional,groups=serving.knative.dev,resources=revisions,verbs=list;watch

// Start runs the controller until ctx ends.
func Start(ctx context.Context, shared *reconciler.Shared, settings Settings) error {
	r := reconciler.New(ctx, shared, &v1beta1.RestateDeployment{}, v1beta1.DeploymentFinalizer)
	watch := sources{cache: r.Cache, watched: shared.Watched, operatorNamespace: shared.Namespace}
	c := &controller{
		settings: settings, sources: watch, observers: observer.NewPool(ctx, r.Enqueue),
		desired:    newRecentlyDesired(),
		secrets:    cache.NewNamed[corev1.Secret](r.Cache),
		configMaps: cache.NewAllConfigMaps(r.Cache, watch.children(&corev1.ConfigMap{}), watch.pinnedConfigMaps),
	}
	err := r.Start(ctx, c, watch.deployments(), watch.records(), watch.replicaSets(), watch.autoscalers(),
		watch.children(&corev1.Service{}), watch.children(&batchv1.Job{}))
	if err != nil {
		return err
	}
	metrics.OnScrape(ctx, func(gauge metrics.Gauge) {
		c.observers.Collect(gauge)
		c.observers.CollectBacklogs(gauge)
		records := cache.Find[v1alpha1.RestateVersion](r.Cache, "", "")
		collect(r.All(), records, gauge)
		collectDrainingPods(r.Cache, records, gauge)
	})
	return nil
}
