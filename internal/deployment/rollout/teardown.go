package rollout

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/kube"
)

// teardownTimeout is how long a terminating namespace waits for a Restate that does not answer.
const teardownTimeout = 2 * time.Minute

// VersionsLeft returns the versions in a terminating namespace. A finalizer keeps the records of a background
// deletion. Of other versions, nothing is left but their entries in status.
func VersionsLeft(seen Observed, records []*v1alpha1.RestateVersion) []Version {
	d := seen.Deployment
	var versions []Version
	if seen.InBackground {
		held := marked(records)
		for _, record := range records {
			if !IsMarked(record) && hasDrainFinalizer(record) && LeadRecord(records) == nil {
				held = append(held, record)
			}
		}
		for _, record := range held {
			versions = append(versions, Version{Stored: record, Record: record}.withState(v1beta1.VersionRetired, seen.Now))
		}
		return versions
	}
	for _, listed := range d.Status.Versions {
		if listed.DeploymentID == "" {
			continue
		}
		record := build.EmptyRecord(d, listed.Name, d.Spec.Mode(), seen.Now)
		record.Status.State = v1beta1.VersionRetired
		record.Spec.Registrations = []v1alpha1.Registration{
			{Endpoint: d.Spec.Restate.Register, DeploymentID: listed.DeploymentID},
		}
		versions = append(versions, Version{Record: record})
	}
	return versions
}

// tearDown is the deletion in a terminating namespace, which takes pods and records at once and lets
// nothing be rebuilt. Idle versions are deregistered. Those with work stay registered, so that the work
// can resume if the namespace returns, or be moved to another version.
func tearDown(seen Observed, deletion Deletion) Plan {
	d := seen.Deployment
	cause := "The namespace of RestateDeployment " + d.Namespace + "/" + d.Name + " was deleted"
	done := Plan{Tasks: tasks(Task{Purpose: ForNotes, Actions: warnOfRegistrations(seen, cause)}), result: deleted}
	began := d.DeletionTimestamp.Time
	for _, v := range seen.Versions {
		if v.Stored != nil {
			done.Tasks = append(done.Tasks, Task{Purpose: ForCommit, Actions: deleteRecord(v)})
			began = latest(began, cmp.Or(v.Stored.DeletionTimestamp, &metav1.Time{Time: seen.Now}).Time)
		}
	}
	leaveSubscriptions := tasks(Task{Purpose: ForNotes, Actions: warnOfSubscriptions(seen, unserved)})
	if !DeletionNeedsRestate(seen) {
		done.Tasks = append(done.Tasks, leaveSubscriptions...)
		return done
	}

	drain := deletion.Drain(allOldVersions(seen))
	drain.Revocable = false
	verdicts := drain.Decide()
	plan := Plan{Scans: scansOf(seen, verdicts), versions: untouched(seen, verdicts), deletion: &deletion}
	// No note is dropped here, so one that Restate no longer lists is ended once more only as a version goes.
	kafka := decideKafka(seen, true)
	if kafka.endsListed || slices.ContainsFunc(verdicts, func(verdict Verdict) bool { return verdict.Action == Remove }) {
		plan.Tasks = kafka.ending
	}
	unsettled := kafka.endsListed
	for _, verdict := range verdicts {
		unsettled = unsettled || verdict.HeldBy == "" || verdict.HeldBy == meta.HeldByClaimant || verdict.Fault.Blocks()
		if v, _ := seen.Find(verdict.Version); verdict.Action == Remove {
			plan.Tasks = append(plan.Tasks, removeVersion(seen, v, true))
		}
	}
	if !unsettled {
		return done
	}
	if !seen.Now.Before(began.Add(teardownTimeout)) {
		done.Tasks = append(done.Tasks, leaveSubscriptions...)
		return done
	}
	// No watch covers the write of status, by which a removed version leaves the list.
	plan.result = plan.result.RequeueAfter(time.Second)
	return plan
}

// eventTarget returns the object that gets the events of a deletion, or nil for the deployment itself. A
// terminating namespace accepts none, but those about the Namespace are kept elsewhere.
func eventTarget(seen Observed) kube.Object {
	if !seen.NamespaceGoing {
		return nil
	}
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: seen.Deployment.Namespace}}
}
