package decide

import (
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// Reconcile returns the plan for a RestateCluster that is not being deleted.
func Reconcile(seen Observed) Plan {
	status, warnings := observedStatus(seen)
	state := stateOf(seen, status)
	// Protection depends on nothing else, so that even a cluster with a bad spec survives a prune.
	plan := Plan{Protection: append(protectData(seen, status.Provisioned), warnings...), status: status}

	locations, unlocated := locatePods(seen)
	plan.Locations, plan.Schedule = locations, followSchedule(seen)

	// Nodes that a backup has stopped must start again whatever else is wrong.
	all := holdForBackup(seen).then(func() step { return prerequisites(seen) })
	if all.stops() {
		all.actions = append(all.actions, updateBudget(seen)...)
		return plan.with(all)
	}

	plan.admitsOperator = true
	var kafka, limits step
	kafka, plan.status.KafkaClusters = decideKafka(seen)
	limits, plan.status.Limits = decideLimits(seen)
	plan.Kafka, plan.Limits = splitAfterEvents(kafka.actions), limits.actions

	storage := decideStorage(seen)
	all = all.
		then(func() step { return do(markVolumes(seen, state)...) }).
		then(func() step { return blocked(result.First(checkVersion(seen, state), checkClusterName(seen, state))) }).
		then(func() step { return do(storage.marks...) }).
		then(func() step { return decideStatefulSet(seen, state, storage) }).
		then(func() step { return pruneConfigMaps(seen) })
	if !all.stops() {
		plan.next = nodes.Next(state)
	}
	all = all.
		then(func() step { return actOnNodes(seen, state, plan.next) }).
		then(func() step { return blocked(Readiness(seen.StatefulSet, seen.volumes())) }).
		then(func() step { return blocked(result.First(checkServing(seen), awaitOpenBudget(seen))) }).
		then(func() step { return finishRestore(seen) }).
		then(func() step { return beginBackup(seen, state) })
	recheck := all.result.After
	all.result = withCause(seen, all.result)

	// These are reported last, because the cluster is looked after in spite of them.
	if all.result.Class != result.Stalled {
		all.result = overrule(all.result, unlocated)
		all.result = overrule(all.result, nodes.CheckSizes(state.Spec, state.Wanted, state.Partitions().Total))
		all.result = overrule(all.result, seen.Builder().CheckPoliciesAreManaged())
	}
	all.result = overrule(result.First(all.result, storage.growing), storage.refusal)
	all.result = result.First(all.result,
		checkServerOptions(seen), checkSchedule(seen), firstToReport(kafka, limits), readyResult(seen))
	all.result = all.result.RequeueAfter(result.Sooner(recheck, kafka.result.After, limits.result.After))
	if !all.stops() {
		all.actions = append(all.actions, warnOfZones(seen, status)...)
	}
	plan.Growth = storage.growth
	return plan.with(all)
}

// OnlyProtection returns the plan for a cluster of which no more than the namespace and the claims could be read.
func OnlyProtection(seen Observed, err error) Plan {
	status := seen.Cluster.Status
	return Plan{Protection: protectData(seen, status.Provisioned), status: status, result: result.Of(err)}
}

// prerequisites are all that must be in place before a pod starts, or restarts.
func prerequisites(seen Observed) step {
	var all step
	for _, next := range []func(Observed) step{
		checkSpec,
		checkRestore,
		checkTwin,
		ensureNamespace,
		checkStatefulSetIsOurs,
		adoptRestored,
		ensureNetworkPolicies,
		ensureKeys,
		ensureAzureIdentity,
		ensureBasics,
		ensureAWSIdentity,
		ensureSecurityGroups,
		ensureGCPIdentity,
		runAzureCanary,
		restoreVolumes,
	} {
		all = all.then(func() step { return next(seen) })
	}
	return all
}

func (p Plan) with(all step) Plan {
	p.Question, p.Actions, p.result = all.question, all.actions, all.result
	return p
}

func checkSpec(seen Observed) step {
	builder := seen.Builder()
	return blocked(result.First(builder.Check(), builder.CheckChange(seen.StatefulSet)).WithErrorMetric())
}
