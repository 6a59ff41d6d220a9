//go:build linux

package delivery

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

const (
	fluxNamespace = "flux-system"
	// shardLabel gives a Kustomization to one of the two controllers. The shipped ones have none.
	shardLabel = "sharding.fluxcd.io/key"
)

func TestFlux(t *testing.T) {
	if *underArgoCD {
		t.Skip("this run tests Argo CD")
	}
	f := startFlux(New(t))
	f.install()
	f.compareWithPlan(t)
	tell(t, everyday, f.connect("{}"))
	tell(t, cures, f.connect("{"+shardLabel+": patched}"))
	tell(t, map[string]story{"a suspension by kubectl": suspendWithKubectl}, f.connect("{}"))
}

func suspendWithKubectl(t *team, _ string) {
	// Flux removes what kubectl sets, unless it is set as the manual says.
	for manager, survives := range map[string]bool{"kubectl-annotate": false, "flux-client-side-apply": true} {
		t.Kubectl("", "annotate", "rsd/greeter", "restate.dev/reconcile=disabled", "--field-manager="+manager)
		t.pipeline.compareAgain()
		t.Equal("whether a suspension by "+manager+" survives", meta.Suspended(t.Get()), survives)
		t.Kubectl("", "annotate", "rsd/greeter", "restate.dev/reconcile-")
	}
}

// flux is kustomize-controller. In place of source-controller, the test serves each commit as an archive.
type flux struct {
	*World
	shipped       []*unstructured.Unstructured
	archives, url string
}

// startFlux runs one controller with the default feature gates, and one as the shipped patch leaves it.
func startFlux(w *World) flux {
	w.Helper()
	w.Kubectl("", "create", "-f", bed.Path(".tools/crds/kustomize-controller"), "-f", bed.Path(".tools/crds/source-controller"))
	w.Must(AwaitCRDs(w.Context()))
	w.Kubectl("", "create", "namespace", fluxNamespace)
	for selector, args := range map[string][]string{"!" + shardLabel: nil, shardLabel + "=patched": patchedArguments(w)} {
		args = append(args, "--watch-label-selector="+selector, "--metrics-addr=0", "--health-addr=0", "--requeue-dependency=1s", "--concurrent=8")
		serve(w, "kustomize-controller", bed.Path(".tools/flux/kustomize-controller"), []string{"RUNTIME_NAMESPACE=" + fluxNamespace}, args...)
	}
	f := flux{World: w, archives: w.TempDir(), shipped: withShipped(w, map[string]string{"kustomization.yaml": "resources: [shipped/flux]"})}
	f.url = w.Serve(http.FileServer(http.Dir(f.archives))).URL
	return f
}

// patchedArguments returns the feature gates that the shipped component gives Flux's own Deployment.
func patchedArguments(w *World) (gates []string) {
	w.Helper()
	patched := withShipped(w, map[string]string{
		"flux.yaml":          w.Output("flux", "install", "--export", "--components=kustomize-controller"),
		"kustomization.yaml": "{resources: [flux.yaml], components: [shipped/flux/cancel-health-checks]}",
	})
	for _, object := range patched {
		if object.GetKind() != "Deployment" {
			continue
		}
		var deployment appsv1.Deployment
		w.Must(runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &deployment))
		for _, argument := range deployment.Spec.Template.Spec.Containers[0].Args {
			if strings.HasPrefix(argument, "--feature-gates") {
				gates = append(gates, argument)
			}
		}
	}
	return gates
}

func gitSource(w *World, name, labels string) *unstructured.Unstructured {
	return w.Merge(fmt.Sprintf(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository,
  metadata: {name: %s, namespace: %s, labels: %s}, spec: {url: "https://git.example.com/platform", interval: 1h}}`, name, fluxNamespace, labels))
}

// publish makes a repository's head the artifact of a source.
func (f flux) publish(source *unstructured.Unstructured, repository Repository) {
	w := repository.World
	w.Helper()
	commit := repository.Head()
	file := filepath.Join(f.archives, commit+".tar.gz")
	// git leaves out what source-controller would, since a .sourceignore is written like a .gitignore.
	archive := []string{"archive", "--output", file, commit, "--", "."}
	for path := range strings.FieldsSeq(repository.Git("ls-files", "--cached", "--ignored", "--exclude-per-directory=.sourceignore")) {
		archive = append(archive, ":!"+path)
	}
	repository.Git(archive...)
	now := time.Now().UTC().Format(time.RFC3339)
	status := fmt.Appendf(nil, `{"status": {"observedGeneration": 1,
  "conditions": [{"type": "Ready", "status": "True", "reason": "Succeeded", "message": "", "lastTransitionTime": %q}],
  "artifact": {"url": "%s/%s.tar.gz", "path": %[3]q, "revision": "main@sha1:%[3]s", "digest": "sha256:%x", "lastUpdateTime": %[1]q}}}`,
		now, f.url, commit, sha256.Sum256([]byte(w.ReadFile(file))))
	w.Must(Bed.Client.Status().Patch(w.Context(), source, client.RawPatch(types.MergePatchType, status)))
}

// install follows the manual from an empty cluster to a revert.
func (f flux) install() {
	f.Helper()
	checkout, manifests := f.Checkout(), f.NewRepository()
	f.Must(os.CopyFS(manifests.Folder, os.DirFS(filepath.Join(checkout, "dist", "kustomize"))))
	manifests.Commit(nil)
	origin, clone := newOrigin(f.World, map[string]string{
		// A bootstrap applies this too. Flux's first wait for it makes Flux list the API groups, once. If that came
		// in the middle of our CRDs, Flux would never learn of the versions that were established after it.
		"clusters/bed/namespace.yaml": "{apiVersion: v1, kind: Namespace, metadata: {name: " + fluxNamespace + "}}",
	})
	platform := gitSource(f.World, "flux-system", "{}")
	f.Create(platform)
	f.Create(f.Merge(`{apiVersion: kustomize.toolkit.fluxcd.io/v1, kind: Kustomization, metadata: {name: flux-system, namespace: flux-system},
  spec: {interval: 1h, path: ./clusters/bed, prune: true, sourceRef: {kind: GitRepository, name: flux-system}}}`))

	// This is source-controller's part: it serves each push, and the release's artifact once that is asked for.
	artifact := f.Merge(`{apiVersion: source.toolkit.fluxcd.io/v1, kind: OCIRepository, metadata: {name: restate-operator, namespace: flux-system}}`)
	var served string
	hasArtifact := false
	defer repeatedly(func() {
		if head := origin.Head(); head != served {
			served = head
			f.publish(platform, origin)
		}
		if !hasArtifact && !f.Lacks(artifact) {
			hasArtifact = true
			f.publish(artifact, manifests)
		}
	})()
	gettingStarted(f.World, "flux.md", clone, "OPERATOR="+checkout, "FLUX_PATH=clusters/bed")
}

// kustomization is a copy of the shipped one for deployments, and a second one that depends on it.
type kustomization struct {
	*World
	flux           flux
	repository     Repository
	source, object *unstructured.Unstructured
}

func (f flux) connect(labels string) func(*World, Repository) pipeline {
	return func(w *World, repository Repository) pipeline {
		w.Helper()
		// While a shared Kustomization reconciles, one that depends on it would wait.
		own := fmt.Sprintf(`{metadata: {name: %s, labels: %s}, spec: {dependsOn: null, sourceRef: {name: %[1]s}}}`, w.Name, labels)
		later := fmt.Sprintf(`{metadata: {name: %s-later}, spec: {dependsOn: [{name: %[1]s}], path: ./later, wait: false}}`, w.Name)
		shipped := w.YAML(named(w, f.shipped, "restate-deployments"))
		k := kustomization{World: w, flux: f, repository: repository, source: gitSource(w, w.Name, labels), object: w.Merge(shipped, own)}
		w.Create(k.source)
		w.Create(k.object)
		w.Create(w.Merge(shipped, own, later))
		return k
	}
}

func (kustomization) later() (path, annotations string) { return "later/later.yaml", "" }

func (k kustomization) notify(string) { k.flux.publish(k.source, k.repository) }

func (k kustomization) verdict(commit, reason string) error {
	live := k.Read(k.object.DeepCopy())
	getter := conditions.UnstructuredGetter(live)
	err := errors.Join(
		Differ("the commit", text(live, "status", "lastAttemptedRevision"), "main@sha1:"+commit),
		Differ("the reason", conditions.GetReason(getter, meta.ReadyCondition), reason))
	if err != nil {
		return fmt.Errorf("%w\nFlux says: %s", err, conditions.GetMessage(getter, meta.ReadyCondition))
	}
	return nil
}

func (k kustomization) succeeded(commit string) error {
	return k.verdict(commit, "ReconciliationSucceeded")
}

func (k kustomization) failed(commit string) error { return k.verdict(commit, "HealthCheckFailed") }

func (k kustomization) compareAgain() {
	k.Helper()
	token := time.Now().Format(time.RFC3339Nano)
	k.Patch(k.object, `{"metadata": {"annotations": {%q: %q}}}`, meta.RequestedAtAnnotation, token)
	k.Eventually(func() error {
		return Differ("the handled request", text(k.Read(k.object.DeepCopy()), "status", "lastHandledReconcileAt"), token)
	})
}
