package decide

import (
	"errors"
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

func withPassword(password string) trait {
	return func(seen *Observed) {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{UID: "secret"}, Data: map[string][]byte{"password": []byte(password)}}
		seen.Admin.Secrets = map[string]*corev1.Secret{"kafka": secret}
	}
}

// withKafka declares the Kafka cluster main, which Restate has as it would show it.
func withKafka(seen *Observed) {
	seen.Cluster.Spec.KafkaClusters = []v1.KafkaCluster{{
		Name: "main", Brokers: []string{"a:9092", "b:9092"}, Properties: map[string]string{"sasl.username": "restate"},
		Credentials: []v1.KafkaCredential{{Property: "sasl.password", SecretKey: v1.SecretKey{SecretName: "kafka", Key: "password"}}},
	}}
	seen.Cluster.Status.KafkaClusters = []v1.KafkaClusterStatus{{Name: "main"}}
	seen.Admin.IsAsked = true
	withPassword("first")(seen)
	set, _ := setKafkaCluster(*seen, seen.Cluster.Spec.KafkaClusters[0])
	maps.Copy(set.Cluster.Properties, map[string]string{"sasl.username": restate.Masked, "sasl.password": restate.Masked})
	seen.Admin.KafkaClusters = []restate.KafkaCluster{set.Cluster, {Name: "by-hand"}}
}

func TestKafkaClustersFollowTheSpec(t *testing.T) {
	const sets = "set the Kafka cluster main, event KafkaConfigured"
	undeclared := func(seen *Observed) { seen.Cluster.Spec.KafkaClusters = nil }
	tooOld := func(seen *Observed) { seen.Admin.Server.Version = "1.6.2" }
	for name, test := range map[string]struct {
		given      []trait
		does, says string
	}{
		"nothing is written at rest":               {},
		"a line break after the password is none":  {given: given(withPassword("first\r\n"))},
		"a new password is sent":                   {given: given(withPassword("second")), does: sets},
		"so is a new name, which Restate masks":    {given: given(func(seen *Observed) { seen.Cluster.Spec.KafkaClusters[0].Properties["sasl.username"] = "new" }), does: sets},
		"a change by hand is put back":             {given: given(func(seen *Observed) { seen.Admin.KafkaClusters[0].Properties["debug"] = "all" }), does: sets},
		"only the operator's own is removed":       {given: given(undeclared), does: "confirm, remove the Kafka cluster main, event KafkaConfigured"},
		"an empty password is not sent":            {given: given(withPassword("\n")), says: `no text under the key "password"`},
		"a failed read changes nothing":            {given: given(undeclared, func(seen *Observed) { seen.Admin.KafkaErr = errors.New("timeout") }), says: "timeout"},
		"an old Restate is reported":               {given: given(tooOld), says: "needs Restate 1.7 or later"},
		"and is healed by removing the field":      {given: given(tooOld, undeclared)},
		"a closed admin port is reported":          {given: given(func(seen *Observed) { seen.Cluster.Spec.Security.AllowOperatorAccessToAdmin = new(false) }), says: "allowOperatorAccessToAdmin"},
		"a drill is given none":                    {given: given(withPassword("second"), func(seen *Observed) { seen.Cluster.Spec.Restore = &v1.Restore{Isolated: true} })},
		"status names one before it is first sent": {given: given(withPassword("second"), func(seen *Observed) { seen.Cluster.Status.KafkaClusters = nil }), says: "Giving Restate"},
	} {
		t.Run(name, func(t *testing.T) {
			next, _ := decideKafka(observe(append(given(withKafka), test.given...)...))
			does, says := describeActions(next.actions), next.result.Message
			if does != test.does || !strings.Contains(says, test.says) || (says == "") != (test.says == "") {
				t.Errorf("it does %q and says %q, want %q and %q", does, says, test.does, test.says)
			}
		})
	}
}

// RestateDeployments wait for a cluster that gives any other reason.
func TestAMissingKafkaSecretHasTheReasonThatLetsDeploymentsRollOut(t *testing.T) {
	next, statuses := decideKafka(observe(withKafka, func(seen *Observed) {
		seen.Admin.SecretErrs = map[string]error{"kafka": result.Missing(meta.SecretNotFound, "it does not exist")}
	}))
	if next.result.Reason != meta.KafkaNotConfigured || statuses[0].UpToDate {
		t.Errorf("got %+v and %+v", next.result, statuses)
	}
}

func TestARemovalThatOnlyAnEmptyListShowsCountsOnceTheClusterIsReady(t *testing.T) {
	seen := observe(withKafka, func(seen *Observed) {
		seen.Cluster.Spec.KafkaClusters, seen.Admin.KafkaClusters = nil, nil
		seen.Cluster.Status.Limits = []v1.LimitStatus{{Pattern: "*"}}
	})
	for want, reached := range []result.Result{{}, result.Wait(meta.NodesRolling, "a node restarts")} {
		status := Report(seen, Plan{result: reached}, Failures{}).Status
		if len(status.KafkaClusters) != want || len(status.Limits) != want {
			t.Errorf("with %+v, status has %v and %v", reached, status.KafkaClusters, status.Limits)
		}
	}
}

func TestARefusedKafkaClusterNeitherHoldsUpAnotherNorIsSentEverySecond(t *testing.T) {
	seen := observe(withKafka, withPassword("second"), func(seen *Observed) {
		seen.Cluster.Spec.KafkaClusters = append(seen.Cluster.Spec.KafkaClusters, v1.KafkaCluster{Name: "other"})
	})
	next, _ := decideKafka(seen)
	if lists := splitAfterEvents(next.actions); len(lists) != 2 {
		t.Errorf("the calls are %v, want a list for each Kafka cluster", lists)
	}
	refused := Report(seen, Plan{}, Failures{Kafka: &restate.RejectedError{Status: 400}}).Result
	if refused.After != refusalRecheck {
		t.Errorf("it is sent again after %v", refused.After)
	}
}
