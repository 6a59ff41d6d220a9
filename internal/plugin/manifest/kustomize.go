package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// recorder is the file system that kustomize reads from. It checks each file against the size and alias limits
// before kustomize expands it. It also keeps the file's objects, since kustomize's output has no line numbers.
type recorder struct {
	filesys.FileSystem
	tree    tree
	written []Document
	// parseErr is the error of the first file that did not parse. It is reported only if the build fails, because
	// the file may be the content of a generated ConfigMap and not a manifest.
	parseErr error
}

func (r *recorder) ReadFile(path string) ([]byte, error) {
	data, err := r.tree.content(path)
	if err != nil {
		return nil, err
	}
	documents, err := parse(r.tree.name(path), data, true)
	if errors.Is(err, errExpansion) {
		r.parseErr = err
		return nil, err
	}
	if isManifest(path) {
		r.parseErr = cmp.Or(r.parseErr, err)
	}
	if len(documents) == 0 {
		// The file may be the input of a ConfigMap or Secret generator, which needs its exact bytes.
		return os.ReadFile(filepath.Clean(path))
	}
	r.written = append(r.written, documents...)
	return data, nil
}

func (t tree) kustomize(folder string) ([]Document, error) {
	files := &recorder{FileSystem: filesys.MakeFsOnDisk(), tree: t}
	options := krusty.MakeDefaultOptions()
	// As in Flux, a kustomization may name files above its folder.
	options.LoadRestrictions = types.LoadRestrictionsNone
	built, err := krusty.MakeKustomizer(options).Run(files, folder)
	if err != nil {
		return nil, cmp.Or(files.parseErr, fmt.Errorf("building %s: %w", t.name(folder), err))
	}
	output, err := built.AsYaml()
	if err != nil {
		return nil, err
	}
	documents, err := parse(t.name(folder), output, false)
	for i, document := range documents {
		documents[i].sources = files.sourcesOf(document, t.name(folder))
	}
	return documents, err
}

// sourcesOf finds the resource and the patches of an object, whose name may have gained a prefix or a suffix.
func (r *recorder) sourcesOf(built Document, folder string) []source {
	sources := []source{{file: folder}}
	longest := -1
	for _, written := range r.written {
		name := written.GetName()
		matches := written.GetKind() == built.GetKind() && strings.Contains(built.GetName(), name)
		if !matches || len(name) < longest {
			continue
		}
		if len(name) > longest {
			sources = nil
			longest = len(name)
		}
		sources = append(sources, written.sources...)
	}
	return sources
}
