//go:build linux

package upgrade

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// gate has a version that has passed one Job gate, and whose second Job waits for an answer from the test.
// An approval comes after that.
type gate struct {
	*service
	v1, v2 string
	// runs counts the starts of the second Job, and closing answer lets that Job succeed.
	runs   atomic.Int32
	answer chan struct{}
}

func jobGate(name, script string) string {
	container := fmt.Sprintf(`{name: test, image: alpine, command: [bash, -c, %q]}`, script)
	job := fmt.Sprintf(`{spec: {backoffLimit: 0, template: {spec: {containers: [%s]}}}}`, container)
	return fmt.Sprintf(`{name: %s, job: %s}`, name, job)
}

func (g *gate) create() { g.Create(noHistory) }

func (g *gate) begin() {
	g.v1 = g.AwaitReady()
	g.answer = make(chan struct{})
	server := g.Serve(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		g.runs.Add(1)
		select {
		case <-g.answer:
		case <-request.Context().Done():
		}
	}))
	socket := "/dev/tcp/" + strings.Replace(server.Listener.Addr().String(), ":", "/", 1)
	ask := `exec 3<>` + socket + ` && printf 'GET / HTTP/1.0\r\n\r\n' >&3 && read -r <&3`
	gates := fmt.Sprintf(`spec: {rollout: {gates: [%s, %s, {name: review, approval: {}}]}}`,
		jobGate("quick", "true"), jobGate("slow", ask))
	g.Change("%s", g.YAML(g.Manifest(g.Image("greeter:2"), gates)))
}

func (g *gate) awaitBlocked() {
	g.Eventually(func() error { return Differ("the runs of the slow Job", g.runs.Load(), int32(1)) })
	g.Await(InProgress, meta.GateRunning)
	waiting := Await(g.World, g.Object, func(d *v1beta1.RestateDeployment) bool {
		return d.Status.Rollout != nil && d.Status.Rollout.Gate == "slow"
	})
	g.v2 = waiting.Status.Rollout.Version
	g.ExpectRegistered(g.v1)
	g.Greet("v1")
}

func (g *gate) reconcile() { g.RequestReconcile(g.Ref()) }

func (g *gate) unblock() {
	close(g.answer)
	g.Await(InProgress, meta.AwaitingApproval)
	g.ExpectRegistered(g.v1)
	g.Plugin(0, "", "approve", "restatedeployment/"+g.Object, "--version", g.v2)
}

func (g *gate) awaitFinished() {
	g.awaitOnlyVersion(g.v1, g.v2)
	g.Equal("the runs of the slow Job", g.runs.Load(), int32(1))
}
