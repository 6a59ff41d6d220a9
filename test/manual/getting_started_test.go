//go:build linux

package manual

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func inDefault(t *testing.T) *World {
	t.Helper()
	w := Bare(t)
	w.Name = "default"
	return w
}

// Each page goes on from the cluster that the first has left.
func TestGettingStarted(t *testing.T) {
	w := inDefault(t)
	printed := w.RunScript(t.TempDir(), w.Commands("getting-started/kubectl.md", ""), "OPERATOR="+w.Checkout())
	w.ContainsInOrder(printed, `"Hello, Ada"`, `"Welcome, Ada"`, "Latest", "Draining", `"Hello, Ada"`)

	t.Run("in TypeScript", serveInTypeScript)
	w.Kubectl("", "patch", "rsd/hello", "--type=merge", "-p", `spec: {restate: {deletePolicy: force}}`)
	w.Kubectl("", "delete", "rsd/hello")
	t.Run("a converted Deployment", convert)
	t.Run("in the playground", play)
	t.Run("the count of a converted Deployment's invocations", countOldInvocations)
}

func serveInTypeScript(t *testing.T) {
	w := inDefault(t)
	Bed.AddImage("hello:typescript", bed.Image{Tools: "node"})
	w.Kubectl("", "patch", "rsd/hello", "--type=json", "-p", `[
  {"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": "hello:typescript"},
  {"op": "replace", "path": "/spec/template/spec/containers/0/env/0/value", "value": "Hi"},
  {"op": "add", "path": "/spec/template/spec/containers/0/command", "value": ["/tools/bin/node", "/tools/hello/app.js"]}]`)
	w.Kubectl("", "wait", "rsd/hello", "--for=condition=Ready", "--timeout="+Timeout.String())
	answer, err := Shared.Call(t.Context(), "Hello/greet", `"Ada"`)
	w.Must(err)
	w.Equal("the answer", answer, "Hi, Ada")
}

const convertPage = "getting-started/convert.md"

// countOldInvocations needs a service whose invocations last, which the page's own is not.
func countOldInvocations(t *testing.T) {
	w := inDefault(t)
	invocation, err := Shared.Hold(t.Context(), "Greeter")
	w.Must(err)
	_, err = Shared.PinnedTo(t.Context(), invocation)
	w.Must(err)
	host := Get[v1beta1.RestateDeployment](w, "greeter").Status.Versions[1].Name + ".default"
	find := strings.Replace(w.Commands(convertPage, "Find the old registration"), "hello.default", host, 1)
	printed := w.RunScript(t.TempDir(), find+w.Commands(convertPage, "Count the old invocations")+"kill %1")
	w.ContainsInOrder(printed, "dp_", "\n1\n")
}

func convert(t *testing.T) {
	w, folder := inDefault(t), bed.Path("docs", "examples", "convert")
	w.Kubectl("", "apply", "-f", folder+"/before.yaml")
	Await(w, "hello", func(d *appsv1.Deployment) bool { return d.Status.AvailableReplicas > 0 })
	w.Eventually(func() error {
		return bed.FetchJSON(t.Context(), http.MethodPost, Shared.Admin()+"/deployments", `{"uri": "http://hello.default.svc.cluster.local:9080"}`, nil)
	})

	calling, stop := context.WithCancel(t.Context())
	defer stop()
	failures := make(chan []string, 1)
	go func() {
		var failed []string
		for calling.Err() == nil {
			if answer, err := Shared.Call(t.Context(), "Hello/greet", `"Ada"`); answer != "Hello, Ada" {
				failed = append(failed, fmt.Sprint(answer, err))
			}
		}
		failures <- failed
	}()
	w.RunScript(folder, w.Commands(convertPage, ""))
	stop()
	w.Equal("the calls that have failed", <-failures, []string(nil))

	var known struct{ Deployments []struct{ ID string } }
	w.Must(bed.FetchJSON(t.Context(), http.MethodGet, Shared.Admin()+"/deployments", "", &known))
	w.Equal("the registrations", fmt.Sprint(known.Deployments), "[{"+Get[v1beta1.RestateDeployment](w, "hello").Status.DeploymentID+"}]")

	// This is what the HorizontalPodAutoscaler does. The bed does not run its controller.
	w.Kubectl("", "scale", "rsd/hello", "--replicas=3")
	Await(w, "hello-versions", func(budget *policyv1.PodDisruptionBudget) bool { return budget.Status.DisruptionsAllowed == 2 })
	AwaitGone[corev1.Service](w, "hello")
}

func play(t *testing.T) {
	w := inDefault(t)
	w.Kubectl("", "apply", "-f", bed.Path("docs", "examples", "deployment.yaml"))
	w.Kubectl("", "patch", "rsd/greeter", "--type=merge", "-p", bed.ShortDrainDelay)
	w.Kubectl("", "wait", "rsd", "--all", "--for=condition=Ready", "--timeout="+Timeout.String())
	printed := w.RunScript(bed.Path(), w.Commands("getting-started/playground.md", ""))
	w.ContainsInOrder(printed, `"v1"`, "Greeter/hold", `"v2"`, "Draining", `"began on v1, ended on v1"`, "Retired", `"v1"`)
}
