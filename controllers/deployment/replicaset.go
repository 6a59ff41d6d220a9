package deployment

import (
	"cmp"
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/apply"
	"github.com/restate-gitops/restate-operator/internal/build/service"
	"github.com/restate-gitops/restate-operator/internal/inherit"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/rollout"
	"github.com/restate-gitops/restate-operator/internal/scheme"
	"github.com/restate-gitops/restate-operator/internal/watch"
)

// replicaSets runs a version as a ReplicaSet and a Service.
type replicaSets struct{ *pass }

func replicasOf(workload client.Object) int32 {
	if replicaSet, ok := workload.(*appsv1.ReplicaSet); ok {
		return *replicaSet.Spec.Replicas
	}
	return 0
}

func (r replicaSets) workloads(context.Context) ([]client.Object, error) {
	return r.Cache.Find(scheme.KindOf(&appsv1.ReplicaSet{}), watch.ParentIndex, r.Key.String()), nil
}

func (r replicaSets) named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: r.Key.Namespace, Name: name}
}

func (r replicaSets) empty(name string) client.Object {
	return &appsv1.ReplicaSet{ObjectMeta: r.named(name)}
}

func (r replicaSets) describe(record *v1alpha1.RestateVersion, workload client.Object) (err error) {
	spec := workload.(*appsv1.ReplicaSet).Spec
	if record.Spec.Replicas = *spec.Replicas; record.Spec.Replicas == 0 {
		record.Status.State = v1beta1.VersionRetired
	}
	record.Spec.InProcessTunnel = workload.GetAnnotations()[meta.TunnelNameAnnotation] != ""
	spec.Replicas = nil
	record.Spec.Workload, err = service.Canonical(spec)
	return err
}

func (r replicaSets) runCurrent(ctx context.Context, v *tracked) (err error) {
	spec := r.Object.Spec
	if home := r.home(ctx); home.cloud != nil || home.endpoint.Cloud == "" {
		if v.url, err = service.URL(r.Object, v.record, home.cloud, r.clusterDNS); err != nil {
			return err
		}
	}
	if _, err := r.removeAutoscaler(ctx, v); err != nil {
		return err
	}
	if err := r.scale(ctx, v, meta.ReplicasManager, spec.DesiredReplicas()); err != nil {
		return err
	}
	v.workload, err = apply.Amend(ctx, r.Writer, v.workload, func(workload client.Object) {
		workload.(*appsv1.ReplicaSet).Spec.MinReadySeconds = spec.MinReadySeconds
	})
	if err != nil {
		return err
	}
	if err := r.Writer.Annotate(ctx, v.workload, meta.AnnotationsManager, inherit.From(r.Object.Annotations)); err != nil {
		return err
	}
	if r.NewGeneration() {
		r.warnOfOverlap(v.workload.(*appsv1.ReplicaSet))
	}
	return r.keep(ctx, v)
}

func (r replicaSets) runOld(ctx context.Context, v *tracked) error {
	replicas := cmp.Or(replicasOf(v.workload), v.record.Spec.Replicas)
	if replicas == 0 && v.verdict.HeldBy != meta.HeldByDrainDelay && v.verdict.HeldBy != "" {
		replicas = 1
	}
	if v.state() == v1beta1.VersionLatest && r.scaledFromOutside() {
		// It has the load that the autoscaler measures, until the new version takes over.
		replicas = max(replicas, r.Object.Spec.DesiredReplicas())
	}
	// A version that serves, or may have to again at once, is not just draining.
	if most := r.Object.Spec.Restate.DrainingReplicas; most > 0 && r.Object.DeletionTimestamp == nil &&
		slices.Contains([]meta.Reason{meta.HeldByInvocations, meta.HeldByMoves, meta.HeldByDrainDelay}, v.verdict.HeldBy) {
		replicas = min(replicas, most)
	}
	if removed, err := r.autoscale(ctx, v); err != nil {
		return err
	} else if removed {
		replicas = max(r.Object.Spec.DesiredReplicas(), 1)
	}
	if err := r.scale(ctx, v, meta.ScaleRestoreManager, replicas); err != nil {
		return err
	}
	return r.keep(ctx, v)
}

func (r replicaSets) stop(ctx context.Context, v *tracked) error {
	if _, err := r.removeAutoscaler(ctx, v); err != nil || v.workload == nil {
		return err
	}
	if err := r.scale(ctx, v, meta.ScaleDownManager, 0); err != nil {
		return err
	}
	return r.keep(ctx, v)
}

func (r replicaSets) keep(ctx context.Context, v *tracked) error {
	if v.workload == nil {
		return nil
	}
	// Those from the ReplicaSet's creation belong to no apply, so they have to be removed by name.
	_, copied := apply.OwnKeys(v.workload)
	wanted := inherit.From(r.source(v, v.workload).Annotations)
	err := r.dropAnnotations(ctx, v, func(key string) bool {
		_, isWanted := wanted[key]
		return !isWanted && !inherit.IsOperatorKey(key) && slices.Contains(copied, key)
	})
	if err != nil {
		return err
	}
	live := r.Cache.Lookup(scheme.KindOf(&corev1.Service{}), client.ObjectKeyFromObject(v.record))
	return r.Writer.Ensure(ctx, service.Service(r.source(v, live), v.workload.(*appsv1.ReplicaSet)))
}

func (r replicaSets) remove(ctx context.Context, v *tracked) error {
	if _, err := r.removeAutoscaler(ctx, v); err != nil || v.workload == nil {
		return err
	}
	r.Writer.Drop(&corev1.Service{ObjectMeta: r.named(v.name())})
	return r.Writer.Delete(ctx, v.workload, metav1.DeletePropagationBackground)
}

// scale gives a version its pod count, and its ReplicaSet if it has none.
func (r replicaSets) scale(ctx context.Context, v *tracked, manager string, replicas int32) error {
	if v.workload == nil {
		return r.create(ctx, v, replicas)
	}
	if replicasOf(v.workload) == replicas {
		return nil
	}
	if err := r.Writer.Scale(ctx, v.workload, manager, replicas); err != nil {
		return err
	}
	scaled := v.workload.(*appsv1.ReplicaSet).DeepCopy()
	scaled.Spec.Replicas, v.workload = &replicas, scaled
	return nil
}

// create does not apply, because an apply refuses pod specs that a create accepts, such as one
// that names a variable twice.
func (r replicaSets) create(ctx context.Context, v *tracked, replicas int32) error {
	manifest, err := service.ReplicaSet(r.Object, v.record, replicas)
	if err != nil {
		return err
	}
	err = r.Writer.Create(ctx, manifest)
	if apierrors.IsAlreadyExists(err) {
		if other, _ := r.Writer.Current(ctx, r.empty(v.name())); other != nil && !r.isOurs(other) {
			return apply.Conflict(other)
		}
	}
	if err != nil {
		return err
	}
	if v.id() != "" {
		r.Note(meta.VersionRestored, "Rebuilt the deleted ReplicaSet %s from its record", v.name())
	}
	created := &appsv1.ReplicaSet{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(manifest.Object, created); err != nil {
		return err
	}
	v.workload = created
	if v.id() == "" {
		return nil
	}
	return r.noteID(ctx, v, v.id())
}

func (r replicaSets) noteID(ctx context.Context, v *tracked, id string) error {
	annotation := map[string]string{meta.DeploymentIDAnnotation: id}
	if err := r.Writer.Annotate(ctx, v.workload, meta.DeploymentIDManager, annotation); err != nil {
		return err
	}
	if front := watch.Get[corev1.Service](r.Cache, r.Key.Namespace, v.name()); front != nil && metav1.IsControlledBy(front, v.workload) {
		return r.Writer.Annotate(ctx, front, meta.DeploymentIDManager, annotation)
	}
	return nil
}

func (r replicaSets) localURL(v *tracked) (string, error) {
	return service.URL(r.Object, v.record, nil, r.clusterDNS)
}

func (r replicaSets) gate(v *tracked) outcome.Outcome {
	replicaSet, desired := v.workload.(*appsv1.ReplicaSet), r.Object.Spec.DesiredReplicas()
	r.reportPods(desired, replicaSet.Status.Replicas, replicaSet.Status.ReadyReplicas, replicaSet.Status.AvailableReplicas)
	return rollout.ReplicaSetGate(replicaSet, desired)
}

func (r replicaSets) whyNotReady(ctx context.Context, v *tracked) (string, error) {
	replicaSet := v.workload.(*appsv1.ReplicaSet)
	var pods corev1.PodList
	err := r.API.List(ctx, &pods, client.InNamespace(r.Key.Namespace), client.MatchingLabels(replicaSet.Spec.Selector.MatchLabels))
	return rollout.WhyNotReady(replicaSet, pods.Items), err
}

// warnOfOverlap points out pods of another deployment that the version's Service selects too.
func (r replicaSets) warnOfOverlap(replicaSet *appsv1.ReplicaSet) {
	selector := labels.SelectorFromSet(replicaSet.Spec.Selector.MatchLabels)
	for _, other := range watch.Find[appsv1.ReplicaSet](r.Cache, hashIndex, hashKey(replicaSet)) {
		if other.Name != replicaSet.Name && selector.Matches(labels.Set(other.Spec.Template.Labels)) {
			r.Warn(meta.SelectorOverlap, "The Service of %s also selects the pods of %s. Give each template a label of its own, and select it",
				replicaSet.Name, other.Name)
		}
	}
}
