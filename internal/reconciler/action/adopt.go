package action

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/internal/kube"
)

// Adopt gives a child its owners, in place of those that it has.
//
// A restored child also belongs to the field manager of the backup tool. While that shares its fields,
// no apply could remove one. So Adopt drops the other managers of a child that the operator has never
// written. Their fields stay as they are, but for those under the claimed paths, which become the
// operator's and so go with its next apply unless that sets them.
func Adopt(live kube.Object, owners []metav1.OwnerReference, claimed ...[]string) List {
	return EditLocked(live, func(child kube.Object) {
		child.SetOwnerReferences(owners)
		if !kube.WrittenByOperator(live) {
			child.SetManagedFields([]metav1.ManagedFieldsEntry{kube.Claim(live, claimed...)})
		}
	})
}
