//go:build linux

package delivery

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// The bed has a network of its own, so these ports are free.
const (
	argoNamespace = "argocd"
	redisAddress  = "127.0.0.1:16379"
	repoAddress   = "127.0.0.1:18081"
	argoAPI       = "http://127.0.0.1:18080/api/v1/applications/"
)

// argoCD is its application-controller, its repo-server and its API server, with Redis.
type argoCD struct {
	*World
	env            []string
	stopController func()
}

// argoConfig returns Argo CD's own ConfigMaps, under some of the shipped components.
func argoConfig(w *World, components string) []*unstructured.Unstructured {
	w.Helper()
	files := map[string]string{"kustomization.yaml": "{namespace: argocd, resources: [base], components: [" + components + "]}"}
	names, err := filepath.Glob(bed.Path(".tools/crds/argocd-config/*.yaml"))
	w.Must(err)
	for _, name := range names {
		files["base/"+filepath.Base(name)] = w.ReadFile(name)
	}
	return withShipped(w, files)
}

func startArgoCD(w *World) *argoCD {
	w.Helper()
	w.Kubectl("", "create", "-f", bed.Path(".tools/crds/argocd"))
	w.Must(AwaitCRDs(w.Context()))
	w.Kubectl("", "create", "namespace", argoNamespace)
	for _, object := range argoConfig(w, "") {
		w.Create(object)
	}

	kubeconfig, err := clientcmd.LoadFromFile(filepath.Join(Bed.Folder, "admin.kubeconfig"))
	w.Must(err)
	kubeconfig.Contexts[kubeconfig.CurrentContext].Namespace = argoNamespace
	home := w.TempDir()
	w.Must(clientcmd.WriteToFile(*kubeconfig, filepath.Join(home, "kubeconfig")))
	a := &argoCD{World: w, env: []string{
		"HOME=" + home, "KUBECONFIG=" + filepath.Join(home, "kubeconfig"), "ARGOCD_FAKE_IN_CLUSTER=true", "ARGOCD_GPG_ENABLED=false",
	}}
	for _, variable := range []string{"ARGOCD_TLS_DATA_PATH", "ARGOCD_SSH_DATA_PATH", "ARGOCD_GNUPGHOME", "ARGOCD_PLUGINSOCKFILEPATH"} {
		a.env = append(a.env, variable+"="+w.TempDir())
	}

	serve(w, "redis", bed.Path(".tools/redis/bin/redis-server"), nil, "--bind", "127.0.0.1", "--port", "16379", "--save", "")
	a.run("repo-server", "--address=127.0.0.1", "--port=18081", "--metrics-address=127.0.0.1", "--metrics-port=18084")
	a.run("server", "--address=127.0.0.1", "--port=18080", "--metrics-address=127.0.0.1", "--metrics-port=18083",
		"--repo-server="+repoAddress, "--dex-server=127.0.0.1:15556", "--insecure", "--disable-auth")
	// The API server makes the default project and the key that the controller waits for.
	w.Eventually(func() error {
		return bed.FetchJSON(w.Context(), http.MethodGet, strings.TrimSuffix(argoAPI, "/"), "", nil)
	})
	a.startController()
	return a
}

func (a *argoCD) run(program string, args ...string) (stop func()) {
	a.Helper()
	env := append([]string{"ARGOCD_BINARY_NAME=argocd-" + program}, a.env...)
	return serve(a.World, program, bed.Path(".tools/argocd/argocd"), env, append(args, "--redis="+redisAddress, "--loglevel=warn")...)
}

func (a *argoCD) startController(args ...string) {
	a.Helper()
	a.stopController = a.run("application-controller",
		append(args, "--repo-server="+repoAddress, "--commit-server=127.0.0.1:18086", "--metrics-port=18082")...)
}

// restartWithSyncTimeout passes the controller what its StatefulSet reads from the patched ConfigMaps.
func (a *argoCD) restartWithSyncTimeout() {
	a.Helper()
	patched := argoConfig(a.World, "shipped/argocd/sync-timeout")
	parameters, settings := named(a.World, patched, "argocd-cmd-params-cm"), named(a.World, patched, "argocd-cm")
	a.stopController()
	a.env = append(a.env, "ARGOCD_RECONCILIATION_TIMEOUT="+text(settings, "data", "timeout.reconciliation"),
		"ARGOCD_RECONCILIATION_JITTER="+text(settings, "data", "timeout.reconciliation.jitter"))
	a.startController("--sync-timeout=" + text(parameters, "data", "controller.sync.timeout.seconds"))
}

// serveCharts returns the URL of a Helm repository that has the shipped charts.
func (a *argoCD) serveCharts() string {
	a.Helper()
	folder := a.TempDir()
	url := a.Serve(http.FileServer(http.Dir(folder))).URL
	a.Output("helm", "package", "--destination", folder, bed.Path("charts/restate-operator-crds"), bed.Path("charts/restate-operator-helm"))
	a.Output("helm", "repo", "index", "--url", url, folder)
	return url
}

// install follows the manual from an empty cluster to a revert.
func (a *argoCD) install() {
	a.Helper()
	checkout := a.Checkout()
	const applications = "dist/kustomize/argocd/applications/applications.yaml"
	a.WriteFiles(checkout, map[string]string{
		applications: strings.ReplaceAll(a.ReadFile(checkout, applications), "registry.example.com", a.serveCharts()),
	})
	origin, clone := newOrigin(a.World, map[string]string{"README.md": "The platform"})

	// Argo CD notices that CRDs are established only when it next polls, which takes up to three minutes.
	crds := application{World: a.World, object: a.Merge(`{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {namespace: argocd, name: restate-operator-crds}}`)}
	defer repeatedly(func() {
		if !a.Lacks(crds.object) && text(crds.read(), "status", "health", "status") == "Progressing" {
			crds.refresh()
		}
	})()
	gettingStarted(a.World, "argocd.md", clone, "OPERATOR="+checkout, "REPOSITORY=file://"+origin.Folder)

	finished := ""
	for _, name := range []string{"restate-operator-crds", "restate-operator", "restate-clusters", "restate-deployments"} {
		app := a.Read(a.Merge(`{apiVersion: argoproj.io/v1alpha1, kind: Application, metadata: {namespace: argocd, name: ` + name + `}}`))
		created := app.GetCreationTimestamp().UTC().Format("2006-01-02T15:04:05Z")
		a.Equal("whether "+name+" waited for the wave before", created >= finished, true)
		finished = text(app, "status", "operationState", "startedAt")
	}
}

// application is a copy of the shipped one for deployments.
type application struct {
	*World
	object *unstructured.Unstructured
	// wave is that of the later object. The deployment's is 0.
	wave string
}

func newApplication(w *World, repository Repository, components string, patches ...string) application {
	w.Helper()
	shipped := withShipped(w, map[string]string{"kustomization.yaml": "{resources: [shipped/argocd/applications], components: [" + components + "]}"})
	own := fmt.Sprintf(`{metadata: {name: %s}, spec: {source: {repoURL: "file://%s"}, destination: {namespace: %[1]s}}}`, w.Name, repository.Folder)
	app := application{World: w, object: w.Merge(append([]string{w.YAML(named(w, shipped, "restate-deployments")), own}, patches...)...)}
	w.Create(app.object)
	w.Cleanup(func() {
		// It has no finalizer, so its objects stay, and nothing makes them again while their namespace goes.
		_, err := Bed.Kubectl(context.Background(), "", "-n", argoNamespace, "delete", "application", w.Name, "--ignore-not-found")
		w.Must(err)
	})
	return app
}

// connectArgoCD gives each team an Application under some of the shipped components.
func connectArgoCD(wave, components string) func(*World, Repository) pipeline {
	return func(w *World, repository Repository) pipeline {
		w.Helper()
		app := newApplication(w, repository, components)
		app.wave = wave
		return app
	}
}

func (a application) later() (path, annotations string) {
	return "restate/deployments/later.yaml", fmt.Sprintf("argocd.argoproj.io/sync-wave: %q", a.wave)
}

const refreshAnnotation = "argocd.argoproj.io/refresh"

func (a application) refresh() {
	a.Helper()
	a.Patch(a.object, `{"metadata": {"annotations": {%q: "normal"}}}`, refreshAnnotation)
}

// notify asks until Argo CD has seen the commit, since a refresh that is under way removes the next request too.
func (a application) notify(commit string) {
	a.Helper()
	a.Eventually(func() error {
		err := a.is(commit, nil)
		if err != nil {
			a.refresh()
		}
		return err
	})
}

func (a application) read() *unstructured.Unstructured { return a.Read(a.object.DeepCopy()) }

// is returns nil if the Application has a commit, and each of some fields of status has its value.
func (a application) is(commit string, want map[string]string) error {
	live := a.read()
	problems := []error{Differ("the commit", text(live, "status", "sync", "revision"), commit)}
	for path, value := range want {
		problems = append(problems, Differ(path, text(live, strings.Split("status."+path, ".")...), value))
	}
	if err := errors.Join(problems...); err != nil {
		conditions, _, _ := unstructured.NestedSlice(live.Object, "status", "conditions")
		return fmt.Errorf("%w\nArgo CD says: %s %v", err, text(live, "status", "operationState", "message"), conditions)
	}
	return nil
}

func (a application) succeeded(commit string) error {
	return a.is(commit, map[string]string{"sync.status": "Synced", "health.status": "Healthy", "operationState.phase": "Succeeded"})
}

func (a application) failed(commit string) error {
	return a.is(commit, map[string]string{"health.status": "Degraded"})
}

func (a application) compareAgain() {
	a.Helper()
	a.refresh()
	a.Eventually(func() error {
		return Differ("the request to refresh", a.read().GetAnnotations()[refreshAnnotation], "")
	})
	a.Equal("the sync status", text(a.read(), "status", "sync", "status"), "Synced")
}

// act runs one of the shipped actions on the deployment, as the button in Argo CD's UI does.
func (a application) act(action string) {
	a.Helper()
	request := fmt.Sprintf(`{"name": %q, "namespace": %[1]q, "resourceName": "greeter",
  "group": "restate.dev", "version": "v1beta1", "kind": "RestateDeployment", "action": %q}`, a.Name, action)
	a.Must(bed.FetchJSON(a.Context(), http.MethodPost, argoAPI+a.Name+"/resource/actions/v2", request, nil))
}

// orphans returns the kinds that Argo CD shows as orphans in the Application's namespace.
func (a application) orphans() (kinds []string) {
	a.Helper()
	var tree struct{ OrphanedNodes []metav1.TypeMeta }
	a.Must(bed.FetchJSON(a.Context(), http.MethodGet, argoAPI+a.Name+"/resource-tree", "", &tree))
	for _, node := range tree.OrphanedNodes {
		kinds = append(kinds, node.Kind)
	}
	return kinds
}
