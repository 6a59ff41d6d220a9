package rollout

import (
	"bytes"
	"cmp"

	"github.com/fluxcd/pkg/runtime/conditions"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// Described returns the existing version that the spec describes.
func Described(seen Observed) (Version, bool) {
	desired := seen.Desired.Record
	if desired == nil {
		return Version{}, false
	}
	v, exists := seen.Find(desired.Name)
	if !exists || v.Record.Spec.Mode != desired.Spec.Mode {
		return Version{}, false
	}
	// Under a Knative tag the template may change. Otherwise another template means that the hashes collide.
	recorded := v.Record.Spec.Template
	return v, build.Tag(seen.Deployment) != "" || recorded == desired.Spec.Template || seen.Desired.template.Is(recorded)
}

// FindCurrent says which version is to get new invocations, and at which URL. It needs no facts.
func FindCurrent(seen Observed) Current {
	described, exists := Described(seen)
	if !exists {
		return Current{}
	}
	v, current := described, Current{}
	if analysis := described.Record.Status.Analysis; analysis != nil && analysis.RejectedFor == rejectionKey(seen) {
		current.Rejected = described.Name()
		v = wayBackFrom(seen, v)
	}
	current.Name = v.Name()
	current.URL, current.Err = driverFor(v).url(seen, v, seen.Servers[SpecServer])
	if v.Name() == described.Name() {
		return current
	}
	// The spec's servicePath may be the rejected version's alone.
	for i, entry := range v.Record.Spec.Registrations {
		if v.Registrations[i].Server == SpecServer {
			current.URL = cmp.Or(entry.URL, current.URL)
		}
	}
	return current
}

// wayBackFrom returns the version before one that has failed, if that still exists, and otherwise the version itself.
func wayBackFrom(seen Observed, v Version) Version {
	if analysis := v.Record.Status.Analysis; hasFailed(analysis) {
		if previous, exists := seen.Find(analysis.Previous); exists {
			return previous
		}
	}
	return v
}

// currentPlan is the decision about the current version. Its Version is empty while there is none.
type currentPlan struct {
	routingPlan
	// creation writes the record of a new version.
	creation Task
	// nameCollides is true if a new version must get another name.
	nameCollides bool
	// pods is nil while the version has no workload.
	pods    *podStatus
	rollout *v1beta1.RolloutStatus
	// gateJob names the Job that the version waits for.
	gateJob string
}

func decideCurrent(seen Observed) currentPlan {
	v, exists := seen.Find(seen.Current.Name)
	if !exists {
		return decideCreation(seen)
	}
	v, advice := reuse(seen, v)
	plan := awaitAndRoute(seen, v)
	plan.afterSave = append(advice, plan.afterSave...)
	return plan
}

// decideCreation writes a new version's record, unless its name is taken.
func decideCreation(seen Observed) currentPlan {
	var plan currentPlan
	desired := seen.Desired
	switch {
	case desired.Err != nil:
		plan.result = result.Of(desired.Err)
	case desired.NameTakenBy != nil && build.Tag(seen.Deployment) != "":
		plan.result = result.Of(kube.Conflict(desired.NameTakenBy))
	case desired.NameTakenBy != nil:
		plan.nameCollides = true
		plan.result = result.Wait(meta.HashCollision,
			"The name %s is taken, so the version gets another", desired.Record.Name).Requeue()
	default:
		record := withOldRequestsHandled(seen, desired.Record)
		plan.creation = Task{Purpose: ForCommit, Actions: action.List{createRecord(record)}}
		plan.result = result.KeepStatus()
	}
	return plan
}

// reuse makes an existing version the current one. The actions warn of what that does to its invocations.
func reuse(seen Observed, v Version) (Version, action.List) {
	if v.State() != v1beta1.VersionLatest {
		v = v.withState(v1beta1.VersionPending, seen.Now)
	}
	desired := seen.Desired.Record.Spec
	// A Configuration changes in place. A ReplicaSet does not, but one that was refused is made anew.
	changeable := v.isKnative() || (v.Workload == nil && len(v.Registrations) == 0)
	isDescribed := v.Name() == seen.Desired.Record.Name
	changes := isDescribed && changeable && !bytes.Equal(v.Record.Spec.Workload.Raw, desired.Workload.Raw)

	v = v.withRecord(func(record *v1alpha1.RestateVersion) {
		record.Spec.Replicas, record.Status.IdleSince = desired.Replicas, nil
		if changes {
			record.Spec.Workload, record.Spec.Template = desired.Workload, desired.Template
			record.Status.Since = metav1.NewTime(seen.Now)
		}
	})
	// A record that was made from a stored Configuration differs by its defaults, which is no change.
	if changes && v.ID() != "" && seen.newGeneration() {
		return v, action.List{action.Warning(meta.UpdatedInPlace,
			"%s changed in place, also for its running invocations. Restate learns of new handlers only under a new tag",
			v.Name())}
	}
	return v, nil
}

// awaitAndRoute has Restate send new invocations to the current version, once its pods are ready and
// its gates are passed.
func awaitAndRoute(seen Observed, v Version) currentPlan {
	plan := currentPlan{routingPlan: routingPlan{Version: v}}
	if seen.Current.Err != nil {
		plan.result = result.Of(seen.Current.Err)
		return plan
	}
	if !driverFor(v).isObservable(seen, v) {
		// This reconcile creates or adopts the workload, which triggers the next one.
		plan.result = result.KeepStatus()
		return plan
	}

	pods := awaitPods(seen, v, driverFor(v).pods(seen, v, seen.Deployment.Spec.DesiredReplicas()))
	plan = route(seen, v, pods)
	plan.pods, plan.podCheck = &pods.status, pods.check
	return plan
}

func route(seen Observed, v Version, pods podWait) currentPlan {
	plan, waiting := currentPlan{routingPlan: routingPlan{Version: v}}, pods.result
	if !v.isKnative() {
		waiting = result.First(AwaitCluster(seen.Servers[SpecServer].Cluster), waiting)
	} else if waiting.Blocks() {
		// A Configuration changes in place, so being routed to says nothing about this generation.
		plan.result = waiting
		return plan
	}
	if plan.result = awaitFacts(seen, v, waiting); plan.result.Blocks() {
		return plan
	}

	t := target{Version: v, server: SpecServer, url: seen.Current.URL, facts: seen.Current.Facts}
	routing, unsupported := routeOwned(seen, t.facts), checkServerOptions(seen)
	switch {
	case routing.Action == Routed:
		plan.routingPlan = confirmRouted(seen, t, routing)
		plan.rollout, plan.result = analysisStatus(seen, plan.Version), whileRouted(plan.result, v, pods)
		stalled := result.First(unsupported, seen.refusal(SpecServer), checkRouted(seen, t, routing))
		plan.result = result.First(stalled, plan.result).RequeueAfter(plan.result.After)
		return plan
	case seen.refusal(SpecServer).Blocks():
		waiting = seen.refusal(SpecServer)
	case routing.Action == Foreign:
		waiting = explainForeign(seen, routing.Foreign)
	case routing.Action == RegisterNew && v.ID() == "" && unsupported.Blocks():
		waiting = unsupported
	case routing.Action == RegisterNew && v.ID() == "" && !waiting.Blocks():
		gates := decideGates(seen, v)
		t.Version, waiting = gates.Version, gates.result
		plan.afterSave, plan.rollout, plan.gateJob = gates.actions, gates.status, gates.job
		plan.questions = gates.questions
	}
	return plan.register(seen, t, routing, waiting)
}

// whileRouted corrects the result of a version that Restate routes to, if that has no pod to take the calls.
func whileRouted(routed result.Result, v Version, pods podWait) result.Result {
	switch {
	case pods.isDown && routed.Class != result.Unchanged:
		return pods.result
	case routed.Class == result.Done && pods.result.Reason == meta.NoReplicas:
		return result.Ready(meta.Deployed,
			"Invocations wait for pods, because spec.replicas is 0. Restate routes to %s", v.Name())
	}
	return routed
}

// awaitFacts blocks until the spec's Restate has said where it routes.
func awaitFacts(seen Observed, v Version, waiting result.Result) result.Result {
	server, facts := seen.Servers[SpecServer], seen.Current.Facts
	switch {
	case server.Err != nil:
		return Explain(server.String(), server.Err, seen.Now)
	case facts.Err != nil:
		return result.First(AwaitCluster(server.Cluster), Explain(server.String(), facts.Err, seen.Now))
	case facts.Lagging:
		return result.Wait(meta.NotLatest, "%s accepted %s, but does not route to it yet. "+
			"If that lasts, check that all its admin nodes are alive", server, v.Name())
	case facts.Fresh:
		return result.Result{}
	case v.ID() == "" && waiting.Blocks():
		return waiting
	}
	return result.KeepStatus()
}

// register completes the plan for a version that Restate does not route to. It registers the version
// unless that still waits for something.
func (plan currentPlan) register(seen Observed, t target, routing Routing, waiting result.Result) currentPlan {
	plan.afterSave = append(warnOfLostRegistration(seen, t), plan.afterSave...)
	t.Version = t.withState(v1beta1.VersionPending, seen.Now)
	plan.unrouted = true
	// Once a new record has Restate's id, it looks like one that has served. So its analysis is decided before.
	learnsID := t.ID() == "" && t.facts.ID != ""
	if learnsID || !waiting.Blocks() {
		t.Version = t.withAnalysis(AnalysisFor(seen, t.Version))
	}
	if waiting.Blocks() {
		plan.Version, plan.result = t.withEntry(seen, false).Version, waiting
		return plan
	}

	registering := decideRegistration(seen, t, routing, ForRouting)
	plan.Version, plan.registration, plan.result = registering.Version, registering.registration, registering.result
	plan.questions, plan.isDryRun = append(plan.questions, registering.questions...), registering.isDryRun
	return plan
}

// warnOfLostRegistration tells of a Restate that no longer knows the version which it has routed to. Registering that
// again hides the loss from status.
func warnOfLostRegistration(seen Observed, t target) action.List {
	at := t.entry()
	if t.State() != v1beta1.VersionLatest || t.facts.ID != "" || at < 0 {
		return nil
	}
	return action.List{action.Warning(meta.RegistrationLost,
		"%s no longer knows %s (%s), so it is registered again. Unless someone has removed it, that Restate has lost "+
			"its data or was restored from a backup. Check which invocations and state are missing",
		seen.Servers[t.server], t.Name(), t.Record.Spec.Registrations[at].DeploymentID)}
}

// status returns the deployment's status with all that it says of the current version.
func (plan currentPlan) status(seen Observed) v1beta1.RestateDeploymentStatus {
	draft := &v1beta1.RestateDeployment{ObjectMeta: seen.Deployment.ObjectMeta, Status: *seen.Deployment.Status.DeepCopy()}
	status := &draft.Status
	status.Rollout, status.Analysis = plan.rollout, evidenceStatus(seen, plan.evidence)
	if plan.nameCollides {
		status.CollisionCount = new(ptr.Deref(status.CollisionCount, 0) + 1)
	}
	if plan.pods != nil {
		plan.pods.report(draft, seen.Now)
	}
	if plan.unrouted {
		conditions.Delete(draft, meta.FullyRoutedCondition)
	}
	if plan.routed != nil {
		status.DeploymentID = seen.Current.Facts.ID
		reportRouted(draft, seen, *plan.routed)
	}
	return *status
}

func reportRouted(draft *v1beta1.RestateDeployment, seen Observed, routing Routing) {
	condition := kube.Condition{
		Type: meta.FullyRoutedCondition, Holds: true, Reason: meta.Deployed,
		Message: "The current version serves all its services",
	}
	if len(routing.Foreign) > 0 {
		condition.Holds, condition.Reason = false, meta.PartiallyRouted
		condition.Message = "Restate routes " + describeForeign(seen, routing.Foreign)
	}
	kube.SetCondition(draft, condition, seen.Now)
}
