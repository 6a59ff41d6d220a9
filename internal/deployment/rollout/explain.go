package rollout

import (
	"errors"
	"regexp"
	"slices"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/deployment/subscriptions"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// registrationStep gives a registration the whole of the progress deadline, however long its pods have taken.
const registrationStep = "registration"

// healthyButNotReady are the reasons that a RestateCluster gives only while its nodes are in no trouble.
var healthyButNotReady = []meta.Reason{
	meta.VolumesGrowing, meta.Unsupported, meta.ScheduleRefused, meta.KafkaNotConfigured, meta.LimitsNotApplied,
}

// AwaitCluster blocks while a RestateCluster cannot take a registration. The cluster may be nil.
//
// It leaves out the cluster's own message, or each step of a roll would rewrite the status of every deployment.
func AwaitCluster(cluster *v1.RestateCluster) result.Result {
	if cluster == nil {
		return result.Result{}
	}
	name := cluster.Name
	switch reason := meta.Reason(conditions.GetReason(cluster, meta.ReadyCondition)); {
	case reason == meta.DataLost:
		return result.Stall(meta.DataLost, "RestateCluster %s has lost its data, with all registrations, invocations "+
			"and state. kubectl restate why rsc/%s says how to go on", name, name)
	case reason == meta.Stopped:
		return result.Wait(meta.ClusterNotReady, "RestateCluster %s is stopped. Raise its spec.compute.replicas", name)
	case !conditions.IsReady(cluster) && !slices.Contains(healthyButNotReady, reason):
		return result.Wait(meta.ClusterNotReady,
			"RestateCluster %s is not ready. kubectl restate why rsc/%s says why", name, name)
	}
	return result.Result{}
}

func explainFailure(seen Observed, failure Failure) result.Result {
	if errors.Is(failure.Err, action.ErrInvalidated) {
		return result.KeepStatus().Requeue()
	}
	call, byRestate := errors.AsType[*AdminError](failure.Err)
	if !byRestate {
		return result.Of(failure.Err)
	}
	fault := Explain(seen.Servers[call.Server].String(), call.Err, seen.Now)
	switch failed := call.Action.(type) {
	case RestoreSettings:
		// A private service is public until this succeeds, so it is retried with the short back-off of a fault.
		fault.After = 0
	case ChangeSettings:
		if restate.IsRefusal(call.Err) {
			return result.Stall(meta.SettingsRefused,
				"Restate refuses a setting of spec.services: %v. Correct it there", call.Err).RequeueAfter(fault.After)
		}
	case Subscribe:
		return explainSubscribe(seen.Servers[call.Server], failed, call.Err, fault)
	case Register:
		if failure.Purpose == ForRouting && restate.IsRefusal(call.Err) {
			return explainRefusal(failed, call.Err).RequeueAfter(fault.After)
		}
		if unreachable := explainUnreachable(seen, failed, call.Err); unreachable != "" {
			fault.Message = unreachable
		}
		fault.Step = registrationStep
	}
	return fault
}

func explainSubscribe(server Server, subscribe Subscribe, err error, fault result.Result) result.Result {
	wanted := subscribe.Subscription
	switch {
	case errors.Is(err, restate.ErrNoKafkaCluster):
		// A GitOps tool may apply the RestateCluster later.
		return result.Wait(meta.KafkaClusterNotFound,
			"%s has no Kafka cluster named %s, so %s/%s is not subscribed to %s. "+
				"The RestateCluster's status.kafkaClusters has the names. If this one is in its spec, its Ready condition "+
				"says why Restate lacks it. Otherwise correct the name, or have it added to spec.kafkaClusters",
			server, wanted.Cluster, wanted.Service, wanted.Handler, wanted.Topic).RequeueAfter(fault.After)
	case restate.IsRefusal(err):
		return result.Stall(meta.SubscriptionRefused,
			"Restate refuses the subscription of %s: %v. Correct it in spec.services",
			subscriptions.Describe(wanted), err).RequeueAfter(fault.After)
	}
	return fault
}

// mentionsLimit matches Restate's words, and not the name of a service such as ratelimiter.
var mentionsLimit = regexp.MustCompile(`(?i)deployments?[ -]limit|limit of .*deployments|too many deployments`)

func explainRefusal(register Register, err error) result.Result {
	advice := "Change what Restate objects to, in the service or in spec.restate"
	switch {
	case mentionsLimit.MatchString(err.Error()):
		advice = "If Restate has too many deployments, lower spec.revisionHistoryLimit or raise its limit"
	case restate.IsConflict(err):
		advice = "Change the service, or set spec.restate.allowBreakingChanges if that is meant"
	}
	return result.Stall(meta.RegistrationRefused,
		"Restate refuses %s, and routes as before: %v. %s", register.Version, err, advice)
}

// Explain turns a failure to reach or use Restate into a result.
func Explain(endpoint string, err error, now time.Time) result.Result {
	switch {
	case result.AsProblem(err) != nil:
		return result.Of(err)
	case errors.Is(err, restate.ErrBusy):
		return result.KeepStatus()
	case errors.Is(err, restate.ErrNotAllowed):
		return result.Stall(meta.AdminURLNotAllowed,
			"%s: %v. Change that flag, or spec.restate.register", endpoint, err).WithErrorMetric()
	}
	reason, advice := meta.AdminCallFailed, "Check that it runs, and that its NetworkPolicies admit the operator"
	if _, isRejected := errors.AsType[*restate.RejectedError](err); isRejected {
		reason, advice = meta.AdminCallRejected, "Its log says more"
	}
	if restate.IsDenial(err) {
		advice = "Check the token that the operator sends"
	}
	// The observer retries reads and enqueues the object, so this timer only paces the error metric.
	after := 30 * time.Second
	if failed, ok := errors.AsType[*restate.WriteError](err); ok {
		after = max(failed.RetryAt.Sub(now), time.Millisecond)
	}
	return result.Retry(reason, "%s: %v. %s", endpoint, err, advice).RequeueAfter(after).WithErrorMetric()
}
