package rollout

import (
	"slices"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
)

// restoreWhatGitLacks gives a new RestateDeployment what its predecessor had and no manifest says. Otherwise the
// serving version would shrink to one pod, and a version that was rolled back would be tried again.
func restoreWhatGitLacks(seen Observed) action.List {
	lead := LeadRecord(seen.records())
	if lead == nil {
		return nil
	}
	mark := lead.Spec.Deletion
	return action.EditLocked(seen.Deployment, func(d *v1beta1.RestateDeployment) {
		hasDefaultReplicas := d.Generation == 1 && d.Spec.DesiredReplicas() == 1
		if mark.ScaledTo > 1 && hasDefaultReplicas {
			d.Spec.Replicas = new(mark.ScaledTo)
		}
		if mark.Retry != "" && d.Annotations[meta.RetryAnnotation] == "" {
			kube.SetAnnotation(d, meta.RetryAnnotation, mark.Retry)
		}
	})
}

func hasDrainFinalizer(record *v1alpha1.RestateVersion) bool {
	return slices.Contains(record.Finalizers, v1alpha1.DrainFinalizer)
}

// withoutMarks takes the versions back from a background deletion.
func withoutMarks(seen Observed) Observed {
	for _, v := range seen.Versions {
		if !IsMarked(v.Record) && !hasDrainFinalizer(v.Record) {
			continue
		}
		// A record that a person has deleted goes with its finalizer, and would take a workload that has no other
		// owner. So that finalizer stays until the reconcile after the workload's adoption.
		awaitsAdoption := v.Record.DeletionTimestamp != nil && len(adoptForRecord(seen, v, v.Workload)) > 0
		seen = seen.with(v.withRecord(func(record *v1alpha1.RestateVersion) {
			record.Spec.Deletion, record.Status.Deletion = nil, nil
			if !awaitsAdoption {
				record.Finalizers = withoutDrainFinalizer(record)
			}
		}))
	}
	return seen
}

// isTakenBack reports whether the write of a version's record clears its mark. An outdated cache must not cause
// that, since nothing would drain the version afterwards.
func isTakenBack(v Version) bool { return IsMarked(v.Stored) && !IsMarked(v.Record) }

// announceTakeBack follows the write of a record.
func announceTakeBack(v Version) action.List {
	if !isTakenBack(v) {
		return nil
	}
	return action.List{action.Normal(meta.VersionTakenBack, "%s no longer drains in the background", v.Name())}
}
