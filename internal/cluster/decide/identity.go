package decide

import (
	"cmp"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// ensureAWSIdentity holds the pods back until new ones get credentials, which are injected only at creation.
func ensureAWSIdentity(seen Observed) step {
	if seen.Settings.EKSCluster == "" {
		return step{}
	}
	builder := seen.Builder()
	association, wanted := builder.PodIdentityAssociation()
	return ensureOptional(seen, association, wanted).then(func() step {
		if !wanted {
			return do(deleteIfOwned(seen, builder.AWSCanary())...)
		}
		if waiting := awaitAssociation(seen, association); waiting.Blocks() {
			return blocked(waiting)
		}
		return runCanary(seen, canary{
			job: builder.AWSCanary(), proofVolume: "eks-pod-identity-token",
			pending: meta.PodIdentityAssociationCanaryPending, failed: meta.PodIdentityAssociationCanaryFailed,
		})
	})
}

// awaitAssociation blocks until ACK has taken the PodIdentityAssociation to AWS.
func awaitAssociation(seen Observed, association kube.Object) result.Result {
	live, name := seen.live(association), kube.Describe(association)
	if terminal := conditionOf(live, "ACK.Terminal"); terminal.holds {
		return result.Stall(meta.PodIdentityAssociationNotSynced,
			"AWS refuses %s: %s. Correct spec.security.awsPodIdentityAssociationRoleArn, or the role", name, terminal.message)
	}
	synced, recoverable := conditionOf(live, "ACK.ResourceSynced"), conditionOf(live, "ACK.Recoverable")
	if synced.holds && !predatesRole(seen, live, synced) {
		return result.Result{}
	}
	waiting := result.Wait(meta.PodIdentityAssociationNotSynced, "%s is not synced with AWS", name)
	// ACK gives this condition a fixed message, and the cause as its reason.
	switch cause := cmp.Or(synced.reason, synced.message); {
	case recoverable.holds:
		waiting.Message += ": " + recoverable.message
	case !synced.holds && cause != "":
		waiting.Message += ": " + cause
	}
	waiting.Message += ". If that lasts, read the log of ACK's EKS controller, and check its permissions"
	return waiting
}

// predatesRole reports whether ACK has last synced an association before its role was changed. ACK notes no
// generation, but renews the condition's time with each sync.
func predatesRole(seen Observed, association kube.Object, synced foreignCondition) bool {
	next := seen.Builder().AWSCanary()
	checked, wanted := seen.live(next), next.Annotations[meta.IdentityAnnotation]
	if checked == nil || cmp.Or(checked.GetAnnotations()[meta.IdentityAnnotation], wanted) == wanted {
		// The role has not changed since the last canary. ACK does not sync for a change of labels.
		return false
	}
	return slices.ContainsFunc(association.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Manager == meta.Operator && entry.Time != nil &&
			!synced.since.IsZero() && synced.since.Before(entry.Time.Time)
	})
}

func ensureSecurityGroups(seen Observed) step {
	policy, wanted := seen.Builder().SecurityGroupPolicy()
	return ensureOptional(seen, policy, wanted)
}

func ensureGCPIdentity(seen Observed) step {
	if !seen.Settings.GCPWorkloadIdentity {
		return blocked(checkGCPNotDropped(seen))
	}
	builder := seen.Builder()
	member, wanted := builder.IAMPolicyMember()
	if !wanted {
		return do(append(deleteIfOwned(seen, member), deleteIfOwned(seen, builder.GCPCanary())...)...)
	}
	problem := result.AsProblem(seen.Unavailable[build.IAMPolicyMemberKind])
	if problem != nil && problem.Reason == meta.APINotInstalled {
		missing := result.Wait(meta.IAMPolicyMemberCRDNotFound,
			"The IAMPolicyMember API is not installed. Install Config Connector")
		return blocked(missing.RequeueAfter(problem.Recheck))
	}

	// Config Connector forbids any change of the spec.
	live := seen.live(member)
	isOurs := live != nil && kube.Ours(live, member)
	if isOurs && (live.GetDeletionTimestamp() != nil || bindingOf(live) != bindingOf(member)) {
		replacing := result.Wait(meta.IAMPolicyMemberNotReady,
			"Replacing the IAMPolicyMember, because the Google service account or its pool has changed")
		return blocked(replacing, action.Delete{Object: live})
	}
	return ensureOptional(seen, member, true).then(func() step {
		if ready := conditionOf(live, meta.ReadyCondition); !ready.holds {
			return blocked(result.Wait(meta.IAMPolicyMemberNotReady,
				"%s is not ready: %s. If that lasts, read Config Connector's log, and check its permissions",
				kube.Describe(member), cmp.Or(ready.message, "it has no status yet")))
		}
		return runCanary(seen, canary{
			job: builder.GCPCanary(), pending: meta.WorkloadIdentityCanaryPending, failed: meta.WorkloadIdentityCanaryFailed,
		})
	})
}

// checkGCPNotDropped keeps a forgotten flag from restarting the pods. The annotation alone is no mistake,
// since the binding can be made elsewhere.
func checkGCPNotDropped(seen Observed) result.Result {
	live := seen.StatefulSet
	wasBound := live != nil && live.Spec.Template.Annotations[build.GoogleAccountPodAnnotation] != ""
	if wasBound && seen.Cluster.Spec.Security.ServiceAccountAnnotations[build.GoogleAccountAnnotation] != "" {
		return result.Stall(meta.FeatureNotEnabled,
			"The pods were set up with the operator's --gcp-workload-identity, which is now off. "+
				"Turn it on, or remove the annotation %s", build.GoogleAccountAnnotation)
	}
	return result.Result{}
}

// binding is a Google service account, and who may act as it.
type binding struct{ account, actor string }

func bindingOf(member kube.Object) binding {
	content := member.(*unstructured.Unstructured).Object
	account, _, _ := unstructured.NestedString(content, "spec", "resourceRef", "external")
	actor, _, _ := unstructured.NestedString(content, "spec", "member")
	return binding{account: account, actor: actor}
}

// foreignCondition is a condition of another controller's object.
type foreignCondition struct {
	holds           bool
	reason, message string
	// severity is Azure Service Operator's. Error means that it has given up.
	severity string
	since    time.Time
}

// conditionOf reads a condition of an object, which may be nil. One about an older generation does not count.
func conditionOf(object kube.Object, conditionType string) foreignCondition {
	var condition foreignCondition
	untyped, exists := object.(*unstructured.Unstructured)
	if !exists {
		return condition
	}
	observed, found, _ := unstructured.NestedInt64(untyped.Object, "status", "observedGeneration")
	if found && observed != untyped.GetGeneration() {
		return condition
	}
	all, _, _ := unstructured.NestedSlice(untyped.Object, "status", "conditions")
	for _, item := range all {
		fields, _ := item.(map[string]any)
		generation, hasGeneration := fields["observedGeneration"].(int64)
		if fields["type"] == conditionType && (!hasGeneration || generation == untyped.GetGeneration()) {
			condition.severity, _ = fields["severity"].(string)
			condition.holds = fields["status"] == string(metav1.ConditionTrue)
			condition.reason, _ = fields["reason"].(string)
			condition.message, _ = fields["message"].(string)
			since, _ := fields["lastTransitionTime"].(string)
			condition.since, _ = time.Parse(time.RFC3339, since)
		}
	}
	return condition
}
