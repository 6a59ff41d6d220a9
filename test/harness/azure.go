//go:build linux

package harness

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/cluster/build"
)

// AzureClientID is the id that the stand-in for Azure gives every identity.
const AzureClientID = "11111111-2222-3333-4444-555555555555"

// AzureFlags turn on Azure Workload Identity.
var AzureFlags = []string{
	"--azure-wi-identity-resource-group-id=/subscriptions/s/resourceGroups/identities",
	"--azure-wi-location=westeurope",
	"--azure-wi-oidc-issuer=https://issuer.example/",
	"--azure-wi-storage-container-id=/subscriptions/s/resourceGroups/g/providers/Microsoft.Storage/storageAccounts/account/blobServices/default/containers/snapshots",
	"--azure-wi-role-definition-id=/subscriptions/s/providers/Microsoft.Authorization/roleDefinitions/00000000-0000-0000-0000-000000000001",
}

// InstallAzureCRDs installs stand-ins for the kinds of Azure Service Operator.
func InstallAzureCRDs(ctx context.Context) error {
	return errors.Join(
		InstallStandInCRD(ctx, build.UserAssignedIdentityKind, "userassignedidentities"),
		InstallStandInCRD(ctx, build.FederatedIdentityCredentialKind, "federatedidentitycredentials"),
		InstallStandInCRD(ctx, build.RoleAssignmentKind, "roleassignments"),
	)
}

// AzureChildren names the cluster's identity, its credential and its role assignment.
func (c *Cluster) AzureChildren() []*unstructured.Unstructured {
	var children []*unstructured.Unstructured
	for i, name := range []string{"restate", "restate", "restate-snapshots"} {
		apiVersion, kind := build.AzureKinds[i].ToAPIVersionAndKind()
		children = append(children, c.Named(apiVersion, kind, name))
	}
	return children
}

// ActAsAzure waits for those three, reports them ready, and exports the client id, as Azure Service Operator does.
func (c *Cluster) ActAsAzure() {
	c.Helper()
	children := c.AzureChildren()
	for _, child := range children {
		ready := fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","status":"True","observedGeneration":%d}]}}`, c.Read(child).GetGeneration())
		c.Must(Bed.Client.Status().Patch(c.Context(), child, client.RawPatch(types.MergePatchType, ready)))
	}
	identity := children[0]
	c.World.Create(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Name: "restate-azure-identity", OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(identity, identity.GroupVersionKind())},
		},
		Data: map[string]string{"clientId": AzureClientID},
	})
}
