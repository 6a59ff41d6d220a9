package manifest

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"sigs.k8s.io/kustomize/api/konfig"
)

var workingDirectory = sync.OnceValue(func() string {
	here, _ := os.Getwd() // Without one, only absolute paths can be read.
	return withoutLinks(here)
})

// withoutLinks resolves symbolic links, as kustomize does. A path that does not exist stays as it is.
func withoutLinks(path string) string {
	resolved, _ := filepath.EvalSymlinks(path)
	return cmp.Or(resolved, path)
}

// IsFolder reports whether a path is a folder that exists.
func IsFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// IsWithin reports whether a path is a folder, or lies below it.
func IsWithin(path, folder string) bool {
	return path == folder || strings.HasPrefix(path, strings.TrimSuffix(folder, separatorText)+separatorText)
}

const separatorText = string(filepath.Separator)

// IsManifest reports whether a file has the name of a YAML or JSON file.
func IsManifest(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))
}

// IsChart reports whether a folder is a Helm chart.
func IsChart(folder string) bool {
	_, err := os.Stat(filepath.Join(folder, "Chart.yaml"))
	return err == nil
}

// IsHidden reports whether a search for manifests passes over a file or a folder.
func IsHidden(path string) bool {
	name := filepath.Base(path)
	return strings.HasPrefix(name, ".") || name == "node_modules"
}

// content is a file as it is on disk. If it is too large, data is its start.
type content struct {
	data []byte
	err  error
}

func (t *Tree) content(path string) content {
	read, isRead := t.contents[path]
	if isRead {
		return read
	}
	if path == Stdin {
		read.data, read.err = readLimited("stdin", t.stdin)
	} else if file, err := os.Open(filepath.Clean(path)); err != nil {
		read.err = err
	} else {
		read.data, read.err = readLimited(t.Name(path), file)
		_ = file.Close() // It was only read.
	}
	t.contents[path] = read
	return read
}

// Files is a view of a tree that notes which files a result depends on.
type Files struct {
	*Tree
	// Hides, if set, reports whether a file counts as missing.
	Hides func(path string) bool
	// Read holds the digest of each file that was asked for, and "" for one that is missing.
	Read map[string]string
}

// View returns a view of the tree from which nothing was read yet.
func (t *Tree) View(hides func(path string) bool) *Files {
	return &Files{Tree: t, Hides: hides, Read: map[string]string{}}
}

func (f *Files) hides(path string) bool { return f.Hides != nil && f.Hides(path) }

// Bytes returns a file as it is on disk.
func (f *Files) Bytes(path string) ([]byte, error) {
	f.Read[path] = ""
	if f.hides(path) {
		return nil, fmt.Errorf("%s is left out by .sourceignore: %w", f.Name(path), fs.ErrNotExist)
	}
	read := f.content(path)
	if read.data != nil {
		f.Read[path] = Digest(read.data)
	}
	return read.data, read.err
}

// Text returns a file in UTF-8.
func (f *Files) Text(path string) ([]byte, error) {
	data, err := f.Bytes(path)
	return decodeText(data), err
}

// Digest returns a text that differs for different data.
func Digest(data []byte) string { return fmt.Sprintf("%x", sha256.Sum256(data)) }

// KustomizationIn returns the path of a folder's kustomization, or "".
func (f *Files) KustomizationIn(folder string) string {
	for _, name := range konfig.RecognizedKustomizationFileNames() {
		path := filepath.Join(folder, name)
		if _, err := os.Stat(path); err == nil && !f.hides(path) {
			return path
		}
	}
	return ""
}

// List returns the files and the folders in a folder, in order. Like Flux and Argo CD, it takes a link for a file.
func (f *Files) List(folder string) (files, folders []string, err error) {
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		switch path := filepath.Join(folder, entry.Name()); {
		case f.gitIgnored[path], entry.Name() == ".git":
		case entry.IsDir():
			folders = append(folders, path)
		case !f.hides(path):
			files = append(files, path)
		}
	}
	return files, folders, err
}

// Walk visits the files in and below a folder. It goes into a folder below if enters says so.
func (f *Files) Walk(folder string, enters func(folder string) bool, visit func(file string)) error {
	files, folders, err := f.List(folder)
	for _, file := range files {
		visit(file)
	}
	for _, inner := range folders {
		if enters(inner) {
			err = cmp.Or(err, f.Walk(inner, enters, visit))
		}
	}
	return err
}

// ReadAll notes that a result depends on all of a folder, which another program reads. It returns their digest.
func (f *Files) ReadAll(folder string) string {
	var digests []byte
	// That program reports what cannot be read.
	_ = f.Walk(folder, func(string) bool { return true }, func(file string) {
		_, _ = f.Bytes(file)
		digests = fmt.Appendln(digests, strings.TrimPrefix(file, folder), f.Read[file])
	})
	return Digest(digests)
}
