package deployment

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/metrics"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
)

// collect reports the versions and the phases of all deployments.
func collect(objects *cache.Cache, gauge metrics.Gauge) {
	states := map[types.NamespacedName]map[v1beta1.VersionState]float64{}
	for _, record := range cache.Find[v1alpha1.RestateVersion](objects, "", "") {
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
		if cache.Get[v1beta1.RestateDeployment](objects, key.Namespace, key.Name) == nil {
			gauge(metrics.Unclaimed, total, key.Namespace, key.Name)
		}
	}
	for _, d := range cache.Find[v1beta1.RestateDeployment](objects, "", "") {
		for _, v := range d.Status.Versions {
			if v.PodTrouble != "" {
				gauge(metrics.VersionPodsFailing, 1, d.Namespace, d.Name, v.Name, string(v.State), v.PodTrouble)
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
