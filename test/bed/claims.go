//go:build linux

package bed

import (
	"context"
	"errors"
	"fmt"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The bed's StorageClasses. A claim of any other class stays unbound.
const (
	DefaultStorageClass = "standard"
	// FixedStorageClass does not let volumes grow.
	FixedStorageClass = "fixed"
)

// largestVolume is the size above which the bed's storage refuses to grow a volume.
var largestVolume = resource.MustParse("16Ti")

func restartIfResized(before, after *corev1.PersistentVolumeClaim) change {
	if before.Spec.Resources.Requests.Storage().Equal(*after.Spec.Resources.Requests.Storage()) {
		return carryOn
	}
	return restart
}

// bind gives a claim its volume, which is a folder named by the claim's UID. It is the resizer too.
func (b *Bed) bind(ctx context.Context, claim *corev1.PersistentVolumeClaim) {
	if class := ptr.Deref(claim.Spec.StorageClassName, ""); class != DefaultStorageClass && class != FixedStorageClass {
		return
	}
	if claim.Status.Phase != corev1.ClaimBound && sourceSnapshot(claim) != "" && !b.awaitRestore(ctx, claim) {
		return
	}
	bound, requests := claim.DeepCopy(), claim.Spec.Resources.Requests
	bound.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, AccessModes: claim.Spec.AccessModes, Capacity: requests}
	if claim.Status.Phase == corev1.ClaimBound && requests.Storage().Cmp(largestVolume) > 0 {
		status := &bound.Status
		status.Capacity, status.AllocatedResources = claim.Status.Capacity, requests
		status.AllocatedResourceStatuses = map[corev1.ResourceName]corev1.ClaimResourceStatus{
			corev1.ResourceStorage: corev1.PersistentVolumeClaimControllerResizeInfeasible,
		}
		status.Conditions = []corev1.PersistentVolumeClaimCondition{{
			Type: corev1.PersistentVolumeClaimControllerResizeError, Status: corev1.ConditionTrue,
			Message: "the size is above the limit of " + largestVolume.String(),
		}}
	}
	persist(ctx, func() error { return b.Client.Status().Patch(ctx, bound, client.MergeFrom(claim)) })
}

func (b *Bed) volumeFolder(claim types.UID) string { return b.file("volumes", string(claim)) }

// WipeVolume loses the data of a pod's claims, as a lost local disk does. The containers that mount them are killed,
// and restart on the same claims, which are empty by then.
func (b *Bed) WipeVolume(ctx context.Context, object *corev1.Pod) error {
	claims, err := b.boundClaims(ctx, object)
	if err == nil && len(claims) == 0 {
		return fmt.Errorf("pod %s has no claim", object.Name)
	}
	for _, claim := range claims {
		folder := b.volumeFolder(claim)
		err = errors.Join(err, b.running.whileKilled(ctx, folder, func() error {
			return errors.Join(os.RemoveAll(folder), os.MkdirAll(folder, 0o755))
		}))
	}
	return err
}
