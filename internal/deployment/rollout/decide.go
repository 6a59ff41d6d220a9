package rollout

import (
	"cmp"
	"slices"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/backup"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// Decide returns the plan for a RestateDeployment that is not being deleted. It rolls out the current
// version, and keeps the one before it serving meanwhile. Old versions drain whatever becomes of those.
func Decide(seen Observed) Plan {
	if seen.NamespaceGoing {
		// The ids in status are the only trace of the registrations now, and the deletion will need them.
		return Plan{result: result.KeepStatus()}
	}
	if missing := createMissingRecords(seen); len(missing) > 0 {
		return recordsFirst(seen, missing)
	}
	if restored := restoreWhatGitLacks(seen); len(restored) > 0 {
		return recordsFirst(seen, restored)
	}
	seen = clearRejections(syncEntries(withoutMarks(seen)))

	current := decideCurrent(seen)
	if current.exists() {
		seen = seen.with(current.Version)
	}
	incumbent := decideIncumbent(seen, current)
	if incumbent.exists() {
		seen = seen.with(incumbent.Version)
	}
	verdicts := drainOf(seen, current, incumbent).Decide()
	if incumbent.exists() {
		verdicts = slices.Insert(verdicts, 0, incumbent.verdict())
	}
	seen = withVerdicts(seen, verdicts)
	settings := decideSettings(seen)
	kafka := decideKafka(settings.seen, current.routed != nil)
	moves := decideMoves(kafka.seen)

	plan := planVersions(moves.seen, verdicts,
		moves.effects, current.effects(), incumbent.effects(), settings.effects, kafka.effects, announceRequests(seen))
	latest := decideLatestService(seen)
	plan.Questions = slices.Concat(plan.Questions, current.questions, incumbent.questions, moves.questions)
	// Registrations come last, since the other tasks were decided from the routing as it is now.
	plan.Tasks = slices.Concat(
		settings.hiding,
		tasks(Task{Purpose: ForNotes, Actions: append(warnOfVanished(seen), announceLosses(seen)...)}, current.creation),
		kafka.ending, plan.Tasks, settings.tasks, kafka.creating, moves.tasks,
		tasks(stopStaleJobs(seen, current.gateJob), latest.task, incumbent.registration, current.registration),
	)
	plan.NextMove = moves.next
	after := result.Sooner(plan.result.After, current.result.After, incumbent.result.After, moves.after)
	plan.result = current.result
	if inForce := result.First(kafka.result(), settings.result()); !plan.result.Blocks() && inForce.Blocks() {
		plan.result = inForce
	}
	plan.result = plan.result.RequeueAfter(after)
	plan.status = current.status(seen)
	plan.status.Services = listServices(kafka.seen, kafka.atSpecServer)
	if latest.selector != "" {
		plan.status.LabelSelector = latest.selector
	}
	return plan
}

// recordsFirst is the plan for writes that make the observation stale. Their events start the next reconcile.
func recordsFirst(seen Observed, writes action.List) Plan {
	return Plan{
		Tasks: tasks(Task{Purpose: ForCommit, Actions: writes}), Scans: scansOf(seen, nil),
		result: result.KeepStatus(), status: seen.Deployment.Status,
	}
}

// effects are what goes with the write of a version's record.
type effects struct {
	// confirm is true if the record must not change for a spec that is out of date.
	confirm bool
	// after, if set, is a group of tasks that the write depends on.
	after string
	// afterSave follows the write. It holds events and counts, and what the record had to note first.
	afterSave action.List
	warnings  []warning
	// podCheck is set for the current version.
	podCheck podCheck
}

// planVersions turns the records and verdicts that were decided into tasks.
func planVersions(seen Observed, verdicts []Verdict, all ...map[string]effects) Plan {
	plan := Plan{Scans: scansOf(seen, verdicts)}
	planned := map[string]versionPlan{}
	add := func(v Version, verdict Verdict) {
		v, received := takeReceipt(seen, v)
		combined := effects{afterSave: received}
		for _, byVersion := range all {
			own := byVersion[v.Name()]
			combined.confirm, combined.after = combined.confirm || own.confirm, cmp.Or(combined.after, own.after)
			combined.afterSave = append(combined.afterSave, own.afterSave...)
			combined.warnings = append(combined.warnings, own.warnings...)
			if own.podCheck.isNeeded() {
				combined.podCheck = own.podCheck
			}
		}
		pods := combined.podCheck
		if needsPods(verdict) {
			pods = checkOldPods(seen, v)
		}
		lostConfig, questions := findLostConfig(seen, v, verdict)
		plan.Questions = slices.Concat(plan.Questions, questions, pods.questions)
		plan.Tasks = append(plan.Tasks, versionTasks(seen, v, verdict, combined)...)
		after := result.Sooner(verdict.RemoveAt.Sub(seen.Now), verdict.Fault.After, pods.after)
		plan.result = plan.result.RequeueAfter(after)
		planned[v.Name()] = versionPlan{
			Version: v, verdict: verdict, replicas: plannedReplicas(seen, v, verdict),
			warnings: slices.Concat(combined.warnings, lostConfig, pods.warnings), podTrouble: pods.trouble.Cause,
		}
	}

	for _, v := range seen.Versions {
		if !slices.ContainsFunc(verdicts, func(verdict Verdict) bool { return verdict.Version == v.Name() }) {
			add(v, Verdict{})
		}
	}
	for _, verdict := range verdicts {
		v, _ := seen.Find(verdict.Version)
		add(v, verdict)
	}
	for _, v := range seen.Versions {
		plan.versions = append(plan.versions, planned[v.Name()])
	}
	return plan
}

// scansOf returns the Restates that the object still asks about, and where it needs scans.
func scansOf(seen Observed, verdicts []Verdict) map[ServerID]restate.Needs {
	scans := map[ServerID]restate.Needs{SpecServer: {}}
	for _, v := range seen.Versions {
		var need restate.Need
		if at := slices.IndexFunc(verdicts, func(verdict Verdict) bool { return verdict.Version == v.Name() }); at >= 0 {
			need = verdicts[at].need()
		}
		for _, r := range v.Registrations {
			if scans[r.Server] == nil {
				scans[r.Server] = restate.Needs{}
			}
			if need != 0 {
				scans[r.Server][v.Name()] = need
			}
		}
	}
	return scans
}

// drainOf returns the input for deciding about the versions that are not to get new invocations.
func drainOf(seen Observed, current currentPlan, incumbent incumbentPlan) Drain {
	spec := seen.Deployment.Spec
	drain := Drain{
		Delay: spec.Restate.DrainDelay(), HistoryLimit: spec.HistoryLimit(), Now: seen.Now,
		DropServices: spec.Restate.RemovedServices == v1beta1.DrainRemovedServices && seen.Current.Rejected == "",
		Replaced:     current.exists() && current.State() == v1beta1.VersionLatest,
	}
	for _, route := range seen.Current.Facts.Routes {
		drain.Offered = append(drain.Offered, route.Service)
	}
	for _, v := range seen.Versions {
		serves := v.Name() == seen.Current.Name || (incumbent.exists() && v.Name() == incumbent.Name())
		// While the spec cannot be worked out, a version that is still starting may be the one that it describes.
		mayBeDesired := seen.Desired.Err != nil && v.State() == v1beta1.VersionPending && len(v.Registrations) == 0
		if !serves && !mayBeDesired {
			drain.Versions = append(drain.Versions, oldVersion(seen, v))
		}
	}
	return drain
}

func oldVersion(seen Observed, v Version) OldVersion {
	return OldVersion{
		Name: v.Name(), State: v.State(), Replicas: v.Replicas(), Registrations: v.Registrations,
		RemoveAt: RemoveAt(v, seen.Deployment.Spec.Restate.DrainDelay(), seen.Now),
		Standby:  standby(seen, v), Rejected: v.Name() == seen.Current.Rejected, Backup: backupNeeding(seen, v),
		Successor: successorOf(seen, v),
	}
}

// backupNeeding names a backup whose invocations can be pinned to a version, or gives "".
func backupNeeding(seen Observed, v Version) string {
	for _, b := range seen.Backups {
		if backup.Needs(b, v.Record) {
			return b.Name
		}
	}
	return ""
}

// withVerdicts puts the verdicts into the records.
func withVerdicts(seen Observed, verdicts []Verdict) Observed {
	for _, verdict := range verdicts {
		v, _ := seen.Find(verdict.Version)
		v = v.withState(verdict.State, seen.Now)
		seen = seen.with(withIdleSince(seen, v, verdict.RemoveAt))
	}
	return seen
}
