//go:build linux

package plugin

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/plugin/inspect"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestStatusFollowsARolloutAndADeletion(t *testing.T) {
	w := world(t)
	s, v1 := w.Deploy()
	invocation := s.Hold()
	s.Change("%s", s.Image("greeter:2"))
	followed := w.Plugin(0, "", "status", "rsd/greeter", "--watch")
	v2 := s.AwaitReady()
	w.Contains(squeeze(followed), "Ready Restate routes to "+v2)

	s.AwaitVersion(v1, v1beta1.VersionDraining, meta.HeldByInvocations)
	tree, _ := w.TryPlugin("", "status")
	w.Contains(squeeze(tree), "RestateCluster restate Ready 1/1", "└─ RestateDeployment "+w.Name+"/greeter Ready",
		"├─ "+v2+" Latest 1/1 Gets new invocations, as dp_", "└─ "+v1+" Draining 1/1 1 to 9 unfinished invocations")
	w.Equal("whether it has colour", strings.Contains(tree, "\x1b"), false)
	w.Contains(w.Plugin(0, "", "status", "restatedeployment", "greeter", "-o", "yaml"), "state: Draining")
	everywhere, _ := w.TryPlugin("", "status", "-A", "-n", "default")
	w.Contains(everywhere, v2)
	w.Contains(w.Plugin(0, "", "__complete", "why", "rsd/"), "rsd/greeter\n")

	s.Change("%s", s.Image("missing"))
	s.Change(`spec: {progressDeadlineSeconds: 1}`)
	w.Contains(w.Plugin(1, "", "status", "rsd/greeter", "-w"), "Stalled", "did not get ready")
	w.Contains(awaitCause(w, "rsd/greeter", string(meta.ProgressDeadlineExceeded)).Next, "revert")

	s.Delete(s.Ref(), metav1.DeletePropagationBackground)
	s.Await(Terminating, meta.DeploymentInUse)
	w.Contains(w.Plugin(1, "", "status", "rsd/greeter"), "Deletion: Draining", "Unfinished: "+v1+" (1 pinned, 0 unpinned)")
	w.Contains(awaitCause(w, "rsd/greeter", inspect.FinalizerWaits).Next, "would leak", v1+" (dp_")
	w.Contains(w.Plugin(2, "", "suspend", "rsd/greeter"), "cannot be suspended")

	w.Patch(s.Ref(), `{"metadata":{"finalizers":null}}`)
	s.AwaitGone()
	w.Contains(awaitCause(w, "rsv/"+v1, inspect.UnclaimedVersion).Next, "Apply a RestateDeployment named greeter")
	awaitCause(w, "rsd/greeter", inspect.UnclaimedVersion)
	w.Contains(squeeze(w.Plugin(1, "", "status", "rsd/greeter")), "greeter Missing")
	s.Release(invocation, "v1")
}

func TestWhyNeedsNoObjectAndNoCRD(t *testing.T) {
	w := world(t)
	awaitCause(w, "gadgets.example.com/a", inspect.NoCRD)
	awaitCause(w, "rsd/none", inspect.NotFound)
	w.Plugin(2, "", "status", "rsd/none")
	w.Plugin(2, "", "why", "rsd/none", "--server=https://127.0.0.1:1")

	w.Service("greeter").Create(`spec: {restate: {register: {cluster: null, url: "http://127.0.0.1:1"}}}`)
	awaitCause(w, "rsd/greeter", inspect.RestateUnreachable)
}

func TestWhyReadsAnotherProjectsKind(t *testing.T) {
	w := world(t)
	w.Kubectl(`{apiVersion: serving.knative.dev/v1, kind: Route, metadata: {name: a, finalizers: [example.com/dns]}, spec: {}}`, "create", "-f", "-")
	const route = "routes.serving.knative.dev/a"
	w.Contains(w.Plugin(0, "", "why", route), "It has no status")
	w.Kubectl("", "patch", route, "--subresource=status", "--type=merge",
		`--patch=status: {observedGeneration: 1, conditions: [{type: Ready, status: "False", reason: RevisionMissing, message: No revision}]}`)
	w.Equal("the message", awaitCause(w, route, "RevisionMissing").Message, "No revision")
	w.Contains(w.Plugin(2, "", "suspend", route), "does not reconcile a Route")
	w.Kubectl("", "delete", route, "--wait=false")
	w.Contains(awaitCause(w, route, inspect.FinalizerWaits).Message, "example.com/dns")
	w.Kubectl("", "patch", route, "--type=merge", `--patch=metadata: {finalizers: null}`)
}

func TestSuspendResumeAndReconcile(t *testing.T) {
	w := world(t)
	s, v1 := w.Deploy()
	w.Equal("the output", w.Plugin(0, "", "suspend", "rsd/greeter"), "RestateDeployment "+w.Name+"/greeter is suspended\n")
	s.Change("%s", s.Image("greeter:2"))
	w.Contains(awaitCause(w, "rsd/greeter", inspect.Suspended).Next, "kubectl restate resume restatedeployment/greeter -n "+w.Name)
	w.Plugin(1, "", "reconcile", "rsd/greeter")
	s.ExpectRegistered(v1)

	w.Plugin(0, "", "resume", "rsd/greeter")
	s.AwaitReady()
	s.Greet("v2")
	w.Contains(w.Plugin(0, "", "reconcile", "rsd/greeter"), "is reconciled")
	d := s.Get()
	w.Equal("the handled request", d.Status.LastHandledReconcileAt, d.Annotations[meta.RequestedAtAnnotation])

	w.Kubectl(w.YAML(s.Manifest(`metadata: {annotations: {restate.dev/reconcile: disabled}}`)),
		"apply", "--server-side", "--force-conflicts", "--field-manager=kustomize-controller", "-f", "-")
	w.Contains(w.Plugin(0, "", "resume", "rsd/greeter"), "warning: ", "Change it in Git")
}
