package build

import (
	"cmp"
	"fmt"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
)

// Kinds of the cloud providers' controllers.
var (
	PodIdentityAssociationKind = schema.GroupVersionKind{
		Group: "eks.services.k8s.aws", Version: "v1alpha1", Kind: "PodIdentityAssociation",
	}
	SecurityGroupPolicyKind = schema.GroupVersionKind{
		Group: "vpcresources.k8s.aws", Version: "v1beta1", Kind: "SecurityGroupPolicy",
	}
	IAMPolicyMemberKind = schema.GroupVersionKind{
		Group: "iam.cnrm.cloud.google.com", Version: "v1beta1", Kind: "IAMPolicyMember",
	}
)

// Names of the canary Jobs, which are also their name labels.
const (
	AWSCanaryName   = "restate-pia-canary"
	GCPCanaryName   = "restate-wi-canary"
	AzureCanaryName = "restate-azure-wi-canary"
)

// GoogleAccountAnnotation names a ServiceAccount's Google service account.
const GoogleAccountAnnotation = "iam.gke.io/gcp-service-account"

// GCPPoolSuffix and a project's id name its workload identity pool.
const GCPPoolSuffix = ".svc.id.goog"

// PodIdentityAssociation returns the binding to the IAM role, and whether it is wanted.
func (b Builder) PodIdentityAssociation() (*unstructured.Unstructured, bool) {
	role := b.Cluster.Spec.Security.AWSPodIdentityAssociationRoleARN
	spec := map[string]any{
		"clusterName":    b.Settings.EKSCluster,
		"namespace":      b.Cluster.Name,
		"serviceAccount": v1.ChildName,
		"roleARN":        role,
	}
	return b.untyped(PodIdentityAssociationKind, v1.ChildName, spec, nil), role != ""
}

// SecurityGroupPolicy returns the pods' security groups, and whether it is wanted.
func (b Builder) SecurityGroupPolicy() (*unstructured.Unstructured, bool) {
	groups := b.Cluster.Spec.Security.AWSPodSecurityGroups
	spec := map[string]any{}
	// Neither call can fail on an empty map.
	_ = unstructured.SetNestedStringMap(spec, b.selector(), "podSelector", "matchLabels")
	_ = unstructured.SetNestedStringSlice(spec, groups, "securityGroups", "groupIds")
	return b.untyped(SecurityGroupPolicyKind, v1.ChildName, spec, nil), len(groups) > 0
}

// GoogleAccount returns the service account that the operator is to bind, or "".
func (b Builder) GoogleAccount() string {
	if !b.Settings.GCPWorkloadIdentity {
		return ""
	}
	return b.Cluster.Spec.Security.ServiceAccountAnnotations[GoogleAccountAnnotation]
}

func googleProject(account string) (string, bool) {
	_, domain, _ := strings.Cut(account, "@")
	return strings.CutSuffix(domain, ".iam.gserviceaccount.com")
}

// IAMPolicyMember returns the binding to the Google service account, and whether it is wanted.
func (b Builder) IAMPolicyMember() (*unstructured.Unstructured, bool) {
	account := b.GoogleAccount()
	project, _ := googleProject(account)
	pool := cmp.Or(b.Settings.GCPPool, project+GCPPoolSuffix)
	return b.untyped(IAMPolicyMemberKind, "restate-workload-identity", map[string]any{
		"member": fmt.Sprintf("serviceAccount:%s[%s/%s]", pool, b.Cluster.Name, v1.ChildName),
		"role":   "roles/iam.workloadIdentityUser",
		"resourceRef": map[string]any{
			// Without this field Config Connector would default it, and then refuse our next apply as a change.
			"apiVersion": IAMPolicyMemberKind.GroupVersion().String(),
			"kind":       "IAMServiceAccount",
			"external":   "projects/" + project + "/serviceAccounts/" + account,
		},
	}, map[string]string{"cnrm.cloud.google.com/project-id": project}), account != ""
}

// AWSCanary returns the Job that shows that new pods get AWS credentials.
func (b Builder) AWSCanary() *batchv1.Job {
	identity := b.Settings.EKSCluster + " " + b.Cluster.Spec.Security.AWSPodIdentityAssociationRoleARN
	return b.canary(AWSCanaryName, identity,
		"grep", "-q", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "/proc/self/environ")
}

// GCPCanary returns the Job that shows that new pods get Google credentials.
func (b Builder) GCPCanary() *batchv1.Job {
	return b.canary(GCPCanaryName, b.GoogleAccount(),
		"wget", "--header", "Metadata-Flavor: Google", "-q", "-O", "/dev/null",
		"http://metadata.google.internal/computeMetadata/v1/instance/service-accounts/default/token")
}

func (b Builder) canary(name, identity string, command ...string) *batchv1.Job {
	container := corev1.Container{Name: "canary", Image: b.Settings.CanaryImage, Command: command}
	return b.job(name, container, map[string]string{meta.IdentityAnnotation: identity})
}

func (b Builder) untyped(
	kind schema.GroupVersionKind, name string, spec map[string]any, annotations map[string]string,
) *unstructured.Unstructured {
	metadata := b.metadata(name, annotations)
	object := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	object.SetGroupVersionKind(kind)
	object.SetNamespace(metadata.Namespace)
	object.SetName(name)
	object.SetLabels(metadata.Labels)
	object.SetAnnotations(metadata.Annotations)
	object.SetOwnerReferences(metadata.OwnerReferences)
	return object
}
