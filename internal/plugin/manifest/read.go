package manifest

import (
	"context"
	"io"
	"path/filepath"
	"regexp"
	"slices"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/yaml"
)

// Groups returns a pattern that finds objects of some API groups in a text, even if that does not parse.
func Groups(groups string) *regexp.Regexp {
	return regexp.MustCompile(`(?i)apiVersion["']?\s*:\s*["']?(?:` + groups + `)\\?/`)
}

// OurGroups matches the API groups of the operator.
const OurGroups = `(?:operator\.)?restate\.dev`

var oursAndCRDs = Groups(OurGroups + `|apiextensions\.k8s\.io`)

// Read returns the objects in a file, a folder with all below it, a kustomization, or stdin.
func Read(path string, stdin io.Reader) ([]Document, error) {
	tree, err := side{path: path}.open(context.Background(), stdin, false)
	if err != nil {
		return nil, err
	}
	return tree.Documents()
}

// ReadValue decodes a YAML file that is no Kubernetes object.
func ReadValue(path string, into any) error {
	files := (&Tree{contents: map[string]content{}}).View(nil)
	data, err := files.Text(path)
	if err == nil {
		_, err = split(files.Name(path), data)
	}
	if err != nil {
		return err
	}
	return yaml.Unmarshal(data, into)
}

// IsKustomization reports whether a file has the name of a kustomization.
func IsKustomization(path string) bool {
	return slices.Contains(konfig.RecognizedKustomizationFileNames(), filepath.Base(path))
}

// Documents returns the objects at the tree's path as they are written, without following Flux or Argo CD.
func (t *Tree) Documents() ([]Document, error) {
	files := t.View(nil)
	switch {
	case t.IsMissing:
		return nil, nil
	case IsFolder(t.Path), IsKustomization(t.Path):
		return files.folder(t.Folder())
	}
	return files.NamedFile()
}

// NamedFile returns the objects in the file that the tree's path names, or in stdin. It may hold nothing else.
func (f *Files) NamedFile() ([]Document, error) {
	name := f.Name(f.Path)
	if f.Path == Stdin {
		name = "stdin"
	}
	data, err := f.Text(f.Path)
	if err != nil {
		return nil, err
	}
	return parse(name, data, false)
}

// FoundFile returns the objects in a file that a search has found, which may be another program's.
func (f *Files) FoundFile(path string) ([]Document, error) {
	data, err := f.Text(path)
	if err != nil {
		return nil, err
	}
	return Parse(f.Name(path), data)
}

// Mentions reports whether a file has text that matches a pattern.
func (f *Files) Mentions(path string, pattern *regexp.Regexp) bool {
	data, _ := f.Text(path) // Of a file that is too large, this is the start.
	return pattern.Match(data)
}

// folder builds a folder that has a kustomization, and descends into any other.
func (f *Files) folder(path string) ([]Document, error) {
	if f.KustomizationIn(path) != "" {
		built, err := f.Kustomize(path, Build{Fetches: true})
		return built.Documents, err
	}
	files, folders, err := f.List(path)
	if err != nil {
		return nil, err
	}
	var all []Document
	for _, file := range slices.DeleteFunc(files, IsHidden) {
		if !IsManifest(file) {
			continue
		}
		documents, err := f.FoundFile(file)
		if err != nil && f.Mentions(file, oursAndCRDs) {
			return nil, err
		}
		all = append(all, documents...)
	}
	for _, inner := range slices.DeleteFunc(folders, IsHidden) {
		// Of a chart, only the CRDs are no templates.
		if IsChart(path) && filepath.Base(inner) == "templates" {
			continue
		}
		documents, err := f.folder(inner)
		if err != nil {
			return nil, err
		}
		all = append(all, documents...)
	}
	return all, nil
}
