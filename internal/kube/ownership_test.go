package kube

import (
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAClaimCoversWhatEachManagerHasSetUnderItsPath(t *testing.T) {
	policy := &networkingv1.NetworkPolicy{}
	policy.ManagedFields = []metav1.ManagedFieldsEntry{
		{Manager: "backup-tool", FieldsV1: metav1.NewFieldsV1(`{"f:metadata":{"f:labels":{}},"f:spec":{"f:ingress":{}}}`)},
		{Manager: "kubectl-edit", FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:egress":{}}}`)},
	}

	claimed := string(Claim(policy, []string{"spec"}).FieldsV1.GetRawBytes())

	if want := `{"f:spec":{"f:egress":{},"f:ingress":{}}}`; claimed != want {
		t.Errorf("claims %s, want %s", claimed, want)
	}
}
