//go:build linux

package gitops

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/polling"
	"github.com/fluxcd/cli-utils/pkg/object"
	"github.com/fluxcd/pkg/kustomize"
	"github.com/fluxcd/pkg/ssa"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// flux does what kustomize-controller does for a Kustomization with prune and wait, with its own libraries.
type flux struct {
	repository
	manager   *ssa.ResourceManager
	inventory []*unstructured.Unstructured
	applied   *ssa.ChangeSet
}

func newFlux(w *World) *flux {
	poller := polling.NewStatusPoller(Bed.Client, Bed.Client.RESTMapper(), polling.Options{})
	return &flux{
		repository: newRepository(w),
		manager:    ssa.NewResourceManager(Bed.Client, poller, ssa.Owner{Field: "kustomize-controller", Group: "kustomize.toolkit.fluxcd.io"}),
	}
}

// sync builds the repository's head, applies it and prunes. It returns what changed.
func (f *flux) sync() (changed []string) {
	f.Helper()
	checkout := f.TempDir()
	f.git("clone", "--quiet", ".", checkout)
	_, err := kustomize.NewGenerator(checkout, unstructured.Unstructured{Object: map[string]any{}}).WriteFile(checkout)
	f.Must(err)
	built, err := kustomize.SecureBuild(checkout, checkout, false)
	f.Must(err)
	text, err := built.AsYaml()
	f.Must(err)
	desired := f.Objects(string(text))

	f.manager.SetOwnerLabels(desired, "apps", "flux-system")
	options := ssa.DefaultApplyOptions()
	options.Cleanup.FieldManagers = []ssa.FieldManager{{Name: "kubectl", OperationType: metav1.ManagedFieldsOperationUpdate}}
	f.applied, err = f.manager.ApplyAllStaged(f.Context(), desired, options)
	f.Must(err)
	pruned, err := f.manager.DeleteAll(f.Context(), slices.DeleteFunc(f.inventory, func(old *unstructured.Unstructured) bool {
		return f.applied.ToObjMetadataSet().Contains(object.UnstructuredToObjMetadata(old))
	}), ssa.DefaultDeleteOptions())
	f.Must(err)
	f.inventory = desired
	for _, entry := range append(pruned.Entries, f.applied.Entries...) {
		if entry.Action != ssa.UnchangedAction {
			changed = append(changed, entry.ObjMetadata.Name+" "+entry.Action.String())
		}
	}
	return changed
}

func (f *flux) wait(limit time.Duration) error {
	return f.manager.WaitForSet(f.applied.ToObjMetadataSet(), ssa.WaitOptions{Interval: 100 * time.Millisecond, Timeout: limit, FailFast: true})
}

func TestFluxLeavesThePluginsSuspensionAlone(t *testing.T) {
	w := withOperator(t)
	f, s := newFlux(w), w.Service("greeter")
	f.commit(map[string]string{"greeter.yaml": w.YAML(s.Manifest())})
	f.sync()
	w.Plugin(0, "", "suspend", "rsd/greeter")
	f.commit(map[string]string{"greeter.yaml": w.YAML(s.Manifest(`spec: {replicas: 2}`))})
	f.sync()
	w.Equal("whether it is suspended", meta.Suspended(s.Get()), true)
}

func TestCommitsDriveFlux(t *testing.T) {
	w := withOperator(t)
	f, s := newFlux(w), w.Service("greeter")
	deploy := func(patches ...string) {
		f.commit(map[string]string{"greeter.yaml": w.YAML(s.Manifest(patches...))})
		f.sync()
	}
	f.commit(map[string]string{"other.yaml": "{apiVersion: v1, kind: ConfigMap, metadata: {name: other, namespace: " + w.Name + "}}"})

	deploy()
	w.Must(f.wait(Timeout))
	s.Greet("v1")
	v1, invocation := s.AwaitReady(), s.Hold()

	Operator.Stop(syscall.SIGTERM)
	deploy(s.Image("greeter:2"))
	w.Equal("whether the wait passes while the operator is down", f.wait(2*time.Second) == nil, false)
	w.Equal("kstatus", w.Verdict(s.Get()), InProgress)
	w.StartOperator(bed.OperatorOptions{})
	w.Must(f.wait(Timeout))
	s.Greet("v2")
	s.AwaitVersion(v1, v1beta1.VersionDraining, meta.HeldByInvocations)
	w.Must(f.wait(Timeout))
	w.Equal("drift", f.sync(), []string{})

	deploy(s.Image("greeter:3", "SERVICES=Other"+s.Handler, "OBJECTS="+s.Handler))
	w.Contains(fmt.Sprint(f.wait(Timeout)), "failed early")
	s.Greet("v2")
	f.git("revert", "--no-edit", "HEAD")
	f.sync()
	w.Must(f.wait(Timeout))
	s.Greet("v2")

	// Flux removes what kubectl sets, unless it is set as the manual says.
	for manager, survives := range map[string]bool{"kubectl-annotate": false, "flux-client-side-apply": true} {
		w.Kubectl("", "annotate", "rsd/greeter", "restate.dev/reconcile=disabled", "--field-manager="+manager)
		f.sync()
		w.Equal("whether a suspension by "+manager+" survives", meta.Suspended(s.Get()), survives)
		w.Kubectl("", "annotate", "rsd/greeter", "restate.dev/reconcile-")
	}

	f.git("rm", "greeter.yaml")
	f.commit(nil)
	w.Equal("the prune", f.sync(), []string{"greeter deleted"})
	s.Await(Terminating, meta.DeploymentInUse)
	s.Release(invocation, "v1")
	s.AwaitGone()
	s.ExpectRegistered()
}

func TestFluxsAndArgoCDsManifestsPassTheirCRDs(t *testing.T) {
	w := New(t)
	for _, object := range w.Objects(run(w, "flux", "install", "--export")) {
		if object.GetKind() == "CustomResourceDefinition" {
			w.Must(client.IgnoreAlreadyExists(Bed.Client.Create(t.Context(), object)))
		}
	}
	w.Kubectl("", "wait", "--for=condition=Established", "crd", "--all")
	for _, folder := range []string{"flux", "flux/helm", "argocd/applications"} {
		built := run(w, "kustomize", "build", filepath.Join(dist, "kustomize", folder))
		w.Contains(built, registry, release)
		for _, object := range w.Objects(built) {
			object.SetNamespace(w.Name)
			w.Must(Bed.Client.Create(t.Context(), object, client.DryRunAll, client.FieldValidation("Strict")))
		}
	}

	// The Kustomizations build from the artifact that was pushed.
	artifact := t.TempDir()
	run(w, "flux", "pull", "artifact", "oci://"+registry+"/restate-operator-manifests:"+release, "--insecure-registry", "--output", artifact)
	for _, sync := range w.Objects(w.ReadFile(artifact, "flux/operator/sync.yaml")) {
		path, _, _ := unstructured.NestedString(sync.Object, "spec", "path")
		file := filepath.Join(write(w, t.TempDir(), map[string]string{"sync.yaml": w.YAML(sync)}), "sync.yaml")
		built := run(w, "flux", "build", "kustomization", sync.GetName(), "--dry-run", "--path", filepath.Join(artifact, path), "--kustomization-file", file)
		w.Equal("whether "+path+" has CRDs", strings.Contains(built, "kind: CustomResourceDefinition"), path == "./crds")
		w.Equal("whether "+path+" has the image", strings.Contains(built, registry+"/restate-operator:"+release), path == "./operator")
	}

	installation := write(w, t.TempDir(), map[string]string{
		"argocd.yaml":        "{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm}, data: {url: kept}}",
		"kustomization.yaml": "{namespace: argocd, resources: [argocd.yaml], components: [ours]}",
	})
	w.Must(os.CopyFS(filepath.Join(installation, "ours"), os.DirFS(filepath.Join(artifact, "argocd/config"))))
	w.Contains(run(w, "kustomize", "build", installation), "url: kept", "resource.customizations.health.restate.dev_RestateCluster")
}
