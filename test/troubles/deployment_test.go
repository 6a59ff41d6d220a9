//go:build linux

package troubles

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/restate-gitops/restate-operator/api/meta"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func TestAVersionThatRestateCannotReachSaysWhereAndWhy(t *testing.T) {
	t.Parallel()
	container := func(fields string) string {
		return `spec: {template: {spec: {containers: [{name: app, ` + fields + `}]}}}`
	}
	for name, test := range map[string]struct {
		patch string
		says  []string
	}{
		"the wrong port": {
			container(`image: "greeter:1", ports: [{name: restate, containerPort: 9999}], readinessProbe: {tcpSocket: {port: 9080}}`),
			[]string{"port 9999 of the pods", "answer on port 9080"},
		},
		"a server of HTTP/1.1": {
			container(`image: idler, ports: [{containerPort: 9090}], readinessProbe: {tcpSocket: {port: 9090}}`),
			[]string{"useHttp11", "port 9090 of the pods, which is a guess"},
		},
		"the wrong path": {`spec: {restate: {servicePath: /mistyped}}`, []string{"Check spec.restate.servicePath"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := world(t).Service("greeter")
			s.Create(test.patch, `spec: {progressDeadlineSeconds: 2}`)
			message := s.Await(Failed, meta.AdminCallRejected)
			s.Contains(message, append(test.says, fmt.Sprintf("at http://%s.%s.svc", s.Get().Status.Versions[0].Name, s.Name))...)
			s.Contains(s.Kubectl("", "get", "restate"), "Stalled", string(meta.AdminCallRejected))

			s.Change(`spec: {restate: {servicePath: null}}`)
			s.RollOut("greeter:1")
			s.Contains(s.Kubectl("", "get", "restateversions"), "IMAGE", "greeter:1")
		})
	}
}

func TestAVersionWithoutPodsDoesNotBlameRestate(t *testing.T) {
	s := world(t).Service("greeter")
	s.Create(`spec: {replicas: 0}`)
	s.Contains(s.Await(InProgress, meta.NoReplicas), "spec.replicas is 0")
	s.Change(`spec: {replicas: 1}`)
	s.AwaitReady()
	s.Change(`spec: {replicas: 0}`)
	s.Contains(s.Await(Current, meta.Deployed), "spec.replicas is 0")
}

func TestATemplateThatIsTooLargeStallsAtOnce(t *testing.T) {
	s, _ := world(t).Deploy()
	s.Change("%s", s.Image("greeter:2", "LARGE="+strings.Repeat("x", 300<<10)))
	s.Contains(s.Await(Failed, meta.InvalidSpec), "has 300 KiB", "at most 256 KiB")
	s.Greet("v1")
	s.RollOut("greeter:2")
}

func TestALostRegistrationIsToldOf(t *testing.T) {
	s, version := world(t).Deploy()
	id := s.Get().Status.DeploymentID
	s.Admin(http.MethodDelete, "/deployments/"+url.PathEscape(id)+"?force=true", "", nil)
	s.RequestReconcile(s.Ref())
	s.AwaitEvent(meta.RegistrationLost, version, id)
}

func TestAQuotaAndPodSecurityAreNamed(t *testing.T) {
	w := world(t)
	c := w.Cluster()
	w.Kubectl("", "label", "namespace", w.Name, "pod-security.kubernetes.io/enforce=restricted")
	c.Create()
	awaitMessage(c, meta.StatefulSetScaling, "violates PodSecurity")

	// The bed runs no quota controller, and admission goes by the status that one would write.
	w.Kubectl("", "create", "quota", "none", "--hard=pods=0")
	w.Kubectl("", "patch", "quota", "none", "--subresource=status", "-p", `{"status":{"hard":{"pods":"0"},"used":{"pods":"0"}}}`)
	c.Change(`spec: {security: {restrictedPods: true}}`)
	s := w.Service("greeter")
	w.Kubectl("", "label", "namespace", w.Name, "pod-security.kubernetes.io/enforce-")
	s.Create()
	w.Eventually(func() error { return lacks(verdictOf(s.Get()), meta.ReplicaSetScaling, "exceeded quota") })

	w.Kubectl("", "delete", "quota", "none")
	s.AwaitReady()
	c.AwaitReady()
}
