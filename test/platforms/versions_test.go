//go:build linux

package platforms

import (
	"fmt"
	"net/http"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func TestOlderServersRollOutDrainAndRollBack(t *testing.T) {
	t.Parallel()
	for version, options := range map[string]func(*Service){
		"1.5.3": stallOnNewerOptions, "1.6.2": useNewerOptions, "1.7.12": useNewerOptions,
	} {
		t.Run(version, func(t *testing.T) {
			c := world(t).Cluster()
			c.Create(fmt.Sprintf(`spec: {compute: {image: "restatedev/restate:%s"}}`, version))
			s := c.Service("greeter")
			s.Restate = c.Restate
			s.Create()
			v1, invocation := s.AwaitReady(), s.Hold()
			id := s.Get().Status.DeploymentID

			// A removed handler is a breaking change. Under a 2.x Rust operator, 1.5 takes it without being asked to.
			s.Change(`spec: {restate: {allowBreakingChanges: %t}}`, version != "1.5.3")
			s.RollOut("greeter:2", "NEVER_NAPS=1")
			s.Greet("v2")
			s.AwaitVersion(v1, v1beta1.VersionDraining, meta.HeldByInvocations)
			s.Release(invocation, "v1")
			s.AwaitPods(v1, 0)

			s.Admin(http.MethodPatch, "/services/"+s.Handler, `{"public": false}`, nil)
			s.Equal("the version after a rollback", s.RollOut("greeter:1"), v1)
			s.Equal("its id", s.Get().Status.DeploymentID, id)
			s.Equal("whether it is public", s.IsPublic(), false)
			s.Admin(http.MethodPatch, "/services/"+s.Handler, `{"public": true}`, nil)
			s.Greet("v1")

			options(s)
			s.Delete(s.Ref(), metav1.DeletePropagationBackground)
			s.AwaitGone()
			s.ExpectRegistered()
		})
	}
}

const (
	analysis = `spec: {rollout: {analysis: {window: 1h, minInvocations: 1}}}`
	moving   = `spec: {restate: {moveInvocations: {after: 1s}}}`
)

func stallOnNewerOptions(s *Service) {
	s.Change("%s", moving)
	s.Contains(s.Await(Failed, meta.Unsupported), "moveInvocations needs Restate 1.6", "runs 1.5.3")
	registered := s.Registered()
	s.Change("%s", s.YAML(s.Merge(`{kind: RestateDeployment}`, analysis, s.Image("greeter:3"))))
	s.Contains(s.Await(Failed, meta.Unsupported), "analysis needs Restate 1.6")
	s.ExpectRegistered(registered...)
	s.Greet("v1")
	s.Change(`spec: {rollout: null, restate: {moveInvocations: null}}`)
	s.AwaitReady()
	s.Greet("v3")
}

func useNewerOptions(s *Service) {
	old, invocation := s.RollOut("greeter:1", "SUSPENDS=1"), s.Hold()
	s.AwaitSuspended(invocation, s.Get().Status.DeploymentID)
	s.Change("%s", moving)
	s.RollOut("greeter:3", "SUSPENDS=1")
	s.AwaitPods(old, 0)
	result, err := s.Restate.Release(s.Context(), s.Handler, invocation)
	s.Must(err)
	s.Equal("the moved invocation", result, "began on v1, ended on v3")

	s.Change("%s", s.YAML(s.Merge(`{kind: RestateDeployment}`, analysis, s.Image("greeter:2", "THROWS=1"))))
	s.Await(InProgress, meta.Analyzing)
	failing, err := s.Restate.Send(s.Context(), s.Handler+"/charge", "")
	s.Must(err)
	s.Await(Failed, meta.RolledBack)
	s.Admin(http.MethodPatch, "/invocations/"+failing+"/kill", "", nil)
}
