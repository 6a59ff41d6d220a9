//go:build linux

package delivery

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

const retry = "shipped/argocd/retry"

func TestArgoCD(t *testing.T) {
	if !*underArgoCD {
		t.Skip("make test-argocd runs it")
	}
	a := startArgoCD(New(t))
	a.install()

	t.Run("plan reads", compareArgoCDWithPlan)
	t.Run("with a later wave, and retries", func(t *testing.T) { tell(t, everyday, connectArgoCD("1", retry)) })
	t.Run("in the last wave, with no patch", func(t *testing.T) {
		tell(t, cures, connectArgoCD("0", ""))
		tell(t, map[string]story{"Force and Replace": forceAndReplace, "the actions": runActions, "orphans": hideOrphans}, connectArgoCD("0", ""))
	})
	t.Run("with a later wave, and no patch", func(t *testing.T) {
		tell(t, map[string]story{"why names the deadlock": runIntoTheDeadlock}, connectArgoCD("1", ""))
	})
	a.restartWithSyncTimeout()
	t.Run("with a later wave, and a sync timeout", func(t *testing.T) {
		tell(t, cures, connectArgoCD("1", retry))
		tell(t, map[string]story{"what the timeout costs": outlastTheTimeout}, connectArgoCD("1", retry))
	})
	t.Run("with a custom tracking label", trackByLabel)
}

func forceAndReplace(t *team, v1 string) {
	const patient = `spec: {restate: {drainDelaySeconds: 300}}`
	t.awaitSuccess(t.push(patient))
	before, pods := t.Get(), t.Pods(v1)
	t.awaitSuccess(t.push(patient, `metadata: {annotations: {argocd.argoproj.io/sync-options: "Force=true,Replace=true"}}`))
	t.AwaitReady()
	t.Equal("whether it is a new object", t.Get().UID != before.UID, true)
	t.Equal("the id", t.Get().Status.DeploymentID, before.Status.DeploymentID)
	t.Equal("the pods", t.Pods(v1), pods)
}

func runActions(t *team, _ string) {
	app := t.pipeline.(application)
	awaitApproval(t)
	t.Eventually(func() error { return app.is(t.repository.Head(), map[string]string{"health.status": "Suspended"}) })
	app.act("approve")
	t.awaitSuccess(t.repository.Head())
	t.Greet("v2")

	app.act("suspend")
	Await(t.World, t.Object, func(d *v1beta1.RestateDeployment) bool { return d.Status.State == meta.StateSuspended })
	app.act("resume")
	app.act("reconcile")
	Await(t.World, t.Object, func(d *v1beta1.RestateDeployment) bool { return d.Status.LastHandledReconcileAt != "" })

	// The gate fails until its ConfigMap says otherwise.
	t.Kubectl("", "create", "configmap", "verdict", "--from-literal=CODE=1")
	commit := t.push(t.Image("greeter:3"), `spec: {rollout: {gates: [{name: smoke, job: {spec: {backoffLimit: 0, template: {spec: {containers: [
  {name: check, image: alpine, command: [sh, -c, "exit $CODE"], envFrom: [{configMapRef: {name: verdict}}]}]}}}}}]}}`)
	t.awaitFailure(commit)
	t.Kubectl("", "patch", "configmap", "verdict", `--patch={"data": {"CODE": "0"}}`)
	app.act("retry")
	t.awaitSuccess(commit)
	t.Greet("v3")
}

func hideOrphans(t *team, _ string) {
	app := t.pipeline.(application)
	files := map[string]string{
		"project.yaml": fmt.Sprintf(`{apiVersion: argoproj.io/v1alpha1, kind: AppProject, metadata: {name: %s, namespace: argocd},
  spec: {sourceRepos: ["*"], destinations: [{server: "*", namespace: "*"}], orphanedResources: {warn: true}}}`, t.Name),
		"kustomization.yaml": "{resources: [project.yaml], components: [shipped/argocd/orphans]}",
	}
	t.Kubectl(files["project.yaml"], "-n", argoNamespace, "apply", "-f", "-")
	t.Patch(app.object, `{"spec": {"project": %q}}`, t.Name)
	t.awaitSuccess(t.commit(map[string]string{
		"restate/deployments/settings.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}, data: {A: b}}",
		manifestPath: t.YAML(t.Manifest(policy, `spec: {rollout: {snapshotConfig: true}}`,
			strings.Replace(t.Image("greeter:2"), "env:", "envFrom: [{configMapRef: {name: settings}}], env:", 1))),
	}))
	t.Eventually(func() error {
		app.compareAgain()
		return Differ("whether a record is an orphan", slices.Contains(app.orphans(), "RestateVersion"), true)
	})

	t.Kubectl(t.YAML(withShipped(t.World, files)...), "-n", argoNamespace, "apply", "-f", "-")
	t.Eventually(func() error {
		app.compareAgain()
		return Differ("the orphans", app.orphans(), []string{})
	})
}

func runIntoTheDeadlock(t *team, _ string) {
	v2 := awaitApproval(t)
	commit := t.push(t.Image("greeter:2"), approvalOf(v2))
	t.Eventually(func() error {
		answer, _ := t.TryPlugin("", "why", "rsd/greeter")
		return Differ("whether why names it in "+answer, strings.Contains(answer, "argocd app terminate-op "+t.Name), true)
	})
	t.Must(bed.FetchJSON(t.Context(), "DELETE", argoAPI+t.Name+"/operation", "{}", nil))
	t.awaitSuccess(commit)
	t.Greet("v2")
}

// outlastTheTimeout shows why the manual prefers the last wave: a good commit that takes longer stays half applied.
func outlastTheTimeout(t *team, _ string) {
	app := t.pipeline.(application)
	awaitApproval(t)
	commit := t.repository.Head()
	t.Must(bed.Await(t.Context(), cureTimeout, func() error { return app.is(commit, map[string]string{"operationState.phase": "Failed"}) }))
	app.act("approve")
	t.Eventually(func() error {
		return app.is(commit, map[string]string{"health.status": "Healthy", "sync.status": "OutOfSync", "operationState.phase": "Failed"})
	})
	t.awaitSuccess(t.commit(map[string]string{}))
}

// trackByLabel comes last, since it changes how Argo CD tracks everything.
func trackByLabel(t *testing.T) {
	const key = "example.com/app"
	w := Bare(t)
	w.Kubectl("", "-n", argoNamespace, "delete", "applications", "--all")
	w.Kubectl("", "-n", argoNamespace, "patch", "configmap", "argocd-cm",
		`--patch={"data": {"application.resourceTrackingMethod": "label", "application.instanceLabelKey": "`+key+`"}}`)
	repository := w.NewRepository()
	commit := repository.Commit(map[string]string{"restate/deployments/cluster.yaml": w.YAML(w.Cluster().Manifest(Unscheduled))})
	app := newApplication(w, repository, "")
	listsNamespace := func(want bool) func() error {
		return func() error {
			app.refresh()
			resources, _, _ := unstructured.NestedSlice(app.read().Object, "status", "resources")
			return Differ("whether the Application lists the Namespace", strings.Contains(fmt.Sprint(resources), "kind:Namespace"), want)
		}
	}

	w.Eventually(listsNamespace(true))
	w.Eventually(func() error { return app.is(commit, map[string]string{"sync.status": "Synced"}) })
	app.compareAgain()

	w.Kubectl("", "-n", bed.OperatorNamespace, "set", "env", "deployment/restate-operator", "UNINHERITED_KEYS="+key)
	Await(w, w.Name, func(namespace *corev1.Namespace) bool { return namespace.Labels[key] == "" })
	w.Eventually(listsNamespace(false))
}
