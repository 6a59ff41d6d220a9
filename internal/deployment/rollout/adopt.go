package rollout

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
)

// Children are found by their labels, and not by their owners. So those of the Rust operator, of an earlier
// RestateDeployment of the same name, and of a restore are found too, and get their owners here.

// IsVersionOf reports whether a workload that names a deployment is one of its versions.
func IsVersionOf(d *v1beta1.RestateDeployment, workload kube.Object) bool {
	controller := metav1.GetControllerOfNoCopy(workload)
	switch {
	case workload.GetLabels()[meta.ManagedByLabel] != meta.Operator:
		return false
	case controller == nil:
		return true
	case controller.Kind == v1beta1.DeploymentKind:
		return controller.Name == d.Name
	}
	return controller.Kind == v1alpha1.VersionKind && controller.Name == workload.GetName()
}

// IsLiveVersionOf is IsVersionOf for a workload that is not being deleted.
func IsLiveVersionOf(d *v1beta1.RestateDeployment, workload kube.Object) bool {
	return workload.GetDeletionTimestamp() == nil && IsVersionOf(d, workload)
}

// adoptChildren has a task for each child, since admission may refuse any one of them.
func adoptChildren(seen Observed, v Version) []Task {
	var all []Task
	add := func(purpose Purpose, patches action.List) {
		if len(patches) > 0 {
			// A reference to an owner that is gone, from a stale cache, would get the child collected.
			actions := slices.Concat(action.List{action.Confirm{}}, patches)
			all = append(all, Task{Purpose: purpose, Version: v.Name(), Actions: actions})
		}
	}

	purpose := ForUpkeep
	if v.Name() == seen.Current.Name && !driverFor(v).isObservable(seen, v) {
		purpose = ForCommit
	}
	add(purpose, adoptForRecord(seen, v, v.Workload))
	add(ForUpkeep, adoptForRecord(seen, v, v.Autoscaler))
	add(ForUpkeep, adoptFrontend(v))
	add(ForUpkeep, adoptCopies(v))
	return all
}

// adoptForRecord gives a child the record as its controller, and the deployment as a further owner.
func adoptForRecord(seen Observed, v Version, child kube.Object) action.List {
	if child == nil {
		return nil
	}
	owners, present := build.Owners(seen.Deployment, v.Record), child.GetOwnerReferences()
	if metav1.IsControlledBy(child, v.Record) && (seen.deleting() || present[0].UID == seen.Deployment.UID) {
		return nil
	}
	for _, owner := range present {
		if owner.Kind != v1beta1.DeploymentKind && owner.Kind != v1alpha1.VersionKind {
			owners = append(owners, owner)
		}
	}
	return action.Adopt(child, owners)
}

func adoptFrontend(v Version) action.List {
	if v.Frontend == nil || v.Workload == nil {
		return nil
	}
	controller := metav1.GetControllerOfNoCopy(v.Frontend)
	if controller != nil && (controller.UID == v.Workload.GetUID() || controller.Name != v.Name()) {
		return nil
	}
	return action.Adopt(v.Frontend, []metav1.OwnerReference{kube.OwnerReference(v.Workload, true)})
}

// adoptCopies makes both the record and the workload own a version's config, so that it survives the loss of either.
func adoptCopies(v Version) action.List {
	owners := []metav1.OwnerReference{kube.OwnerReference(v.Record, true)}
	if v.Workload != nil {
		owners = append(owners, kube.OwnerReference(v.Workload, false))
	}
	var patches action.List
	for _, config := range v.Copies {
		lacksOne := slices.ContainsFunc(owners, func(owner metav1.OwnerReference) bool {
			return !kube.IsOwnedBy(config, owner.UID)
		})
		// A restored copy would be collected for good if it got the owners from before the restore.
		if len(config.GetOwnerReferences()) == 0 && v.Stored != nil {
			patches = append(patches, action.ConfirmExists{Object: v.Stored})
		}
		if lacksOne {
			patches = append(patches, action.Adopt(config, owners)...)
		}
	}
	return patches
}
