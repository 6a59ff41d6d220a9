package cluster

import (
	"cmp"
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/apply"
	build "github.com/restate-gitops/restate-operator/internal/build/cluster"
	"github.com/restate-gitops/restate-operator/internal/outcome"
)

// storageRecheck is needed because nothing wakes a cluster when its StorageClass starts to allow growth.
const storageRecheck = time.Minute

// growVolumes brings bound volumes to the spec's size and attributes. It never shrinks one.
func (p *pass) growVolumes(ctx context.Context) (outcome.Outcome, error) {
	storage := p.Object.Spec.Storage
	p.Object.Status.VolumeBytes = 0
	for _, claim := range p.claims() {
		if claim.Status.Phase != corev1.ClaimBound {
			continue
		}
		changed, err := apply.Amend(ctx, p.Writer, claim, func(claim *corev1.PersistentVolumeClaim) {
			if sizeOf(claim) < storage.StorageRequestBytes {
				claim.Spec.Resources.Requests = build.Request(storage.StorageRequestBytes).Requests
			}
			claim.Spec.VolumeAttributesClassName = cmp.Or(storage.VolumeAttributesClassName, claim.Spec.VolumeAttributesClassName)
		})
		if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
			p.storage = outcome.Stall(meta.StorageChangeRefused, "%v. Let the StorageClass allow that, or revert spec.storage", err).Within(storageRecheck)
		} else if err != nil {
			return proceed(err)
		}
		p.Object.Status.VolumeBytes = max(p.Object.Status.VolumeBytes, sizeOf(changed))
	}
	return proceed(nil)
}

func sizeOf(claim *corev1.PersistentVolumeClaim) int64 {
	return claim.Spec.Resources.Requests.Storage().Value()
}

// reconcileClaimTemplate reports whether the StatefulSet must be recreated, since its claim template
// cannot change. Otherwise desired gets the template that is there.
func (p *pass) reconcileClaimTemplate(desired, live *appsv1.StatefulSet) (recreate bool) {
	if len(live.Spec.VolumeClaimTemplates) == 0 {
		return true
	}
	want, have := &desired.Spec.VolumeClaimTemplates[0], &live.Spec.VolumeClaimTemplates[0]
	switch {
	case !ptr.Equal(want.Spec.StorageClassName, have.Spec.StorageClassName):
		p.storage = outcome.Stall(meta.StorageChangeRefused,
			"The volumes are of the StorageClass %q, which cannot change. To apply another spec.storage, delete the RestateCluster "+
				"under deletionPolicy Retain and apply it again", ptr.Deref(have.Spec.StorageClassName, ""))
	case sizeOf(want) < sizeOf(have) && sizeOf(want) < p.Object.Status.VolumeBytes:
		p.storage = outcome.Stall(meta.StorageChangeRefused, "Volumes cannot shrink. Set spec.storage.storageRequestBytes to %d or more", sizeOf(have))
	}
	if !p.storage.Objects() && (sizeOf(want) != sizeOf(have) || !ptr.Equal(want.Spec.VolumeAttributesClassName, have.Spec.VolumeAttributesClassName)) {
		return true
	}
	want.Spec.Resources, want.Spec.StorageClassName = have.Spec.Resources, have.Spec.StorageClassName
	want.Spec.VolumeAttributesClassName = have.Spec.VolumeAttributesClassName
	return false
}
