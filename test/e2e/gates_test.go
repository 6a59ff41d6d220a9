//go:build linux

package e2e

import (
	"fmt"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// smokeTest is a gate that connects to the version, and then runs a command.
func smokeTest(then string) string {
	return fmt.Sprintf(`spec: {rollout: {gates: [{name: smoke, job: {spec: {backoffLimit: 0, template: {spec: {containers: [{name: test, image: alpine,
  command: [bash, -c, 'IFS=:/ read -r _ _ _ host port _ <<<$RESTATE_VERSION_URL; : </dev/tcp/$host/${port:-80} && %s']}]}}}}}]}}`, then)
}

func gateJobs(s *Service) int {
	s.Helper()
	var jobs batchv1.JobList
	s.Must(Bed.Client.List(s.Context(), &jobs, client.InNamespace(s.Name)))
	return len(jobs.Items)
}

func TestAJobGateHoldsAVersionBack(t *testing.T) {
	s, v1 := world(t).Deploy()
	s.Change("%s", s.YAML(s.Manifest(s.Image("greeter:2"), smokeTest("echo the answer is wrong >/dev/termination-log && false"))))
	s.Contains(s.Await(Failed, meta.GateFailed), "smoke", "BackoffLimitExceeded")
	v2 := s.Get().Status.Rollout.Version
	s.ExpectRegistered(v1)
	s.Greet("v1")
	s.Contains(s.Plugin(1, "", "why", "restatedeployment/"+s.Object), "GateFailed", "retry")
	s.RequestReconcile(s.Ref())
	s.Equal("the Jobs of a failed gate", gateJobs(s), 1)

	s.Change("%s", smokeTest("true"))
	s.Equal("the version", s.AwaitReady(), v2)
	s.Greet("v2")
	s.AwaitEvent(meta.GatePassed, v2, "smoke")
	s.Equal("status.rollout", s.Get().Status.Rollout, (*v1beta1.RolloutStatus)(nil))

	s.Change("%s", smokeTest("false"))
	s.Equal("the version that has served before", s.RollOut("greeter:1"), v1)
	s.Equal("the Jobs after a rollback", gateJobs(s), 2)
}

func TestAnApprovalNamesItsVersion(t *testing.T) {
	s, v1 := world(t).Deploy()
	s.Change(`spec: {rollout: {gates: [{name: release, approval: {}}]}}`)
	s.Equal("the version that serves already", s.AwaitReady(), v1)

	awaited := func(image string) string {
		s.Change("%s", s.Image(image))
		s.Await(InProgress, meta.AwaitingApproval)
		return s.Get().Status.Rollout.Version
	}
	v2 := awaited("greeter:2")
	s.ExpectRegistered(v1)
	s.AwaitMetric(1, "restate_operator_rollout_phase", s.Name, "AwaitingApproval")
	s.Contains(s.Plugin(0, "", "approve", "restatedeployment/"+s.Object), v2)
	s.Equal("the version that the plugin approved", s.AwaitReady(), v2)

	v3 := awaited("greeter:3")
	s.Greet("v2")
	s.Change(`spec: {rollout: {gates: [{name: release, approval: {version: %s}}]}}`, v3)
	s.Equal("the version that Git approved", s.AwaitReady(), v3)
}
