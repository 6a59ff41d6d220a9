package decide

import (
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

func TestAwaitAssociation(t *testing.T) {
	condition := func(conditionType, status, reason, message string) map[string]any {
		return map[string]any{
			"type": conditionType, "status": status, "reason": reason, "message": message,
			"lastTransitionTime": now.Format(time.RFC3339),
		}
	}
	synced, unsynced := condition("ACK.ResourceSynced", "True", "", ""), condition("ACK.ResourceSynced", "False", "throttled", "Resource not synced")

	for name, test := range map[string]struct {
		conditions []any
		// roleChanged is when the role has changed, relative to ACK's last sync.
		roleChanged time.Duration
		class       result.Class
		says        string
	}{
		"it is synced":              {conditions: []any{synced}},
		"the cause is the reason":   {conditions: []any{unsynced}, class: result.Waiting, says: "throttled"},
		"a fault that ACK retries":  {conditions: []any{unsynced, condition("ACK.Recoverable", "True", "", "AccessDenied")}, class: result.Waiting, says: "AccessDenied"},
		"a fault that it gives up":  {conditions: []any{unsynced, condition("ACK.Terminal", "True", "", "no such role")}, class: result.Stalled, says: "no such role"},
		"a sync of the former role": {conditions: []any{synced}, roleChanged: time.Second, class: result.Waiting},
		"a sync of the new one":     {conditions: []any{synced}, roleChanged: -time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			seen := observe()
			association, _ := seen.Builder().PodIdentityAssociation()
			association.Object["status"] = map[string]any{"conditions": test.conditions}
			seen.Children = append(seen.Children, association, seen.Builder().AWSCanary())
			if test.roleChanged != 0 {
				seen.Cluster.Spec.Security.AWSPodIdentityAssociationRoleARN = "other"
				association.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: meta.Operator, Time: &metav1.Time{Time: now.Add(test.roleChanged)}}})
			}
			if got := awaitAssociation(seen, association); got.Class != test.class || !strings.Contains(got.Message, test.says) {
				t.Errorf("got %+v", got)
			}
		})
	}
}

func TestAGoogleIdentityNeedsConfigConnector(t *testing.T) {
	checkSteps(t, ensureGCPIdentity, map[string]stepCase{"its CRD is missing": {given(func(seen *Observed) {
		seen.Settings.GCPWorkloadIdentity = true
		seen.Cluster.Spec.Security.ServiceAccountAnnotations = map[string]string{build.GoogleAccountAnnotation: "a@p.iam.gserviceaccount.com"}
		seen.Unavailable = map[schema.GroupVersionKind]error{build.IAMPolicyMemberKind: result.Missing(meta.APINotInstalled, "")}
	}), "", meta.IAMPolicyMemberCRDNotFound}})
}
