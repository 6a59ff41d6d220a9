package rollout

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
)

// replicaSets runs a version as a ReplicaSet and a Service.
type replicaSets struct{}

func (replicaSets) mode() v1beta1.DeploymentMode { return v1beta1.ReplicaSetMode }

func (replicaSets) propagation() metav1.DeletionPropagation {
	return metav1.DeletePropagationBackground
}

func (replicaSets) describe(record *v1alpha1.RestateVersion, workload kube.Object) (err error) {
	spec := workload.(*appsv1.ReplicaSet).Spec
	record.Spec.Replicas, spec.Replicas = *spec.Replicas, nil
	record.Spec.InProcessTunnel = workload.GetAnnotations()[meta.TunnelNameAnnotation] != ""
	record.Spec.Workload, err = build.Canonical(spec)
	return err
}

func (replicaSets) looksRetired(workload kube.Object, _ time.Time) bool {
	return *workload.(*appsv1.ReplicaSet).Spec.Replicas == 0
}

func (replicaSets) url(seen Observed, v Version, server Server) (string, error) {
	if server.Cloud == nil && server.Endpoint.Cloud != "" {
		return "", nil
	}
	return build.URL(seen.Deployment, v.Record, server.Cloud, seen.ClusterDNS)
}

func (r replicaSets) expectedURL(seen Observed, record *v1alpha1.RestateVersion, server Server) string {
	url, _ := r.url(seen, Version{Record: record}, server) // What has no URL cannot have been registered.
	return url
}

func (replicaSets) localURL(seen Observed, v Version) (string, error) {
	return build.URL(seen.Deployment, v.Record, nil, seen.ClusterDNS)
}

func (replicaSets) isObservable(_ Observed, v Version) bool { return v.Workload != nil }

func (replicaSets) pods(_ Observed, v Version, desired int32) podStatus {
	replicaSet := v.Workload.(*appsv1.ReplicaSet)
	status := replicaSet.Status
	return podStatus{
		desired: desired, existing: status.Replicas, ready: status.ReadyReplicas, available: status.AvailableReplicas,
		readiness: ReplicaSetReadiness(replicaSet, desired),
	}
}

func (replicaSets) runsPods(v Version) (diagnose.Workload, bool) {
	replicaSet, exists := v.Workload.(*appsv1.ReplicaSet)
	if !exists {
		return diagnose.Workload{}, false
	}
	return diagnose.OfReplicaSet(replicaSet), replicaSet.Status.ReadyReplicas < v.Replicas()
}

func (replicaSets) hasReadyPod(v Version) bool {
	replicaSet, exists := v.Workload.(*appsv1.ReplicaSet)
	return exists && v.Frontend != nil && v.Replicas() > 0 && replicaSet.Status.ReadyReplicas > 0
}

func (r replicaSets) runCurrent(seen Observed, v Version) []Task {
	d := seen.Deployment
	scaling, err := r.scale(seen, v, meta.ReplicasManager, d.Spec.DesiredReplicas())
	pods := workloadTask(seen, v, slices.Concat(deleteIfPresent(v.Autoscaler), scaling, r.applyService(seen, v)), err)
	replicaSet, exists := v.Workload.(*appsv1.ReplicaSet)
	if !exists {
		return []Task{pods}
	}

	// The version can serve without these, so its registration does not wait for them.
	var rest action.List
	if replicaSet.Spec.MinReadySeconds != d.Spec.MinReadySeconds {
		rest = action.Edit(replicaSet, func(set *appsv1.ReplicaSet) { set.Spec.MinReadySeconds = d.Spec.MinReadySeconds })
	}
	rest = slices.Concat(rest,
		action.EnsureAnnotations(replicaSet, meta.AnnotationsManager, inherit.From(d.Annotations)),
		r.dropUnwantedAnnotations(seen, v),
		warnOfOverlap(seen, replicaSet))
	return []Task{pods, {Purpose: ForCommit, Version: v.Name(), Actions: rest}}
}

func (r replicaSets) runOld(seen Observed, v Version, verdict Verdict) []Task {
	scaling, err := r.scale(seen, v, meta.ScaleRestoreManager, ReplicasFor(seen, v, verdict))
	if losesAutoscaler(seen, v) {
		scaling = append(deleteIfPresent(v.Autoscaler), scaling...)
	}
	return append(r.keep(seen, v), workloadTask(seen, v, scaling, err), autoscale(seen, v, verdict))
}

func (r replicaSets) stop(seen Observed, v Version, _ Verdict) []Task {
	actions := deleteIfPresent(v.Autoscaler)
	if v.Replicas() > 0 {
		actions = append(actions, action.Scale{Object: v.Workload, Manager: meta.ScaleDownManager})
	}
	return append(r.keep(seen, v), workloadTask(seen, v, actions, nil))
}

func (r replicaSets) keep(seen Observed, v Version) []Task {
	return []Task{
		{Purpose: ForUpkeep, Version: v.Name(), Actions: r.applyService(seen, v)},
		{Purpose: ForNotes, Version: v.Name(), Actions: r.dropUnwantedAnnotations(seen, v)},
	}
}

// scale gives a version its pod count, and its ReplicaSet if it has none.
func (replicaSets) scale(seen Observed, v Version, manager string, replicas int32) (action.List, error) {
	if v.Workload != nil && v.Replicas() == replicas {
		return nil, nil
	}
	if v.Workload != nil {
		return action.List{action.Scale{Object: v.Workload, Manager: manager, Replicas: replicas}}, nil
	}
	// It is not applied, because an apply refuses pod specs that a create accepts, such as one that names
	// a variable twice.
	manifest, err := build.ReplicaSet(seen.Deployment, v.Record, replicas)
	if err != nil {
		return nil, err
	}
	return append(action.List{action.Create{Object: manifest}}, announceRebuild(v, "ReplicaSet")...), nil
}

// applyService waits until the ReplicaSet exists, and controls the Service if there is one.
func (replicaSets) applyService(seen Observed, v Version) action.List {
	replicaSet, exists := v.Workload.(*appsv1.ReplicaSet)
	if !exists || len(adoptFrontend(v)) > 0 {
		return nil
	}
	return action.List{action.Apply{Object: build.Service(parentFor(seen, v, v.Frontend), replicaSet)}}
}

// dropUnwantedAnnotations removes those that the ReplicaSet was created with, and so belong to no apply.
func (replicaSets) dropUnwantedAnnotations(seen Observed, v Version) action.List {
	if v.Workload == nil || !inherit.HasOtherKeys(v.Workload.GetAnnotations()) {
		return nil
	}
	_, copied := kube.OwnKeys(v.Workload)
	wanted := inherit.From(parentFor(seen, v, v.Workload).Annotations)
	return dropAnnotations(v.Workload, slices.DeleteFunc(copied, func(key string) bool {
		_, isWanted := wanted[key]
		return isWanted || inherit.IsOperatorKey(key)
	}))
}

func (replicaSets) noteRecord(_ Observed, v Version) action.List {
	if v.Workload == nil {
		return nil
	}
	notes := action.EnsureAnnotations(v.Workload, meta.DeploymentIDManager, recordNotes(v))
	if v.ID() == "" || v.Frontend == nil || !metav1.IsControlledBy(v.Frontend, v.Workload) {
		return notes
	}
	id := map[string]string{meta.DeploymentIDAnnotation: v.ID()}
	return append(notes, action.EnsureAnnotations(v.Frontend, meta.DeploymentIDManager, id)...)
}

// warnOfOverlap points out pods of another deployment that the version's Service selects too.
func warnOfOverlap(seen Observed, replicaSet *appsv1.ReplicaSet) action.List {
	if !seen.newGeneration() {
		return nil
	}
	var warnings action.List
	selector := labels.SelectorFromSet(replicaSet.Spec.Selector.MatchLabels)
	for _, other := range seen.SameHash {
		if other.Name != replicaSet.Name && selector.Matches(labels.Set(other.Spec.Template.Labels)) {
			warnings = append(warnings, action.Warning(meta.SelectorOverlap,
				"The Service of %s also selects the pods of %s. Give each template a label of its own, and select it",
				replicaSet.Name, other.Name))
		}
	}
	return warnings
}

// ReplicasFor returns the pod count of an old version that is to run.
func ReplicasFor(seen Observed, v Version, verdict Verdict) int32 {
	spec := seen.Deployment.Spec
	if losesAutoscaler(seen, v) {
		// The count that the autoscaler has left it with may be far from what it needs.
		return max(spec.DesiredReplicas(), 1)
	}
	replicas := cmp.Or(v.Replicas(), v.Record.Spec.Replicas)
	if verdict.HeldBy != "" && verdict.HeldBy != meta.HeldByDrainDelay {
		replicas = max(replicas, 1)
	}
	if verdict.State == v1beta1.VersionLatest && isScaledFromOutside(seen.Deployment) {
		// It has the load that the autoscaler measures, until the new version takes over.
		replicas = max(replicas, spec.DesiredReplicas())
	}
	// A version that serves, or may have to again at once, is not just draining.
	justDraining := []meta.Reason{meta.HeldByInvocations, meta.HeldByMoves, meta.HeldByDrainDelay}
	most := spec.Restate.DrainingReplicas
	if most > 0 && !seen.deleting() && slices.Contains(justDraining, verdict.HeldBy) {
		replicas = min(replicas, most)
	}
	return replicas
}

// plannedReplicas returns the pod count that status shows for a version.
func plannedReplicas(seen Observed, v Version, verdict Verdict) int32 {
	switch {
	case v.isKnative(), verdict.Action == Stop:
		return 0
	case v.Name() == seen.Current.Name:
		return seen.Deployment.Spec.DesiredReplicas()
	case verdict.Action == Run:
		return ReplicasFor(seen, v, verdict)
	}
	return v.Replicas()
}

// isScaledFromOutside reports whether spec.replicas was last set through the scale subresource, as an autoscaler does.
func isScaledFromOutside(d *v1beta1.RestateDeployment) bool {
	return slices.ContainsFunc(d.ManagedFields, kube.HasScaled)
}

func losesAutoscaler(seen Observed, v Version) bool {
	return v.Autoscaler != nil && seen.Deployment.Spec.Autoscaling == nil && !seen.deleting()
}

// autoscale gives an old version its HorizontalPodAutoscaler once it has work.
func autoscale(seen Observed, v Version, verdict Verdict) Task {
	d, task := seen.Deployment, Task{Purpose: ForAutoscaling, Version: v.Name()}
	if seen.deleting() || d.Spec.Autoscaling == nil || len(adoptForRecord(seen, v, v.Autoscaler)) > 0 {
		return task
	}
	hasWork := verdict.HeldBy == meta.HeldByInvocations || verdict.HeldBy == meta.HeldByDroppedRoutes ||
		(verdict.State == v1beta1.VersionLatest && !isScaledFromOutside(d))
	if !hasWork && v.Autoscaler == nil {
		return task
	}
	autoscaler, err := build.Autoscaler(d, v.Record)
	if task.Err = err; err == nil {
		task.Actions = action.List{action.Apply{Object: autoscaler, Manager: meta.AutoscalingManager}}
	}
	return task
}
