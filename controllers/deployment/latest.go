package deployment

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/apply"
	"github.com/restate-gitops/restate-operator/internal/build/service"
)

// serveLatest aims the scale subresource and the Service NAME-latest at the version that gets new
// invocations.
func (p *pass) serveLatest(ctx context.Context) {
	v := p.current
	if v == nil || v.state() != v1beta1.VersionLatest {
		// An autoscaler that measured the new version's idle pods would scale down just before they get the load.
		if at := slices.IndexFunc(p.versions, func(v *tracked) bool { return v.state() == v1beta1.VersionLatest }); at >= 0 {
			v = p.versions[at]
		}
	}
	var replicaSet *appsv1.ReplicaSet
	if v != nil {
		replicaSet, _ = v.workload.(*appsv1.ReplicaSet)
	}
	if replicaSet != nil {
		p.Object.Status.LabelSelector = service.SelectorString(replicaSet.Spec.Selector)
	}

	var err error
	switch {
	case !p.Object.Spec.LatestService.Enabled:
		err = p.Writer.Remove(ctx, &corev1.Service{ObjectMeta: metav1.ObjectMeta{
			Namespace: p.Key.Namespace, Name: p.Object.LatestServiceName(),
			OwnerReferences: []metav1.OwnerReference{apply.OwnerReference(p.Object, true)},
		}})
	case replicaSet != nil && v.state() == v1beta1.VersionLatest:
		err = p.Writer.Ensure(ctx, service.LatestService(p.Object, v.record, replicaSet))
	}
	if err != nil {
		p.Warn(meta.LatestServiceFailed, "%v", err)
		p.retryAfter = retryWarned
	}
}

// retryWarned is when to try again after a failure that does not make the object unready.
const retryWarned = 30 * time.Second
