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

// recorder is the file system of a build. It holds each file to the limits before kustomize expands
// it, and keeps its objects, since kustomize's output has no positions.
type recorder struct {
	filesys.FileSystem
	tree    tree
	written []Document
	// mistake is the first file that did not parse, which matters only if the build fails: it may be a ConfigMap's content.
	mistake error
}

func (r *recorder) ReadFile(path string) ([]byte, error) {
	data, err := r.tree.content(path)
	if err != nil {
		return nil, err
	}
	documents, err := parse(r.tree.name(path), data, true)
	if errors.Is(err, errExpansion) {
		r.mistake = err
		return nil, err
	}
	if isManifest(path) {
		r.mistake = cmp.Or(r.mistake, err)
	}
	if len(documents) == 0 {
		// A generator takes its file byte for byte.
		return os.ReadFile(filepath.Clean(path))
	}
	r.written = append(r.written, documents...)
	return data, nil
}

func (t tree) kustomize(folder string) ([]Document, error) {
	options, files := krusty.MakeDefaultOptions(), &recorder{FileSystem: filesys.MakeFsOnDisk(), tree: t}
	// As in Flux, a kustomization may name files above its folder.
	options.LoadRestrictions = types.LoadRestrictionsNone
	built, err := krusty.MakeKustomizer(options).Run(files, folder)
	if err != nil {
		return nil, cmp.Or(files.mistake, fmt.Errorf("building %s: %w", t.name(folder), err))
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
	sources, longest := []source{{file: folder}}, -1
	for _, written := range r.written {
		name := written.GetName()
		if written.GetKind() != built.GetKind() || !strings.Contains(built.GetName(), name) || len(name) < longest {
			continue
		}
		if len(name) > longest {
			sources, longest = nil, len(name)
		}
		sources = append(sources, written.sources...)
	}
	return sources
}
