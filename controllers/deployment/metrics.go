package deployment

import (
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/metrics"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
)

// collect reports the versions and the phases of all deployments.
func collect(deployments []*v1beta1.RestateDeployment, records []*v1alpha1.RestateVersion, gauge metrics.Gauge) {
	claimed := sets.New[types.NamespacedName]()
	for _, d := range deployments {
		claimed.Insert(client.ObjectKeyFromObject(d))
	}
	states := map[types.NamespacedName]map[v1beta1.VersionState]float64{}
	for _, record := range records {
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
		if !claimed.Has(key) {
			gauge(metrics.Unclaimed, total, key.Namespace, key.Name)
		}
	}
	for _, d := range deployments {
		for _, v := range d.Status.Versions {
			if v.PodTrouble != "" {
				gauge(metrics.VersionPodsFailing, 1, d.Namespace, d.Name, v.Name, string(v.State), v.PodTrouble)
			}
		}
		for _, service := range d.Status.Services {
			if service.TakenBy != "" {
				gauge(metrics.ServiceTaken, 1, d.Namespace, d.Name, service.Name, service.TakenBy)
			}
		}
		if progress := d.Status.Rollout; progress != nil {
			gauge(metrics.RolloutPhase, 1, d.Namespace, d.Name, string(progress.Phase))
		}
		if deletion := d.Status.Deletion; deletion != nil {
			gauge(metrics.DeletionPhase, 1, d.Namespace, d.Name, string(deletion.Phase))
		}
	}
}

// collectDrainingPods leaves out Knative's versions, which have no pods while their invocations wait.
func collectDrainingPods(from *cache.Cache, records []*v1alpha1.RestateVersion, gauge metrics.Gauge) {
	for _, record := range records {
		if record.Status.State != v1beta1.VersionDraining || record.Spec.Mode != v1beta1.ReplicaSetMode {
			continue
		}
		var ready int32
		if workload := cache.Get[appsv1.ReplicaSet](from, record.Namespace, record.Name); workload != nil {
			ready = workload.Status.ReadyReplicas
		}
		gauge(metrics.DrainingPods, float64(ready), record.Namespace, record.Spec.Deployment, record.Name)
	}
}
