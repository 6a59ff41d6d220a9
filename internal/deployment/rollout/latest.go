package rollout

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
)

// latestPlan aims the scale subresource and the Service NAME-latest at the version that gets new invocations.
type latestPlan struct {
	// selector is empty if it is to stay as it is.
	selector string
	task     Task
}

func decideLatestService(seen Observed) latestPlan {
	plan := latestPlan{task: Task{Purpose: ForLatestService}}
	v, _ := versionWithLoad(seen)
	replicaSet, hasPods := v.Workload.(*appsv1.ReplicaSet)
	if hasPods {
		plan.selector = build.SelectorString(replicaSet.Spec.Selector)
	}

	d, live := seen.Deployment, seen.LatestService
	switch {
	case !d.Spec.LatestService.Enabled && live != nil:
		plan.task.Actions = action.List{action.Delete{Object: live}}
	case !d.Spec.LatestService.Enabled:
	case live != nil && !metav1.IsControlledBy(live, d):
		owners := []metav1.OwnerReference{kube.OwnerReference(d, true)}
		plan.task.Actions = append(action.List{action.Confirm{}}, action.Adopt(live, owners)...)
	case hasPods && v.State() == v1beta1.VersionLatest:
		plan.task.Actions = action.List{action.Apply{Object: build.LatestService(d, v.Record, replicaSet)}}
	}
	return plan
}

// versionWithLoad prefers a version that serves to the current one. An autoscaler that measured the idle
// pods of a new version would scale down just before they get the load.
func versionWithLoad(seen Observed) (Version, bool) {
	isLatest := func(v Version) bool { return v.State() == v1beta1.VersionLatest }
	if v, exists := lastRouted(seen); exists && isLatest(v) {
		return v, true
	}
	if at := slices.IndexFunc(seen.Versions, isLatest); at >= 0 {
		return seen.Versions[at], true
	}
	return seen.Find(seen.Current.Name)
}
