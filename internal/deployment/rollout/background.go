package rollout

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// With deletePolicy: background, a RestateDeployment marks each of its records, and goes. The deletion then
// runs like any other, for a stand-in that is made from the marks. A new RestateDeployment of the same name
// clears them.

// IsMarked reports whether a record is to drain without its RestateDeployment.
func IsMarked(record *v1alpha1.RestateVersion) bool { return record.Spec.Deletion != nil }

// marked returns the records that have a mark. The one whose version is expected to go last comes first.
func marked(records []*v1alpha1.RestateVersion) []*v1alpha1.RestateVersion {
	routedAt := func(record *v1alpha1.RestateVersion) time.Time {
		return cmp.Or(record.Status.RoutedAt, &metav1.MicroTime{}).Time
	}
	found := slices.DeleteFunc(slices.Clone(records), func(record *v1alpha1.RestateVersion) bool {
		return !IsMarked(record)
	})
	slices.SortFunc(found, func(a, b *v1alpha1.RestateVersion) int {
		return cmp.Or(routedAt(b).Compare(routedAt(a)), cmp.Compare(a.Name, b.Name))
	})
	return found
}

// LeadRecord returns the record that keeps a stand-in's status, or nil if none has a mark.
func LeadRecord(records []*v1alpha1.RestateVersion) *v1alpha1.RestateVersion {
	if candidates := marked(records); len(candidates) > 0 {
		return candidates[0]
	}
	return nil
}

// StandIn returns the terminating RestateDeployment that the records of one deployment describe, or nil if none
// has a mark.
func StandIn(records []*v1alpha1.RestateVersion) *v1beta1.RestateDeployment {
	records = marked(records)
	if len(records) == 0 {
		return nil
	}
	lead, mark := records[0], records[0].Spec.Deletion
	// A person may change the policy on any one record, and again if that does not end the deletion.
	escalation := []v1beta1.DeletePolicy{v1beta1.DeleteForce, v1beta1.DeleteOrphan, v1beta1.DeleteAbandon}
	for _, record := range records {
		if slices.Index(escalation, record.Spec.Deletion.DeletePolicy) > slices.Index(escalation, mark.DeletePolicy) {
			mark = record.Spec.Deletion
		}
	}

	d := &v1beta1.RestateDeployment{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: lead.Namespace, Name: lead.Spec.Deployment, Generation: 1, DeletionTimestamp: &mark.StartedAt,
			Annotations: map[string]string{meta.RetryAnnotation: mark.Retry},
		},
		Spec: v1beta1.RestateDeploymentSpec{Restate: mark.Restate, Replicas: &mark.ScaledTo},
	}
	d.Status.ObservedGeneration = d.Generation
	for _, record := range slices.Backward(records) {
		if status := record.Status.Deletion; status != nil {
			d.Status.Conditions, d.Status.Versions, d.Status.Deletion = status.Conditions, status.Versions, status.Progress
		}
	}
	return d
}

// StandInToReconcile is StandIn. If a person has removed the marks and left their finalizers, which would hold the
// records and their namespace for good, it returns a stand-in that only removes those.
func StandInToReconcile(records []*v1alpha1.RestateVersion) *v1beta1.RestateDeployment {
	held := slices.IndexFunc(records, hasDrainFinalizer)
	if held < 0 || LeadRecord(records) != nil {
		return StandIn(records)
	}
	record := records[held].DeepCopy()
	record.Spec.Deletion = &v1alpha1.BackgroundDeletion{
		Restate: v1beta1.Restate{DeletePolicy: v1beta1.DeleteOrphan}, StartedAt: record.CreationTimestamp,
	}
	return StandIn([]*v1alpha1.RestateVersion{record})
}

// SaveStandInStatus returns the write that keeps a stand-in's status in a record, if that differs.
func SaveStandInStatus(standIn *v1beta1.RestateDeployment, records []*v1alpha1.RestateVersion) action.List {
	status := standIn.Status
	// A record that this reconcile has removed can still be in the cache.
	lead := LeadRecord(slices.DeleteFunc(slices.Clone(records), func(record *v1alpha1.RestateVersion) bool {
		isListed := func(listed v1beta1.VersionStatus) bool { return listed.Name == record.Name }
		// A reconcile that fails early lists no version, and its error must be kept too.
		hasFailedEarly := len(status.Versions) == 0 && conditions.IsFalse(standIn, meta.ReadyCondition)
		return !hasFailedEarly && !slices.ContainsFunc(status.Versions, isListed)
	}))
	kept := &v1alpha1.BackgroundDeletionStatus{
		Conditions: status.Conditions, Versions: status.Versions, Progress: status.Deletion,
	}
	if lead == nil || same(lead.Status.Deletion, kept) {
		return nil
	}
	return action.Edit(lead, func(record *v1alpha1.RestateVersion) { record.Status.Deletion = kept })
}

func (o Observed) records() []*v1alpha1.RestateVersion {
	var records []*v1alpha1.RestateVersion
	for _, v := range o.Versions {
		records = append(records, v.Record)
	}
	return records
}

// handOver marks every record, and ends the deletion of the RestateDeployment. It needs no answer from Restate.
func handOver(seen Observed) Plan {
	plan := Plan{Scans: scansOf(seen, nil), Tasks: tasks(Task{Purpose: ForCommit, Actions: writeMarks(seen)})}
	// The garbage collector would take whatever has no other owner than the deployment.
	for _, v := range seen.Versions {
		plan.Tasks = append(plan.Tasks, adoptChildren(seen, v)...)
	}
	plan.Tasks = append(plan.Tasks, tasks(keepLatestService(seen))...)
	// finish deletes a Service that has no owner, and does not know that this plan gives it one.
	if len(seen.Versions) > 0 {
		seen.LatestService = nil
	}
	return finish(seen, plan,
		"Left %s to drain in the background. Applying this RestateDeployment again takes them back")
}

// writeMarks gives each record the deployment's policy and its terms.
func writeMarks(seen Observed) action.List {
	d := seen.Deployment
	mark := &v1alpha1.BackgroundDeletion{
		Restate: d.Spec.Restate, StartedAt: *d.DeletionTimestamp, Retry: d.Annotations[meta.RetryAnnotation],
	}
	if seen.InBackground || isScaledFromOutside(d) {
		mark.ScaledTo = d.Spec.DesiredReplicas()
	}
	var writes action.List
	for _, v := range seen.Versions {
		// A stand-in only passes on a change among the records that have a mark.
		if seen.InBackground && (!IsMarked(v.Record) || same(v.Record.Spec.Deletion, mark)) {
			continue
		}
		writes = append(writes, saveRecord(v.withRecord(func(record *v1alpha1.RestateVersion) {
			record.Spec.Deletion = mark
			// Kubernetes adds no finalizer to a terminating object.
			if record.DeletionTimestamp == nil {
				record.Finalizers = append(withoutDrainFinalizer(record), v1alpha1.DrainFinalizer)
			}
		}))...)
	}
	if len(writes) == 0 {
		return nil
	}
	return append(action.List{action.Confirm{}}, writes...)
}

func withoutDrainFinalizer(record *v1alpha1.RestateVersion) []string {
	return slices.DeleteFunc(slices.Clone(record.Finalizers), func(name string) bool {
		return name == v1alpha1.DrainFinalizer
	})
}

// keepLatestService makes the Service NAME-latest last as long as the version that goes last, and no longer.
func keepLatestService(seen Observed) Task {
	task := Task{Purpose: ForLatestService}
	v, exists := lastRouted(seen)
	if !exists && len(seen.Versions) > 0 {
		v, exists = seen.Versions[0], true
	}
	if service := seen.LatestService; exists && service != nil && !kube.IsOwnedBy(service, v.Record.UID) {
		owners := []metav1.OwnerReference{kube.OwnerReference(v.Record, false)}
		task.Actions = append(action.List{action.Confirm{}}, action.Adopt(service, owners)...)
	}
	return task
}

// holdForUnmarked stops a background deletion if a version has no mark. Removing the others could
// make Restate route to that one, which nothing looks after.
func holdForUnmarked(seen Observed) (Plan, bool) {
	var unmarked []string
	for _, v := range seen.Versions {
		if !IsMarked(v.Record) {
			unmarked = append(unmarked, v.Name())
		}
	}
	stalled := result.Stall(meta.VersionNotMarked,
		"No version drains, because the deletion did not mark %s. If a restore is under way, let it finish. "+
			"Otherwise apply RestateDeployment %s, which takes all versions back, and delete it again",
		strings.Join(unmarked, ", "), seen.Deployment.Name)
	return Plan{Scans: scansOf(seen, nil), versions: untouched(seen, nil), result: stalled}, len(unmarked) > 0
}

// preventLeaks gives the Service NAME-latest an owner and deletes the gates' Jobs, which a restore can leave without
// one. No reconcile follows the removal of a stand-in's last record, so this must come before any removal.
func preventLeaks(seen Observed) []Task {
	all := tasks(keepLatestService(seen), stopStaleJobs(seen, ""))
	for i := range all {
		all[i].Group = removals
	}
	return all
}

func drainInBackground(seen Observed, deletion Deletion) Plan {
	plan, allParked := drainVersions(seen, deletion)
	plan.Tasks = append(preventLeaks(seen), plan.Tasks...)
	if allParked {
		plan.result = result.Expect(meta.DeploymentDraining,
			"The versions have no pods, because their RestateCluster is gone and its data was kept. "+
				"They drain when it returns. To remove them now, %s", deletion.howToSet(v1beta1.DeleteAbandon))
	}
	return plan
}
