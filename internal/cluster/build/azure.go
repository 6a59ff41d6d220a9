package build

import (
	"cmp"
	_ "embed"
	"fmt"
	"regexp"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
	"github.com/restate-gitops/restate-operator/internal/kube/pods"
)

// The kinds of Azure Service Operator.
var (
	managedIdentity = schema.GroupVersion{Group: "managedidentity.azure.com", Version: "v1api20230131"}

	UserAssignedIdentityKind        = managedIdentity.WithKind("UserAssignedIdentity")
	FederatedIdentityCredentialKind = managedIdentity.WithKind("FederatedIdentityCredential")
	RoleAssignmentKind              = schema.GroupVersionKind{
		Group: "authorization.azure.com", Version: "v1api20220401", Kind: "RoleAssignment",
	}

	AzureKinds = []schema.GroupVersionKind{UserAssignedIdentityKind, FederatedIdentityCredentialKind, RoleAssignmentKind}
)

// Azure Service Operator writes the identity's ids into this ConfigMap.
const (
	AzureConfigMap   = "restate-azure-identity"
	AzureClientIDKey = "clientId"
	principalIDKey   = "principalId"
)

const (
	azureAccountAnnotation = "azure.workload.identity/client-id"
	azurePodAnnotation     = "restate.dev/azure-workload-identity-client-id"
	// curlImage replaces the default canary image, which cannot send a PUT or a DELETE.
	curlImage = "curlimages/curl:8.11.1"
)

// AzureContainerID matches the resource id of a blob container. Its groups are the account and the container.
var AzureContainerID = regexp.MustCompile(`(?i)^/subscriptions/[-a-z0-9]+/resourceGroups/[^/]+/providers/` +
	`Microsoft\.Storage/storageAccounts/([a-z0-9]+)/blobServices/default/containers/([-a-z0-9]+)$`)

// AzureSettings say where identities are made, and what they may use. All are set, or none.
type AzureSettings struct {
	ResourceGroupID, Location, OIDCIssuer, StorageContainerID, RoleDefinitionID string
}

// Enabled reports whether the operator manages Azure identities.
func (s AzureSettings) Enabled() bool { return s != AzureSettings{} }

// AzureChildren returns the identity, then the credential by which the ServiceAccount may act as it, and then its role.
func (b Builder) AzureChildren() []*unstructured.Unstructured {
	azure, namespace := b.Settings.Azure, b.Cluster.Name
	inConfigMap := func(key string) map[string]any { return map[string]any{"name": AzureConfigMap, "key": key} }
	identity := map[string]any{
		"azureName": namespace + "-" + v1.ChildName,
		"location":  azure.Location,
		"owner":     map[string]any{"armId": azure.ResourceGroupID},
		"operatorSpec": map[string]any{"configMaps": map[string]any{
			AzureClientIDKey: inConfigMap(AzureClientIDKey),
			principalIDKey:   inConfigMap(principalIDKey),
		}},
	}
	credential := map[string]any{
		"owner":     map[string]any{"name": v1.ChildName},
		"audiences": []any{"api://AzureADTokenExchange"},
		"issuer":    azure.OIDCIssuer,
		"subject":   "system:serviceaccount:" + namespace + ":" + v1.ChildName,
	}
	assignment := map[string]any{
		"owner":                   map[string]any{"armId": azure.StorageContainerID},
		"principalIdFromConfig":   inConfigMap(principalIDKey),
		"principalType":           "ServicePrincipal",
		"roleDefinitionReference": map[string]any{"armId": azure.RoleDefinitionID},
		"conditionVersion":        "2.0",
		"condition":               onlyUnder(namespace + "/"),
	}
	return []*unstructured.Unstructured{
		b.untyped(UserAssignedIdentityKind, v1.ChildName, identity, nil),
		b.untyped(FederatedIdentityCredentialKind, v1.ChildName, credential, nil),
		b.untyped(RoleAssignmentKind, "restate-snapshots", assignment, nil),
	}
}

// onlyUnder returns the condition that confines a role to the blobs under a prefix, since clusters share a container.
// Each of its two clauses says that a request is either none of some actions, or is under the prefix. A listing needs
// a clause of its own, because it names no blob. The prefix is a namespace's name, and so needs no quoting.
func onlyUnder(prefix string) string {
	const blobs = "Microsoft.Storage/storageAccounts/blobServices/containers/blobs"
	is := func(action string) string { return "ActionMatches{'" + blobs + "/" + action + "'}" }
	clause := func(attribute string, actions ...string) string {
		return fmt.Sprintf("((!(%s)) OR (%s StringStartsWith '%s'))", strings.Join(actions, ") AND !("), attribute, prefix)
	}
	const listing = "SubOperationMatches{'Blob.List'}"
	onBlobs := clause("@Resource["+blobs+":path]",
		is("read")+" AND NOT "+listing, is("write"), is("add/action"), is("delete"))
	onListings := clause("@Request["+blobs+":prefix]", is("read")+" AND "+listing)
	return onBlobs + " AND " + onListings
}

// azureLabels have the webhook of AKS give a pod its token.
func (b Builder) azureLabels() map[string]string {
	if !b.Cluster.Spec.Security.AzureWorkloadIdentity {
		return nil
	}
	return map[string]string{"azure.workload.identity/use": "true"}
}

// AzureClientIDOfPods returns the identity that a StatefulSet's pods were set up with, or "".
func AzureClientIDOfPods(set *appsv1.StatefulSet) string {
	return set.Spec.Template.Annotations[azurePodAnnotation]
}

// AzureClientIDOfAccount returns the identity that a ServiceAccount names, or "".
func AzureClientIDOfAccount(account *corev1.ServiceAccount) string {
	return account.Annotations[azureAccountAnnotation]
}

//go:embed azure_canary.sh
var azureCanaryScript string

// AzureCanary returns the Job that shows that new pods can list, write and delete the cluster's blobs.
func (b Builder) AzureCanary() *batchv1.Job {
	azure := b.Settings.Azure
	identity := b.AzureClientID + " " + azure.RoleDefinitionID + " " + azure.StorageContainerID
	job := b.canary(AzureCanaryName, identity, "sh", "-c", pods.Literal(azureCanaryScript))
	// The script tries for 11 minutes, since a new role takes up to 10 to reach the storage.
	job.Spec.ActiveDeadlineSeconds = new(int64(900))
	pod := &job.Spec.Template
	pod.Labels = inherit.Merge(pod.Labels, b.azureLabels())

	container := &pod.Spec.Containers[0]
	if container.Image == DefaultCanaryImage {
		container.Image = curlImage
	}
	container.Image = cmp.Or(b.Settings.AzureCanaryImage, container.Image)
	container.TerminationMessagePolicy = corev1.TerminationMessageFallbackToLogsOnError
	containerURL := AzureContainerID.ReplaceAllString(azure.StorageContainerID, "https://$1.blob.core.windows.net/$2")
	container.Env = []corev1.EnvVar{
		{Name: "EXPECTED_CLIENT_ID", Value: b.AzureClientID},
		{Name: "CONTAINER_URL", Value: containerURL},
		{Name: "BLOB_PREFIX", Value: b.Cluster.Name + "/"},
		{Name: "TRY_FOR_SECONDS", Value: "660"},
	}
	return job
}
