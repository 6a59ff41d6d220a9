package decide

import (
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
		if synced, message := conditionOf(seen.live(association), "ACK.ResourceSynced"); !synced {
			return blocked(result.Wait(meta.PodIdentityAssociationNotSynced,
				"The PodIdentityAssociation is not synced with AWS. %s", message))
		}
		return runCanary(seen, canary{
			job: builder.AWSCanary(), proofVolume: "eks-pod-identity-token",
			pending: meta.PodIdentityAssociationCanaryPending, failed: meta.PodIdentityAssociationCanaryFailed,
		})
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
	if isOurs && (live.GetDeletionTimestamp() != nil || boundAccount(live) != boundAccount(member)) {
		replacing := result.Wait(meta.IAMPolicyMemberNotReady,
			"Replacing the IAMPolicyMember, because the Google service account changed")
		return blocked(replacing, action.Delete{Object: live})
	}
	return ensureOptional(seen, member, true).then(func() step {
		if ready, message := conditionOf(live, meta.ReadyCondition); !ready {
			return blocked(result.Wait(meta.IAMPolicyMemberNotReady, "The IAMPolicyMember is not ready. %s", message))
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

func boundAccount(member kube.Object) string {
	content := member.(*unstructured.Unstructured).Object
	account, _, _ := unstructured.NestedString(content, "spec", "resourceRef", "external")
	return account
}

// conditionOf reads a condition of another controller's object, which may be nil. One about an older
// generation does not hold.
func conditionOf(object kube.Object, conditionType string) (holds bool, message string) {
	untyped, exists := object.(*unstructured.Unstructured)
	if !exists {
		return false, ""
	}
	observed, found, _ := unstructured.NestedInt64(untyped.Object, "status", "observedGeneration")
	if found && observed != untyped.GetGeneration() {
		return false, ""
	}
	all, _, _ := unstructured.NestedSlice(untyped.Object, "status", "conditions")
	for _, item := range all {
		if fields, _ := item.(map[string]any); fields["type"] == conditionType {
			message, _ = fields["message"].(string)
			return fields["status"] == string(metav1.ConditionTrue), message
		}
	}
	return false, ""
}
