//go:build linux

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/runtime/conditions"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// analyse rolls out a second version, and sends it five invocations while its window is open.
func analyse(s *Service, handler string, env ...string) (v2 string) {
	s.Helper()
	s.Change("%s", s.Image("greeter:2", env...))
	s.Await(InProgress, meta.Analyzing)
	sendFive(s, handler)
	return s.Get().Status.Rollout.Version
}

func sendFive(s *Service, handler string) {
	s.Helper()
	for range 5 {
		_, err := s.Restate.Send(s.Context(), s.Handler+"/"+handler, "")
		s.Must(err)
	}
}

func TestAVersionThatHangsNeverPassesAndIsRolledBackOnceItIsStuck(t *testing.T) {
	// Invocations of greet hang before they are pinned, and those of charge in their first step.
	for _, handler := range []string{"greet", "charge"} {
		t.Run(handler, func(t *testing.T) {
			s, v1 := world(t).Deploy(`spec: {restate: {deletePolicy: force}, rollout: {analysis: {window: 1h, minInvocations: 5}}}`)
			v2 := analyse(s, handler, "HANGS=1")
			s.Contains(s.Plugin(0, "", "cancel", "rsd/"+s.Object, "--all", "-y"), "5 invocations asked to cancel")
			s.Change(`spec: {progressDeadlineSeconds: 1, rollout: {analysis: {window: 1s}}}`)
			s.Contains(s.Await(Failed, meta.Analyzing), "No progress within", "none of its invocations has ended")
			s.AwaitVersion(v2, v1beta1.VersionLatest, "")
			s.AwaitVersion(v1, v1beta1.VersionDraining, meta.HeldByAnalysis)

			// The SDK ends an invocation that is cancelled in a step, so these are the ones that get stuck.
			sendFive(s, handler)
			s.Change(`spec: {rollout: {analysis: {stuckAfter: 2s}}}`)
			s.Contains(s.Await(Failed, meta.RolledBack), "had shown nothing for 2s")
			s.AwaitVersion(v1, v1beta1.VersionLatest, "")
			evidence := s.Get().Status.Analysis
			s.Equal("the evidence", []any{evidence.Version, evidence.Verdict, evidence.Invocations.Total, evidence.Invocations.Progressed},
				[]any{v2, v1beta1.VerdictFailed, int64(10), int64(0)})
		})
	}
}

func TestDeclinedCardsFailAVersionOnlyUntilTheirCodeIsIgnored(t *testing.T) {
	s, _ := world(t).Deploy(`spec: {rollout: {analysis: {window: 1h, minInvocations: 5, ignoreErrorCodes: [40, 404]}}}`)
	v2 := analyse(s, "greet", "DECLINES=1")
	s.Contains(s.Await(Failed, meta.RolledBack), "5 of its 5")

	s.Change(`spec: {rollout: {analysis: {ignoreErrorCodes: [404, 402]}}}`)
	analyse(s, "greet", "DECLINES=1")
	s.AwaitRows(s.Restate, fmt.Sprintf("SELECT CAST(count(*) AS VARCHAR) AS n FROM sys_invocation WHERE target_service_name = '%s' AND status = 'completed'", s.Handler),
		map[string]string{"n": "10"})
	s.Change(`spec: {rollout: {analysis: {window: 1s}}}`)
	s.Equal("the version that is ready", s.AwaitReady(), v2)
	evidence := s.Get().Status.Analysis
	s.Equal("the verdict", evidence.Verdict, v1beta1.VerdictPassed)
	s.Equal("the failing invocations", evidence.Invocations.Failing, int64(0))
	s.Equal("whether it has judged the declined ones", evidence.Invocations.Progressed >= 5, true)
}

func TestAVersionThatIsOnlySlowIsRolledBackByAQuery(t *testing.T) {
	s, v1 := world(t).Deploy(`spec: {rollout: {analysis: {window: 1h}}}`)
	v2 := analyse(s, "greet", "SLOW=300ms", "METRICS=1")
	var pods corev1.PodList
	s.Must(Bed.Client.List(t.Context(), &pods, client.InNamespace(s.Name), client.MatchingLabels(s.ReplicaSet(v2).Spec.Selector.MatchLabels)))
	pod := pods.Items[0]
	server := s.StartPrometheus([]Target{{Targets: []string{pod.Status.PodIP + ":9090"}, Labels: map[string]string{"pod": pod.Name}}}, nil, "")
	check := func(metric string, limit float64) string {
		return fmt.Sprintf(`checks: [{name: latency, prometheus: {url: %q, interval: 1s, max: %v, query: '%s{pod=~"$(RESTATE_VERSION)-.*"}'}}]`, server, limit, metric)
	}

	s.Change(`spec: {progressDeadlineSeconds: 1, rollout: {analysis: {window: 1s, %s}}}`, check("mistyped_seconds", 0.1))
	s.Contains(s.Await(Failed, meta.Analyzing), "No progress within", "latency", "has no data")
	s.AwaitVersion(v1, v1beta1.VersionDraining, meta.HeldByAnalysis)

	s.Change(`spec: {progressDeadlineSeconds: 600, rollout: {analysis: {window: 1h, %s}}}`, check("greet_duration_seconds", 0.1))
	s.Contains(s.Await(Failed, meta.RolledBack), "the check latency failed", "above the max of 0.1")
	s.AwaitVersion(v1, v1beta1.VersionLatest, "")
	s.Contains(s.Plugin(1, "", "status", "rsd/"+s.Object), "Check latency: Failed. Its value is")

	s.Change(`spec: {rollout: {analysis: {window: 1s, %s}}}`, check("greet_duration_seconds", 60))
	s.Equal("the version that is ready", s.AwaitReady(), v2)
	s.Equal("the verdict of the check", s.Get().Status.Analysis.Checks[0].Verdict, v1beta1.VerdictPassed)
}

func TestAQueryIsNotSentToALinkLocalAddress(t *testing.T) {
	s, _ := world(t).Deploy(`spec: {rollout: {analysis: {window: 1s, checks: [{name: probe, prometheus: {url: "http://169.254.0.1", query: up, min: 1}}]}}}`)
	s.Change("%s", s.Image("greeter:2"))
	Await(s.World, s.Object, func(d *v1beta1.RestateDeployment) bool {
		return strings.Contains(conditions.GetMessage(d, meta.ReadyCondition), "--allow-link-local-admin-urls")
	})
}

func TestAJobJudgesAVersionThatServes(t *testing.T) {
	job := func(script string) string {
		return fmt.Sprintf(`spec: {rollout: {analysis: {window: 1s, checks: [{name: orders, job: {spec: {backoffLimit: 0,
  template: {spec: {containers: [{name: test, image: alpine, command: [sh, -c, %q]}]}}}}}]}}}`, script)
	}
	s, v1 := world(t).Deploy(job(`echo "no order arrives at $RESTATE_VERSION" && false`))
	s.Change("%s", s.Image("greeter:2"))
	s.Contains(s.Await(Failed, meta.RolledBack), "the check orders failed", "BackoffLimitExceeded")
	s.AwaitVersion(v1, v1beta1.VersionLatest, "")
	v2 := s.Get().Status.Rollout.Version
	s.Contains(s.Plugin(0, "", "logs", "rsd/"+s.Object, "--gate", "orders"), "no order arrives at "+v2)

	s.Change("%s", job("true"))
	s.Equal("the version that is ready", s.AwaitReady(), v2)
	s.Contains(s.Get().Status.Analysis.Checks[0].Message, "has succeeded")
}

func TestTheBacklogCountsRunningAndDueWorkAndNoDelayedCall(t *testing.T) {
	s, v1 := world(t).Deploy(`spec: {restate: {deletePolicy: force}}`)
	s.Hold()
	s.RollOut("greeter:2")
	s.Hold()
	s.Must(bed.FetchJSON(t.Context(), http.MethodPost, s.Restate.Ingress()+"/"+s.Handler+"/greet/send?delay=1h", "", new(struct{})))
	for range 2 {
		_, err := s.Restate.Send(t.Context(), s.Handler+"/work", `"http://127.0.0.1:1"`)
		s.Must(err)
	}
	const backlog = "restate_operator_service_backlog"
	s.Equal("the backlog before it is asked for", s.Metric(backlog, s.Handler), 0.0)

	s.Change(`spec: {restate: {publishBacklog: true}}`)
	s.AwaitMetric(1, backlog, s.Handler, `state="running"`)
	s.Equal("the backlog, without the work of "+v1, s.Metric(backlog, s.Handler), 3.0)
}
