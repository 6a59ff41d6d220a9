package decide

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

const clientID = "11111111-2222-3333-4444-555555555555"

func wantsAzure(seen *Observed) {
	seen.Settings.Azure.Location = "westeurope"
	seen.Cluster.Spec.Security.AzureWorkloadIdentity = true
}

// azureIsReady gives the cluster its three children, each of them ready, and the exported client id.
func azureIsReady(seen *Observed) {
	wantsAzure(seen)
	for _, child := range seen.Builder().AzureChildren() {
		child.SetUID("uid")
		child.SetGeneration(1)
		child.Object["status"] = map[string]any{"conditions": []any{map[string]any{"type": "Ready", "status": "True", "observedGeneration": int64(1)}}}
		seen.Children, seen.Azure.Named = append(seen.Children, child), append(seen.Azure.Named, child)
	}
	seen.Azure.Exported = &corev1.ConfigMap{Data: map[string]string{"clientId": clientID}}
	seen.Azure.Exported.OwnerReferences = []metav1.OwnerReference{{UID: "uid"}}
}

func roleAssignment(change func(*unstructured.Unstructured)) trait {
	return func(seen *Observed) { change(seen.Azure.Named[2].(*unstructured.Unstructured)) }
}

func TestAnAzureIdentity(t *testing.T) {
	const (
		apply = "apply UserAssignedIdentity prod/restate, apply FederatedIdentityCredential prod/restate, apply RoleAssignment prod/restate-snapshots"
		waits = meta.AzureIdentityNotReady
	)
	changed := roleAssignment(func(child *unstructured.Unstructured) { child.SetGeneration(2) })
	inUse := func(seen *Observed) {
		builder := seen.Builder()
		seen.Children = append(seen.Children, builder.ServiceAccount())
		seen.StatefulSet.Spec.Template = builder.StatefulSet().Spec.Template
	}
	checkSteps(t, ensureAzureIdentity, map[string]stepCase{
		"it is made":                             {given(wantsAzure), apply, waits},
		"it is ready":                            {given(azureIsReady), apply, ""},
		"Azure has not seen the last change":     {given(azureIsReady, changed), apply, waits},
		"pods that have it do not wait for that": {given(azureIsReady, inUse, changed), apply, ""},
		"someone else has made the ConfigMap":    {given(azureIsReady, func(seen *Observed) { seen.Azure.Exported.OwnerReferences = nil }), apply, waits},
		"the id is no GUID":                      {given(azureIsReady, func(seen *Observed) { seen.Azure.Exported.Data["clientId"] = "$(id)" }), apply, waits},
		"a child is someone else's": {
			given(azureIsReady, roleAssignment(func(child *unstructured.Unstructured) { child.SetOwnerReferences(nil) })), "", meta.AzureIdentityConflict,
		},
		"a CRD is missing": {given(wantsAzure, func(seen *Observed) {
			seen.Unavailable = map[schema.GroupVersionKind]error{build.RoleAssignmentKind: result.Missing(meta.APINotInstalled, "")}
		}), "", meta.AzureIdentityCRDNotFound},
		"it is turned off": {
			given(azureIsReady, func(seen *Observed) { seen.Cluster.Spec.Security.AzureWorkloadIdentity = false }),
			"delete RoleAssignment prod/restate-snapshots, delete FederatedIdentityCredential prod/restate, delete UserAssignedIdentity prod/restate", "",
		},
	})

	if got := observe(azureIsReady, inUse, changed).Builder().AzureClientID; got != clientID {
		t.Errorf("while Azure is busy, the pods get the client id %q", got)
	}
	refusal := roleAssignment(func(child *unstructured.Unstructured) {
		child.Object["status"] = map[string]any{"conditions": []any{map[string]any{"type": "Ready", "status": "False", "severity": "Error"}}}
	})
	if got := ensureAzureIdentity(observe(azureIsReady, refusal)).result; got.Class != result.Stalled {
		t.Errorf("a refusal by Azure gives %+v", got)
	}
	status, _ := observedStatus(observe(azureIsReady, inUse, refusal))
	if !apimeta.IsStatusConditionFalse(status.Conditions, meta.AzureIdentityReadyCondition) {
		t.Errorf("a refusal beside running pods gives the conditions %+v", status.Conditions)
	}
}
