package action

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/internal/kube"
)

// Adopt gives a child its owners, in place of those that it has.
//
// A restored child also belongs to the field manager of the backup tool. While that shares its fields,
// no apply could remove one. So Adopt drops the other managers of a child that the operator has never
// written. The fields keep their values. Those under the claimed paths become the operator's, so its next
// apply removes each of them that it does not set.
func Adopt(live kube.Object, owners []metav1.OwnerReference, claimed ...[]string) List {
	return EditLocked(live, func(child kube.Object) {
		child.SetOwnerReferences(owners)
		if !kube.WrittenByOperator(live) {
			child.SetManagedFields([]metav1.ManagedFieldsEntry{kube.Claim(live, claimed...)})
		}
	})
}
