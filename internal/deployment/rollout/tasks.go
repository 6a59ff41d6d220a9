package rollout

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
)

// removals is the group of all tasks that remove a version. Their order matters, so a failure ends them.
const removals = "removals"

// versionTasks carries out what was decided about one version. The verdict is empty for the current one.
func versionTasks(seen Observed, v Version, verdict Verdict, own effects) []Task {
	if verdict.Action == Remove {
		return tasks(removeVersion(seen, v, true))
	}
	isCurrent := v.Name() == seen.Current.Name
	stopping := verdict.Action == Stop && (v.Stored.Status.State != verdict.State || v.Replicas() > 0)

	// The record comes first: it tells a version that we have stopped from one that someone else has.
	v, restores := restoreSettings(seen, v)
	record := Task{Purpose: ForUpkeep, Version: v.Name(), Group: recordGroup(v), After: own.after}
	if isCurrent || len(restores) > 0 {
		record.Purpose = ForCommit
	}
	if own.confirm || stopping || isTakenBack(v) {
		record.Actions = action.List{action.Confirm{}}
	}
	record.Actions = slices.Concat(record.Actions, restores, saveRecord(v), announceTakeBack(v), own.afterSave)

	all := slices.Concat(adoptChildren(seen, v), []Task{record})
	if isCurrent || verdict.Action == Run {
		all = append(all, workloadTask(seen, v, missingCopies(seen, v), nil))
	}
	switch driver := driverFor(v); {
	case isCurrent:
		all = append(all, driver.runCurrent(seen, v)...)
	case verdict.Action == Run:
		all = append(all, driver.runOld(seen, v, verdict)...)
	case verdict.Action == Stop:
		all = append(all, driver.stop(seen, v, verdict)...)
	default:
		all = append(all, driver.keep(seen, v)...)
	}
	if stopping {
		all = append(all, Task{Purpose: ForUpkeep, Actions: action.List{Rescan{}}})
	}
	notes := slices.Concat(noteRemoveAt(seen, v, verdict.RemoveAt), driverFor(v).noteRecord(seen, v))
	return tasks(append(all, Task{Purpose: ForNotes, Version: v.Name(), Actions: notes})...)
}

// removeVersion deregisters a version if that is wanted, then deletes its children, and last its record.
func removeVersion(seen Observed, v Version, deregister bool) Task {
	actions := action.List{action.Confirm{}}
	for i, r := range v.Registrations {
		id := cmp.Or(r.ID, v.Record.Spec.Registrations[i].DeploymentID)
		if deregister && id != "" && !r.Absent && r.ServerState == ServerPresent {
			actions = append(actions, Deregister{Server: r.Server, ID: id})
		}
	}
	// The operator may not delete Secrets, so the copies must go with their record.
	actions = append(actions, adoptCopies(v)...)
	for _, job := range seen.Jobs {
		if metav1.IsControlledBy(job, v.Record) {
			actions = append(actions, action.Delete{Object: job})
		}
	}
	actions = append(actions, deleteIfPresent(v.Autoscaler)...)
	if v.Workload != nil {
		actions = append(actions, action.Delete{Object: v.Workload, Propagation: driverFor(v).propagation()})
	}
	// While its workload exists, a deleted Service or Route would be made again. One with an owner goes with that.
	if v.Frontend != nil && len(v.Frontend.GetOwnerReferences()) == 0 {
		actions = append(actions, action.Delete{Object: v.Frontend})
	}
	actions = append(actions, deleteRecord(v)...)
	if _, exists := seen.Receipts[v.Name()]; exists {
		actions = append(actions, ForgetReceipt{Version: v.Name()})
	}

	if old := oldVersion(seen, v); seen.deleting() && old.Work().Total() > 0 {
		abandoned := action.Warning(meta.ForcedDeletion,
			"Removed a version with unfinished invocations: %s", DescribePending(old.Pending()))
		abandoned.About = eventTarget(seen)
		actions = append(actions, abandoned)
	} else if seen.InBackground && !seen.NamespaceGoing {
		// No object is left whose going would show that the deletion has ended.
		actions = append(actions, action.Normal(meta.VersionRemoved, "Removed %s in the background", v.Name()))
	}
	return Task{Purpose: ForRemoval, Version: v.Name(), Group: removals, After: unsubscribing, Actions: actions}
}

func deleteIfPresent(child kube.Object) action.List {
	if child == nil {
		return nil
	}
	return action.List{action.Delete{Object: child}}
}

// missingCopies makes a version's copies of its config before its workload, so that its pods find them.
// That also brings back one that was deleted, for as long as the original has the same content.
func missingCopies(seen Observed, v Version) action.List {
	var actions action.List
	for _, desired := range seen.Desired.Snapshot.Copies(seen.Deployment, v.Record) {
		name := desired.GetName()
		isUsed := bytes.Contains(v.Record.Spec.Workload.Raw, []byte(`"`+name+`"`))
		exists := slices.ContainsFunc(v.Copies, func(other kube.Object) bool {
			return kube.Describe(other) == kube.Describe(desired)
		})
		if isUsed && !exists {
			actions = append(actions, action.Apply{Object: desired})
		}
	}
	return actions
}

// findLostConfig looks for the ConfigMaps without which a draining version's pods could not start again.
func findLostConfig(seen Observed, v Version, verdict Verdict) ([]warning, []Question) {
	// A version that is only passing through is not worth a watch.
	isBeingDeleted := seen.deleting() && !seen.InBackground
	if isBeingDeleted || verdict.State != v1beta1.VersionDraining || verdict.HeldBy == "" {
		return nil, nil
	}
	var lost []string
	var questions []Question
	for _, reference := range build.References(build.PodSpecOf(v.Record)) {
		if reference.Kind != build.ConfigMapKind || reference.Optional {
			continue
		}
		isLost, answered := seen.Answers.ConfigLost[reference.Config]
		if !answered {
			questions = append(questions, AskConfig{Config: reference.Config})
		} else if isLost {
			lost = append(lost, reference.String())
		}
	}
	if len(lost) == 0 {
		return nil, questions
	}
	const advice = " is gone, so its pods cannot start again. Restore it. spec.rollout.snapshotConfig prevents this"
	return []warning{{meta.ConfigGone, strings.Join(lost, " and ") + advice}}, questions
}
