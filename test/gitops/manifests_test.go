//go:build linux

package gitops

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	. "github.com/restate-gitops/restate-operator/test/harness"
)

func TestFluxsAndArgoCDsManifestsPassTheirCRDs(t *testing.T) {
	w := New(t)
	for _, object := range w.Objects(w.Output("flux", "install", "--export")) {
		if object.GetKind() == "CustomResourceDefinition" {
			w.Must(client.IgnoreAlreadyExists(Bed.Client.Create(t.Context(), object)))
		}
	}
	w.Must(AwaitCRDs(w.Context()))
	for _, folder := range []string{"flux", "flux/helm", "argocd/applications"} {
		built := w.Output("kustomize", "build", filepath.Join(dist, "kustomize", folder))
		w.Contains(built, registry, release)
		for _, object := range w.Objects(built) {
			object.SetNamespace(w.Name)
			w.Must(Bed.Client.Create(t.Context(), object, client.DryRunAll, client.FieldValidation("Strict")))
		}
	}

	// The Kustomizations build from the artifact that was pushed.
	artifact := t.TempDir()
	w.Output("flux", "pull", "artifact", "oci://"+registry+"/restate-operator-manifests:"+release, "--insecure-registry", "--output", artifact)
	for _, sync := range w.Objects(w.ReadFile(artifact, "flux/operator/sync.yaml")) {
		path, _, _ := unstructured.NestedString(sync.Object, "spec", "path")
		file := filepath.Join(w.WriteFiles(t.TempDir(), map[string]string{"sync.yaml": w.YAML(sync)}), "sync.yaml")
		built := w.Output("flux", "build", "kustomization", sync.GetName(), "--dry-run", "--path", filepath.Join(artifact, path), "--kustomization-file", file)
		w.Equal("whether "+path+" has CRDs", strings.Contains(built, "kind: CustomResourceDefinition"), path == "./crds")
		w.Equal("whether "+path+" has the image", strings.Contains(built, registry+"/restate-operator:"+release), path == "./operator")
	}

	installation := w.WriteFiles(t.TempDir(), map[string]string{
		"argocd.yaml":        "{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-cm}, data: {url: kept}}",
		"kustomization.yaml": "{namespace: argocd, resources: [argocd.yaml], components: [ours]}",
	})
	w.Must(os.CopyFS(filepath.Join(installation, "ours"), os.DirFS(filepath.Join(artifact, "argocd/config"))))
	w.Contains(w.Output("kustomize", "build", installation), "url: kept", "resource.customizations.health.restate.dev_RestateCluster")
}
