package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate/urls"
)

// teardownTimeout is how long a terminating namespace waits for a Restate that does not answer.
const teardownTimeout = 2 * time.Minute

var deleted = result.Ready(meta.DeleteRequested, "Nothing holds the deletion")

// DeletionNeedsRestate reports whether the deletePolicy depends on what Restate says.
func DeletionNeedsRestate(d *v1beta1.RestateDeployment) bool {
	policy := d.Spec.Restate.DeletePolicy
	return policy != v1beta1.DeleteAbandon && policy != v1beta1.DeleteOrphan
}

// DecideDeletion returns the plan for a terminating RestateDeployment. It removes the versions as the
// deletePolicy says.
func DecideDeletion(seen Observed) Plan {
	plan := decideByPolicy(seen, NewDeletion(seen.Deployment, seen.Now))
	plan.status = seen.Deployment.Status
	plan.status.Rollout = nil
	return plan
}

func decideByPolicy(seen Observed, deletion Deletion) Plan {
	if seen.NamespaceGoing {
		return tearDown(seen, deletion)
	}
	if missing := createMissingRecords(seen); len(missing) > 0 {
		return recordsFirst(seen, missing)
	}

	stored := seen.Deployment.Status.Deletion
	switch {
	case deletion.Policy == v1beta1.DeleteOrphan:
		var plan Plan
		// The garbage collector would take whatever has no other owner than the deployment.
		for _, v := range seen.Versions {
			plan.Tasks = append(plan.Tasks, adoptChildren(seen, v)...)
		}
		return finish(seen, plan, "Left %s running and registered, for a successor of the same name")
	case deletion.Policy == v1beta1.DeleteAbandon:
		return abandon(seen)
	case deletion.Forcing() && (stored == nil || stored.Phase != v1beta1.DeletionForcing):
		// What cannot be undone is announced first.
		return Plan{
			Scans: scansOf(seen, nil), versions: untouched(seen, nil), deletion: &deletion, result: result.Result{}.Requeue(),
		}
	}
	return drainAll(syncEntries(seen), deletion)
}

func allOldVersions(seen Observed) []OldVersion {
	var all []OldVersion
	for _, v := range seen.Versions {
		all = append(all, oldVersion(seen, v))
	}
	return all
}

func drainAll(seen Observed, deletion Deletion) Plan {
	verdicts := deletion.Drain(allOldVersions(seen)).Decide()
	moves := decideMoves(withVerdicts(seen, verdicts))
	plan := planVersions(moves.seen, verdicts, moves.effects)

	isParked := func(verdict Verdict) bool { return verdict.HeldBy == meta.HeldByRetainedData }
	if !slices.ContainsFunc(verdicts, func(verdict Verdict) bool { return !isParked(verdict) }) {
		return finish(seen, plan, "Scaled %s to zero and kept them, because the data of their RestateCluster was kept. "+
			"Applying both objects again resumes their invocations")
	}
	plan.Tasks = append(plan.Tasks, moves.tasks...)
	plan.Questions, plan.NextMove = append(plan.Questions, moves.questions...), moves.next
	plan.result, plan.deletion = plan.result.RequeueAfter(moves.after), &deletion
	return plan
}

// abandon removes the versions without a call to Restate.
func abandon(seen Observed) Plan {
	if len(seen.Versions) == 0 {
		return finish(seen, Plan{}, "")
	}
	warning := append(action.List{action.Confirm{}}, warnOfRegistrations(seen, "Abandoned")...)
	plan := Plan{Tasks: []Task{{Purpose: ForCommit, Group: removals, Actions: warning}}, result: result.KeepStatus()}
	for _, v := range seen.Versions {
		removal := removeVersion(seen, v, false)
		removal.Purpose = ForCommit
		plan.Tasks = append(plan.Tasks, removal)
	}
	return plan
}

func warnOfRegistrations(seen Observed, cause string) action.List {
	var left []string
	for _, v := range seen.Versions {
		for _, entry := range v.Record.Spec.Registrations {
			id := cmp.Or(entry.DeploymentID, entry.URL)
			left = append(left, fmt.Sprintf("%s (%s, in %s)", id, v.Name(), urls.Describe(entry.Endpoint)))
		}
	}
	if len(left) == 0 {
		return nil
	}
	warning := action.Warning(meta.RegistrationsLeft,
		"%s. These stay registered, without pods: %s", cause, strings.Join(left, ", "))
	warning.About = eventTarget(seen)
	return action.List{warning}
}

// finish ends the deletion after the plan's tasks, once the API server agrees that no version was
// overlooked. keptNote describes the versions that stay.
func finish(seen Observed, plan Plan, keptNote string) Plan {
	if !seen.Answers.CacheIsComplete {
		return Plan{Questions: []Question{AskUncachedVersions{}}}
	}
	// What a restore has left without an owner would stay for good.
	last := stopStaleJobs(seen, "")
	if service := seen.LatestService; service != nil && len(service.OwnerReferences) == 0 {
		last.Actions = append(last.Actions, action.Delete{Object: service})
	}
	var kept []string
	for _, v := range seen.Versions {
		kept = append(kept, v.Name())
	}
	if len(kept) > 0 {
		last.Actions = append(last.Actions, action.Normal(meta.VersionsKept, keptNote, strings.Join(kept, ", ")))
	}

	plan.Tasks = append(plan.Tasks, tasks(last)...)
	// Nothing could try a task again once the object is gone.
	for i, task := range plan.Tasks {
		if task.Purpose != ForNotes {
			plan.Tasks[i].Purpose = ForCommit
		}
	}
	plan.result = deleted
	return plan
}

// VersionsFromStatus returns a version for each that status lists. In a terminating namespace, nothing else
// is left of them.
func VersionsFromStatus(seen Observed) []Version {
	d := seen.Deployment
	var versions []Version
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
	if !DeletionNeedsRestate(d) {
		return done
	}

	verdicts := deletion.Drain(allOldVersions(seen)).Decide()
	plan := Plan{Scans: scansOf(seen, verdicts), versions: untouched(seen, verdicts), deletion: &deletion}
	unsettled := false
	for _, verdict := range verdicts {
		unsettled = unsettled || verdict.HeldBy == "" || verdict.Fault.Blocks()
		if v, _ := seen.Find(verdict.Version); verdict.Action == Remove {
			plan.Tasks = append(plan.Tasks, removeVersion(seen, v, true))
		}
	}
	if !unsettled || !seen.Now.Before(d.DeletionTimestamp.Add(teardownTimeout)) {
		return done
	}
	// No watch covers the write of status, by which a removed version leaves the list.
	plan.result = plan.result.RequeueAfter(time.Second)
	return plan
}

// untouched lists the versions for status, where no task changes their pods or records.
func untouched(seen Observed, verdicts []Verdict) []versionPlan {
	var plans []versionPlan
	for _, v := range seen.Versions {
		plan := versionPlan{Version: v, replicas: v.Replicas()}
		if at := slices.IndexFunc(verdicts, func(verdict Verdict) bool { return verdict.Version == v.Name() }); at >= 0 {
			plan.verdict = verdicts[at]
		}
		plans = append(plans, plan)
	}
	return plans
}

// eventTarget returns the object that gets the events of a deletion, or nil for the deployment itself. A
// terminating namespace accepts none, but those about the Namespace are kept elsewhere.
func eventTarget(seen Observed) kube.Object {
	if !seen.NamespaceGoing {
		return nil
	}
	return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: seen.Deployment.Namespace}}
}
