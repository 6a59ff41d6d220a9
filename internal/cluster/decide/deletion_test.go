package decide

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/kube"
)

func TestDeletion(t *testing.T) {
	deleting := func(seen *Observed) { seen.Cluster.Spec.Storage.DeletionPolicy = v1.Delete }
	fromGit := func(seen *Observed) { seen.Namespace.Labels = nil }
	stopped := func(seen *Observed) { seen.StatefulSet = nil }
	collectable := func(seen *Observed) {
		seen.Namespace.OwnerReferences = []metav1.OwnerReference{kube.OwnerReference(seen.Cluster, true)}
	}
	decide := func(seen Observed) step {
		plan := Deletion(seen)
		return step{actions: plan.Actions, result: plan.result}
	}
	checkSteps(t, decide, map[string]stepCase{
		"the data is kept by default": {
			nil, "confirm, annotate PersistentVolumeClaim prod/storage-restate-0, event DataRetained", meta.DataRetained,
		},
		"a namespace that the garbage collector would take is detached first": {
			given(collectable), "confirm, patch Namespace prod", keepsStatus,
		},
		"Delete takes the operator's own namespace": {
			given(deleting), "confirm, delete Namespace prod, event DataDeleted", meta.DataDeleted,
		},
		"in someone else's namespace, the StatefulSet goes first": {
			given(deleting, fromGit), "confirm, delete StatefulSet prod/restate", keepsStatus,
		},
		"and then the volumes": {
			given(deleting, fromGit, stopped),
			"confirm, delete PersistentVolumeClaim prod/storage-restate-0, event DataDeleted", meta.DataDeleted,
		},
		"the volumes of someone else's StatefulSet stay": {
			given(deleting, withoutOwners, withoutMarks), "confirm", meta.DataRetained,
		},
	})
}
