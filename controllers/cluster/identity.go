package cluster

import (
	"context"
	"errors"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/apply"
	build "github.com/restate-gitops/restate-operator/internal/build/cluster"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/watch"
)

// ensureAWSIdentity holds the pods back until new ones get credentials, which are injected only at creation.
func (p *pass) ensureAWSIdentity(ctx context.Context) (outcome.Outcome, error) {
	if p.settings.EKSCluster == "" {
		return proceed(nil)
	}
	desired, wanted := p.build.PodIdentityAssociation()
	association, err := p.ensureOptional(ctx, desired, wanted)
	if err != nil {
		return proceed(err)
	}
	if !wanted {
		return proceed(p.Writer.Remove(ctx, p.build.AWSCanary()))
	}
	if synced, message := condition(association, "ACK.ResourceSynced"); !synced {
		return outcome.Wait(meta.PodIdentityAssociationNotSynced, "The PodIdentityAssociation is not synced with AWS. %s", message), nil
	}
	return p.runCanary(ctx, canary{
		job: p.build.AWSCanary(), pending: meta.PodIdentityAssociationCanaryPending, failed: meta.PodIdentityAssociationCanaryFailed,
		proofVolume: "eks-pod-identity-token",
	})
}

func (p *pass) ensureSecurityGroups(ctx context.Context) (outcome.Outcome, error) {
	policy, wanted := p.build.SecurityGroupPolicy()
	_, err := p.ensureOptional(ctx, policy, wanted)
	return proceed(err)
}

func (p *pass) ensureGCPIdentity(ctx context.Context) (outcome.Outcome, error) {
	if !p.settings.GCPWorkloadIdentity {
		return p.checkGCPNotDropped(), nil
	}
	desired, wanted := p.build.IAMPolicyMember()
	err := p.Cache.Watch(ctx, p.children(watch.Unstructured(build.IAMPolicyMemberKind)))
	if wanted && errors.Is(err, watch.ErrNotInstalled) {
		return outcome.Wait(meta.IAMPolicyMemberCRDNotFound, "The IAMPolicyMember API is not installed. Install Config Connector").
			Within(watch.RecheckInterval), nil
	}
	// Config Connector forbids any change of the spec.
	live, _ := p.Cache.Lookup(build.IAMPolicyMemberKind, client.ObjectKeyFromObject(desired)).(*unstructured.Unstructured)
	if wanted && live != nil && apply.Ours(live, desired) && (live.GetDeletionTimestamp() != nil || boundAccount(live) != boundAccount(desired)) {
		return outcome.Wait(meta.IAMPolicyMemberNotReady, "Replacing the IAMPolicyMember, because the Google service account changed"),
			p.Writer.Delete(ctx, live, metav1.DeletePropagationBackground)
	}

	member, err := p.ensureOptional(ctx, desired, wanted)
	if err != nil {
		return proceed(err)
	}
	if !wanted {
		return proceed(p.Writer.Remove(ctx, p.build.GCPCanary()))
	}
	if ready, message := condition(member, meta.ReadyCondition); !ready {
		return outcome.Wait(meta.IAMPolicyMemberNotReady, "The IAMPolicyMember is not ready. %s", message), nil
	}
	return p.runCanary(ctx, canary{job: p.build.GCPCanary(), pending: meta.WorkloadIdentityCanaryPending, failed: meta.WorkloadIdentityCanaryFailed})
}

// checkGCPNotDropped keeps a forgotten flag from restarting the pods. The annotation alone is no
// mistake, since the binding can be made elsewhere.
func (p *pass) checkGCPNotDropped() outcome.Outcome {
	nodes := watch.Get[appsv1.StatefulSet](p.Cache, p.Key.Name, v1.ChildName)
	if nodes != nil && nodes.Spec.Template.Annotations[build.GoogleAccountPodAnnotation] != "" &&
		p.Object.Spec.Security.ServiceAccountAnnotations[build.GoogleAccountAnnotation] != "" {
		return outcome.Stall(meta.FeatureNotEnabled,
			"The pods were set up with the operator's --gcp-workload-identity, which is now off. Turn it on, or remove the annotation %s",
			build.GoogleAccountAnnotation)
	}
	return outcome.Outcome{}
}

func boundAccount(member *unstructured.Unstructured) string {
	account, _, _ := unstructured.NestedString(member.Object, "spec", "resourceRef", "external")
	return account
}

// condition reads a condition of another controller's object. One about an older generation does not hold.
func condition(object *unstructured.Unstructured, conditionType string) (holds bool, message string) {
	if seen, found, _ := unstructured.NestedInt64(object.Object, "status", "observedGeneration"); found && seen != object.GetGeneration() {
		return false, ""
	}
	all, _, _ := unstructured.NestedSlice(object.Object, "status", "conditions")
	for _, item := range all {
		if fields, _ := item.(map[string]any); fields["type"] == conditionType {
			message, _ = fields["message"].(string)
			return fields["status"] == string(metav1.ConditionTrue), message
		}
	}
	return false, ""
}
