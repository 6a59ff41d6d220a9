package gitops

import (
	"encoding/json"
	"path/filepath"

	"github.com/restate-gitops/restate-operator/internal/plugin/manifest"
)

// buildCache holds the results of kustomize and helm. Most commits change few of them, so the second side of a
// comparison costs little.
type buildCache map[string]cachedBuild

type cachedBuild struct {
	manifest.Built
	// inputs holds the digest of each file that was read, by its path from the built folder.
	inputs map[string]string
	// rendered is what helm has printed.
	rendered []byte
}

// isCurrent reports whether a folder has the same inputs, and notes them as read if so.
func (c cachedBuild) isCurrent(files *manifest.Files, folder string) bool {
	trial := files.View(files.Hides)
	for relative, digest := range c.inputs {
		path := filepath.Join(folder, relative)
		if _, _ = trial.Bytes(path); trial.Read[path] != digest {
			return false
		}
	}
	for path, digest := range trial.Read {
		files.Read[path] = digest
	}
	return true
}

// kustomize adds the objects of a kustomization to an entry.
func (r *reader) kustomize(e *entry, folder string, overlay map[string]string) error {
	key := jsonOf([]any{relativeTo(r.root(), folder), overlay})
	cached, exists := r.builds[key]
	var err error
	// A file that is added to a chart changes none of the inputs.
	if !exists || cached.HasCharts || !cached.isCurrent(e.files, folder) {
		files := e.files.View(e.files.Hides)
		cached = cachedBuild{inputs: map[string]string{}}
		build := manifest.Build{Overlay: overlay, Keeps: isRead, Fetches: r.options.Fetches}
		cached.Built, err = files.Kustomize(folder, build)
		for path, digest := range files.Read {
			cached.inputs[relativeTo(folder, path)], e.files.Read[path] = digest, digest
		}
		if err == nil {
			r.builds[key] = cached
		}
	}
	e.add(cached.Built)
	e.resources = map[string]bool{}
	for _, resource := range cached.Resources {
		e.resources[filepath.Join(folder, resource)] = true
	}
	return err
}

func (e *entry) add(built manifest.Built) {
	e.skipped = append(e.skipped, built.Skipped...)
	e.isInexact = e.isInexact || built.IsInexact
	for _, object := range built.Documents {
		e.objects = append(e.objects, object.Copy())
	}
}

// jsonOf encodes a value that was decoded from JSON or YAML.
func jsonOf(value any) string {
	data, _ := json.Marshal(value) //nolint:errchkjson // See above.
	return string(data)
}
