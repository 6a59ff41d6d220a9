package decide

import (
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// Kafka clusters and concurrency rules live in Restate, and are set through its admin API. That is called only for a
// cluster whose spec or status has some. So status must name them before the first is written, or one that left the
// spec after a crash would stay for good.

// refusalRecheck is how soon a write that Restate has refused is tried again.
const refusalRecheck = 30 * time.Second

// Admin is what the cluster's admin API has said.
type Admin struct {
	// IsAsked is false while there is nothing to keep there, or no node is ready.
	IsAsked bool
	Server  restate.Server

	KafkaClusters []restate.KafkaCluster
	Rules         []restate.Rule
	// Each of these is why that list could not be read.
	KafkaErr, RulesErr error

	// Secrets has each Secret of spec.kafkaClusters by name, unless SecretErrs says why not.
	Secrets    map[string]*corev1.Secret
	SecretErrs map[string]error
}

// KeepsKafka reports whether the cluster's Kafka clusters must be read. A drill must not reach one.
func KeepsKafka(seen Observed) bool {
	c := seen.Cluster
	return len(c.Spec.KafkaClusters)+len(c.Status.KafkaClusters) > 0 && !c.Spec.IsDrill()
}

// KeepsLimits reports whether the cluster's concurrency rules must be read.
func KeepsLimits(seen Observed) bool {
	return len(seen.Cluster.Spec.Limits)+len(seen.Cluster.Status.Limits) > 0
}

// MayAskAdmin reports whether a node could answer, and the cluster's own policy lets it.
func MayAskAdmin(seen Observed) bool {
	return seen.StatefulSet != nil && seen.StatefulSet.Status.ReadyReplicas > 0 && seen.Builder().AdmitsOperator()
}

// adminField is one of the fields of the spec that are kept in Restate.
type adminField struct {
	name string
	// reason is that of all its failures. RestateDeployments roll out in spite of it.
	reason meta.Reason
	since  restate.Version
}

var (
	kafkaField  = adminField{"spec.kafkaClusters", meta.KafkaNotConfigured, restate.KafkaClusters}
	limitsField = adminField{"spec.limits", meta.LimitsNotApplied, restate.Limits}
)

// checkPossible stalls a field that cannot reach Restate, whatever its value.
func (f adminField) checkPossible(seen Observed, readErr error) result.Result {
	switch version := seen.Admin.Server.Version; {
	case !seen.Builder().AdmitsOperator():
		return result.Stall(f.reason,
			"%s is set through the admin port. Set spec.security.allowOperatorAccessToAdmin, or remove the field", f.name)
	case errors.Is(readErr, restate.ErrNotAllowed):
		return result.Stall(f.reason, "%s cannot be set: %v. Allow that address, or remove the field", f.name, readErr)
	case version.Lacks(f.since):
		return result.Stall(meta.Unsupported,
			"%s needs Restate %s or later, and the nodes run %s. Upgrade Restate, or remove the field", f.name, f.since, version)
	}
	return result.Result{}
}

// explain turns a failed call to the admin API into a result.
func (f adminField) explain(err error) result.Result {
	switch {
	case err == nil, result.Of(err).LostRace:
		return result.Of(err)
	case restate.IsRefusal(err):
		return result.Stall(f.reason, "Restate refuses %s: %v. Correct it there", f.name, err).RequeueAfter(refusalRecheck)
	}
	return result.Retry(f.reason,
		"%s cannot be kept in Restate: %v. Check that a NetworkPolicy admits the operator to the admin port", f.name, err)
}

// write returns the step for some writes. isNoted is true if status names what the field declares.
func (f adminField) write(isNoted bool, writes action.List) step {
	switch {
	case len(writes) == 0:
		return step{}
	case !isNoted:
		return blocked(result.Wait(f.reason, "Giving Restate %s. That takes a few seconds", f.name).Requeue())
	}
	// An admin node can lag, and each repeat of a Kafka cluster's change restarts its consumers.
	return blocked(result.KeepStatus().RequeueAfter(fastPollInterval), writes...)
}

// firstToReport prefers a result that writes status, since the other step may wait for that write.
func firstToReport(a, b step) result.Result {
	if a.result.Class == result.Unchanged {
		return result.First(b.result, a.result)
	}
	return result.First(a.result, b.result)
}

// withAdminFailures returns the result of a reconcile in which a write to the admin API may have failed.
func withAdminFailures(reached result.Result, failures Failures) result.Result {
	failure := result.First(explainKafka(failures.Kafka), explainLimits(failures.Limits))
	if failure.Blocks() && (!reached.Blocks() || reached.Class == result.Unchanged) {
		return failure
	}
	return reached
}

// isAdminRefusal reports whether the nodes are well, and only a field that is kept in Restate needs a person.
func isAdminRefusal(reached result.Result) bool {
	return reached.Class == result.Stalled && (reached.Reason == kafkaField.reason || reached.Reason == limitsField.reason)
}

// withUnprovenRemovals keeps the last entries in status until the cluster is ready. A node that has only just started
// lists nothing, and Restate would never be asked again.
func withUnprovenRemovals(
	seen Observed, status v1.RestateClusterStatus, reached result.Result,
) v1.RestateClusterStatus {
	if !reached.Blocks() || !seen.Admin.IsAsked {
		return status
	}
	if len(status.KafkaClusters) == 0 && len(seen.Admin.KafkaClusters) == 0 && KeepsKafka(seen) {
		status.KafkaClusters = seen.Cluster.Status.KafkaClusters
	}
	if len(status.Limits) == 0 && len(seen.Admin.Rules) == 0 {
		status.Limits = seen.Cluster.Status.Limits
	}
	return status
}

// SetKafkaCluster creates a Kafka cluster in Restate, or replaces its properties.
type SetKafkaCluster struct {
	Cluster restate.KafkaCluster
	// Credentials are the values in it that no message may quote.
	Credentials []string
}

// RemoveKafkaCluster removes one, unless a subscription uses it.
type RemoveKafkaCluster struct{ Name string }

// SetRules creates or changes concurrency rules, unless someone else has changed one since it was read.
type SetRules struct{ Rules []restate.Rule }

// RemoveRules removes some, under the same condition.
type RemoveRules struct{ Rules []restate.Rule }

// KafkaInUseError is the failure of a RemoveKafkaCluster whose cluster a subscription uses.
type KafkaInUseError struct {
	Name string
	Err  error
}

func (e *KafkaInUseError) Error() string { return e.Err.Error() }

// Describe implements action.Action.
func (a SetKafkaCluster) Describe() string { return "set the Kafka cluster " + a.Cluster.Name }

// Describe implements action.Action.
func (a RemoveKafkaCluster) Describe() string { return "remove the Kafka cluster " + a.Name }

// Describe implements action.Action.
func (a SetRules) Describe() string { return "set the rules " + patternsOf(a.Rules) }

// Describe implements action.Action.
func (a RemoveRules) Describe() string { return "remove the rules " + patternsOf(a.Rules) }
