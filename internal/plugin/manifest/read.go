package manifest

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/konfig"
	"sigs.k8s.io/yaml"
)

// Stdin is the path that stands for standard input.
const Stdin = "-"

// Read returns the objects in a file, a folder with all below it, a kustomization, or stdin.
func Read(path string, stdin io.Reader) ([]Document, error) {
	if path != Stdin {
		return tree{name: relative}.read(path)
	}
	data, err := readLimited("stdin", stdin)
	if err != nil {
		return nil, err
	}
	return parse("stdin", data, false)
}

// ReadValue decodes a YAML file that is no Kubernetes object.
func ReadValue(path string, into any) error {
	data, err := tree{name: relative}.content(path)
	if err == nil {
		_, err = split(relative(path), data)
	}
	if err != nil {
		return err
	}
	return yaml.Unmarshal(data, into)
}

// relative shortens a path that lies below the working directory.
func relative(path string) string {
	here, _ := os.Getwd()
	return strings.TrimPrefix(path, here+string(filepath.Separator))
}

// tree reads files and folders. name returns what a file is called in messages.
type tree struct{ name func(path string) string }

func (t tree) read(path string) ([]Document, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s: %w", t.name(path), fs.ErrNotExist)
	case err != nil:
		return nil, err
	case info.IsDir():
		return t.folder(path)
	case slices.Contains(konfig.RecognizedKustomizationFileNames(), info.Name()):
		return t.kustomize(filepath.Dir(path))
	}
	return t.file(path, false)
}

// folder builds a folder that has a kustomization, and descends into any other, as Flux does.
func (t tree) folder(path string) ([]Document, error) {
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	hasKustomization := slices.ContainsFunc(entries, func(entry fs.DirEntry) bool {
		return slices.Contains(konfig.RecognizedKustomizationFileNames(), entry.Name())
	})
	if hasKustomization {
		return t.kustomize(path)
	}
	var all []Document
	for _, entry := range entries {
		var documents []Document
		inner := filepath.Join(path, entry.Name())
		switch {
		case strings.HasPrefix(entry.Name(), "."):
		case entry.IsDir():
			documents, err = t.folder(inner)
		case isManifest(inner):
			documents, err = t.file(inner, true)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, documents...)
	}
	return all, nil
}

func isManifest(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
}

func (t tree) file(path string, lenient bool) ([]Document, error) {
	data, err := t.content(path)
	if err != nil {
		return nil, err
	}
	return parse(t.name(path), data, lenient)
}

func (t tree) content(path string) ([]byte, error) {
	file, err := os.Open(filepath.Clean(path))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readLimited(t.name(path), file)
}
