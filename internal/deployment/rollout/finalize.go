package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate/urls"
)

var deleted = result.Ready(meta.DeleteRequested, "Nothing holds the deletion")

// DeletionNeedsRestate reports whether the deletePolicy depends on what Restate says.
func DeletionNeedsRestate(seen Observed) bool {
	policy := seen.Deployment.Spec.Restate.DeletePolicy
	return policy != v1beta1.DeleteAbandon && policy != v1beta1.DeleteOrphan && !handsOver(seen)
}

// handsOver reports whether the RestateDeployment leaves the rest of its deletion to a stand-in.
func handsOver(seen Observed) bool {
	isBackground := seen.Deployment.Spec.Restate.DeletePolicy == v1beta1.DeleteBackground
	return isBackground && !seen.InBackground && !seen.NamespaceGoing
}

// DecideDeletion returns the plan for a terminating RestateDeployment. It removes the versions as the
// deletePolicy says.
func DecideDeletion(seen Observed) Plan {
	deletion := NewDeletion(seen.Deployment, seen.Now)
	if lead := LeadRecord(seen.records()); seen.InBackground && lead != nil {
		deletion.record = types.NamespacedName{Namespace: lead.Namespace, Name: lead.Name}
	}
	deletion.mayHandOver = !seen.InBackground && !seen.NamespaceGoing
	plan := decideByPolicy(seen, deletion)
	plan.status = seen.Deployment.Status
	plan.status.Rollout = nil
	if seen.InBackground && plan.deletion == nil && plan.versions != nil && !deletion.Forcing() {
		// Nothing drains, so no phase may raise an alert. The phase Forcing stays, or it would be announced again.
		plan.status.Deletion = nil
	}
	return plan
}

func decideByPolicy(seen Observed, deletion Deletion) Plan {
	if seen.NamespaceGoing {
		return tearDown(seen, deletion)
	}
	if seen.InBackground {
		// The record on which a person has changed the policy may be the first to go.
		if changes := writeMarks(seen); len(changes) > 0 {
			return recordsFirst(seen, changes)
		}
		if hold, holds := holdForUnmarked(seen); holds && deletion.Policy != v1beta1.DeleteOrphan {
			return hold
		}
	}
	if missing := createMissingRecords(seen); len(missing) > 0 {
		return recordsFirst(seen, missing)
	}

	stored := seen.Deployment.Status.Deletion
	switch {
	case handsOver(seen):
		return handOver(seen)
	case deletion.Policy == v1beta1.DeleteOrphan:
		return orphan(withoutMarks(seen))
	case deletion.Policy == v1beta1.DeleteAbandon:
		return abandon(seen)
	case deletion.Forcing() && (stored == nil || stored.Phase != v1beta1.DeletionForcing):
		// What cannot be undone is announced first.
		return Plan{
			Scans: scansOf(seen, nil), versions: untouched(seen, nil), deletion: &deletion, result: result.Result{}.Requeue(),
		}
	}
	if seen.InBackground {
		return drainInBackground(syncEntries(seen), deletion)
	}

	plan, allParked := drainVersions(syncEntries(withoutMarks(seen)), deletion)
	if allParked {
		return finish(seen, plan, "Scaled %s to zero and kept them, because the data of their RestateCluster was kept. "+
			"Applying both objects again resumes their invocations")
	}
	return plan
}

// orphan leaves the versions as they are, and without a mark that an earlier deletion has given them.
func orphan(seen Observed) Plan {
	var plan Plan
	for _, v := range seen.Versions {
		// The garbage collector would take whatever has no other owner than the deployment.
		plan.Tasks = append(plan.Tasks, adoptChildren(seen, v)...)
		if IsMarked(v.Stored) || hasDrainFinalizer(v.Stored) {
			release := append(action.List{action.Confirm{}}, saveRecord(v)...)
			plan.Tasks = append(plan.Tasks, Task{Purpose: ForCommit, Version: v.Name(), Actions: release})
		}
	}
	left := warnOfSubscriptions(seen, "and go on invoking the versions that are left")
	plan.Tasks = append(plan.Tasks, tasks(Task{Purpose: ForNotes, Actions: left})...)
	return finish(seen, plan, "Left %s running and registered, for a successor of the same name")
}

func allOldVersions(seen Observed) []OldVersion {
	var all []OldVersion
	for _, v := range seen.Versions {
		all = append(all, oldVersion(seen, v))
	}
	return all
}

// drainVersions also reports whether all that is left is parked, which is true if nothing is.
func drainVersions(seen Observed, deletion Deletion) (_ Plan, allParked bool) {
	verdicts := deletion.Drain(allOldVersions(seen)).Decide()
	// Each record would be new work, so the subscriptions end first.
	kafka := decideKafka(withVerdicts(seen, verdicts), true)
	moves := decideMoves(kafka.seen)
	plan := planVersions(moves.seen, verdicts, moves.effects, kafka.effects)
	plan.Tasks = append(kafka.ending, plan.Tasks...)

	isParked := func(verdict Verdict) bool { return verdict.HeldBy == meta.HeldByRetainedData }
	if !slices.ContainsFunc(verdicts, func(verdict Verdict) bool { return !isParked(verdict) }) {
		return plan, true
	}
	plan.Tasks = append(plan.Tasks, moves.tasks...)
	plan.Questions, plan.NextMove = append(plan.Questions, moves.questions...), moves.next
	plan.result, plan.deletion = plan.result.RequeueAfter(moves.after), &deletion
	return plan, false
}

// abandon removes the versions without a call to Restate.
func abandon(seen Observed) Plan {
	if len(seen.Versions) == 0 {
		return finish(seen, Plan{}, "")
	}
	warning := slices.Concat(action.List{action.Confirm{}},
		warnOfRegistrations(seen, "Abandoned"), warnOfSubscriptions(seen, unserved))
	plan := Plan{Tasks: []Task{{Purpose: ForCommit, Group: removals, Actions: warning}}, result: result.KeepStatus()}
	if seen.InBackground {
		plan.Tasks = append(preventLeaks(seen), plan.Tasks...)
	}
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
