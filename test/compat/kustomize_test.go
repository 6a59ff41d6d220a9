//go:build linux

package compat

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
	"github.com/restate-gitops/restate-operator/test/release"
)

func TestEveryKustomizePathIsStillThere(t *testing.T) {
	w := offline(t)
	released := kustomizePaths(w, release.Path())
	expectFound(w, released, "Kustomization kustomize/overlays/default", "Component kustomize/components/aws")
	expectNoneGone(w, released.missingFrom(kustomizePaths(w, bed.Path())))
}

// kustomizePaths returns the paths that users name: each kustomization's folder, with its kind, and each loose file.
// The files beside a kustomization.yaml are its own business.
func kustomizePaths(w *World, checkout string) set {
	w.Helper()
	files := os.DirFS(checkout)
	paths := set{}
	w.Must(fs.WalkDir(files, "kustomize", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		folder := path.Dir(name)
		text, err := fs.ReadFile(files, path.Join(folder, "kustomization.yaml"))
		if errors.Is(err, fs.ErrNotExist) {
			paths[name] = true
			return nil
		}
		var kustomization struct{ Kind string }
		if err := errors.Join(err, yaml.Unmarshal(text, &kustomization)); err != nil {
			return err
		}
		paths[kustomization.Kind+" "+folder] = true
		return nil
	}))
	return paths
}
