package gitops

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	fluxkustomize "github.com/fluxcd/pkg/kustomize"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
	"github.com/restate-gitops/restate-operator/internal/plugin/manifest"
)

// fluxSpec holds the fields that a Flux Kustomization and a HelmRelease share.
type fluxSpec struct {
	TargetNamespace string         `json:"targetNamespace"`
	KubeConfig      map[string]any `json:"kubeConfig"`
	CommonMetadata  struct {
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	} `json:"commonMetadata"`
}

func (s fluxSpec) setDestination(e *entry) {
	if s.KubeConfig != nil {
		e.destination = e.applier.GetNamespace() + jsonOf(s.KubeConfig)
	}
}

func (s fluxSpec) addCommonMetadata(objects []manifest.Document) {
	for _, object := range objects {
		if labels := s.CommonMetadata.Labels; len(labels) > 0 {
			object.SetLabels(inherit.Merge(object.GetLabels(), labels))
		}
		if annotations := s.CommonMetadata.Annotations; len(annotations) > 0 {
			object.SetAnnotations(inherit.Merge(object.GetAnnotations(), annotations))
		}
	}
}

// kustomizationSpec holds the fields of a Flux Kustomization that Flux's generator does not see to.
type kustomizationSpec struct {
	fluxSpec                `json:",inline"`
	SourceRef               reference  `json:"sourceRef"`
	Path                    string     `json:"path"`
	Prune                   bool       `json:"prune"`
	Suspend                 bool       `json:"suspend"`
	DeletionPolicy          string     `json:"deletionPolicy"`
	Components              []string   `json:"components"`
	IgnoreMissingComponents bool       `json:"ignoreMissingComponents"`
	PostBuild               *postBuild `json:"postBuild"`
}

// cascades reports whether deleting the Kustomization deletes its objects.
func (s kustomizationSpec) cascades() bool {
	mirrorsPrune := s.DeletionPolicy == "" || s.DeletionPolicy == "MirrorPrune"
	return !s.Suspend && s.DeletionPolicy != "Orphan" && (s.Prune || !mirrorsPrune)
}

func (f follower) applyKustomization(e *entry) error {
	spec, err := specOf[kustomizationSpec](e.applier)
	if err != nil {
		return outOfReach("%v", err)
	}
	spec.setDestination(e)
	e.prunes, e.cascades = spec.Prune, spec.cascades()
	// A change of the variables counts even if the source cannot be read.
	variables := f.variablesOf(e, spec.PostBuild)
	if _, err := f.openFluxSource(e, spec.SourceRef, spec.Path); err != nil {
		return err
	}

	name, own, err := findOrGenerateKustomization(e.files, e.path)
	if err != nil {
		return err
	}
	settings := e.applier.DeepCopy()
	if spec.IgnoreMissingComponents {
		// The generator would look for them in the wrong folder.
		_ = unstructured.SetNestedField(settings.Object, false, "spec", "ignoreMissingComponents")
		_ = unstructured.SetNestedStringSlice(settings.Object, existing(e.path, spec.Components), "spec", "components")
	}
	generated, err := generate(own, settings)
	if err != nil {
		return e.applier.Errorf("spec", "%v", err)
	}
	if err := f.kustomize(e, e.path, map[string]string{name: generated}); err != nil {
		return err
	}
	err = variables.substituteAll(e)
	spec.addCommonMetadata(e.objects)
	return err
}

// existing returns the components that a folder has.
func existing(folder string, components []string) []string {
	return slices.DeleteFunc(components, func(name string) bool { return !manifest.IsFolder(filepath.Join(folder, name)) })
}

// findOrGenerateKustomization returns the name and the text of a folder's kustomization. For a folder without one,
// it lists what Flux lists: all YAML files and all kustomizations below it.
func findOrGenerateKustomization(files *manifest.Files, folder string) (name string, data []byte, err error) {
	if path := files.KustomizationIn(folder); path != "" {
		data, err = files.Text(path)
		return filepath.Base(path), data, err
	}
	var k types.Kustomization
	enters := func(inner string) bool {
		if files.KustomizationIn(inner) == "" {
			return true
		}
		k.Resources = append(k.Resources, "./"+relativeTo(folder, inner))
		return false
	}
	err = files.Walk(folder, enters, func(file string) {
		// Flux fails on any other YAML. That is its own check, and no reason to hide what the commit is meant to do.
		isYAML := filepath.Ext(file) == ".yaml" || filepath.Ext(file) == ".yml"
		if isYAML && (files.Mentions(file, looksLikeManifest) || files.Mentions(file, matters)) {
			k.Resources = append(k.Resources, "./"+relativeTo(folder, file))
		}
	})
	return konfig.DefaultKustomizationFileName(), []byte(jsonOf(k)), err
}

// generate has Flux's generator add the settings of a Flux Kustomization to a kustomization. The generator reads
// only from disk, so it gets a folder of its own.
func generate(kustomization []byte, settings *unstructured.Unstructured) (string, error) {
	scratch, err := os.MkdirTemp("", "kubectl-restate")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(scratch)
	err = os.WriteFile(filepath.Join(scratch, konfig.DefaultKustomizationFileName()), kustomization, 0o600)
	generated, _, _, generateErr := fluxkustomize.NewGenerator("", *settings).GenerateManifest(scratch)
	return string(generated), cmp.Or(err, generateErr)
}
