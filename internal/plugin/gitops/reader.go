package gitops

import (
	"cmp"
	"context"
	"path"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/restate-gitops/restate-operator/internal/plugin/manifest"
)

// reader reads one side of a comparison.
type reader struct {
	tree    *manifest.Tree
	options Options
	builds  buildCache
	ignores ignoreCache
	// start is where the search for units begins.
	start   string
	entries []*entry
	// outside holds the appliers elsewhere in the repository. If none names the start, it may be a part of what one
	// applies, such as a base.
	outside []manifest.Document
	// err is that of the search.
	err error
}

func newReader(tree *manifest.Tree, options Options, builds buildCache) *reader {
	return &reader{tree: tree, options: options, builds: builds, ignores: ignoreCache{}}
}

// root returns the top of the repository, or the named folder if that is not known.
func (r *reader) root() string { return cmp.Or(r.tree.Root, r.tree.Folder()) }

// locate returns the top of the repository that has a path, and whether there is one.
func (r *reader) locate(inside string) (root string, exists bool) {
	roots := []string{r.root()}
	for above := r.tree.Folder(); manifest.IsWithin(above, r.tree.Ceiling); above = filepath.Dir(above) {
		if roots = append(roots, above); above == r.tree.Ceiling {
			break
		}
	}
	for _, root := range roots {
		if manifest.IsFolder(filepath.Join(root, inside)) {
			return root, true
		}
	}
	return r.root(), false
}

// cleanPath returns a path within a repository in its shortest form. As in Flux, it cannot lead out.
func cleanPath(inside string) string { return cmp.Or(path.Clean("/" + inside)[1:], ".") }

// pathsOf returns the paths that a Flux Kustomization or an Application names, in whichever repository.
func pathsOf(object manifest.Document) (paths []string) {
	switch groupKind(object) {
	case fluxKustomization:
		return []string{cleanPath(text(object, "spec", "path"))}
	case application:
		spec, _ := specOf[applicationSpec](object)
		for _, source := range spec.sources() {
			paths = append(paths, cleanPath(source.Path))
		}
	}
	return paths
}

func text(object manifest.Document, fields ...string) string {
	value, _, _ := unstructured.NestedString(object.Object, fields...)
	return value
}

// specOf decodes the fields of an object's spec that a type has.
func specOf[T any](object manifest.Document) (T, error) {
	var typed struct {
		Spec T `json:"spec"`
	}
	_, err := object.Decode(&typed)
	return typed.Spec, err
}

// readUnits reads units that are no entry points of a tool.
func (r *reader) readUnits(ctx context.Context, units []unit) {
	var entries []*entry
	for _, u := range units {
		entries = append(entries, r.follow(ctx, u)...)
	}
	// A file that a kustomization reads, such as a patch, is no object of its own.
	used := map[string]bool{}
	for _, e := range entries {
		for path := range e.files.Read {
			used[path] = used[path] || path != e.path
		}
	}
	r.entries = append(r.entries, slices.DeleteFunc(entries, func(e *entry) bool {
		return !e.isApplier() && !e.isNamed && used[e.path]
	})...)
}

// readMember returns nil for a file that is no manifest.
func (r *reader) readMember(u unit, member string) *entry {
	e := &entry{top: u.name, path: member, files: r.plainView(), prunes: true, cascades: true}
	// What has appliers of its own is where a tool starts, and no part of something else.
	var outside []manifest.Document
	if len(r.outside) > 0 && !r.mayLead(member) {
		outside = r.outside
	}
	e.isInexact = slices.ContainsFunc(outside, func(applier manifest.Document) bool {
		return groupKind(applier) != helmRelease
	})
	e.isNamed = member == r.tree.Path || member == r.tree.Folder()
	var err error
	switch {
	case manifest.IsFolder(member):
		err = r.kustomize(e, member, nil)
	case e.isNamed:
		e.files.Hides = nil
		e.objects, err = e.files.NamedFile()
	case !e.files.Mentions(member, looksLikeManifest) && !e.files.Mentions(member, matters):
		return nil
	case e.files.Mentions(member, mayBeRead):
		e.objects, err = e.files.FoundFile(member)
		if err != nil && e.files.Mentions(member, looksLikeTemplate) {
			err = outOfReach("it seems to be a template: %v", err)
		}
	}
	e.objects = slices.DeleteFunc(e.objects, func(object manifest.Document) bool {
		return !isRead(object.GetAPIVersion(), object.GetKind())
	})
	hasVariables := slices.ContainsFunc(outside, func(applier manifest.Document) bool {
		_, exists, _ := unstructured.NestedFieldNoCopy(applier.Object, "spec", "postBuild")
		return exists
	})
	// With --set, the user knows of a Flux Kustomization that is not in the input.
	if err == nil && (hasVariables || len(r.options.Variables) > 0) {
		err = variables{values: r.options.Variables, keepsOthers: !hasVariables}.substituteAll(e)
	}
	if err != nil {
		e.fail(err)
	}
	return e
}

// topNames returns the units that were read.
func (r *reader) topNames() map[string]bool {
	names := map[string]bool{}
	for _, e := range r.entries {
		names[e.top] = true
	}
	return names
}

// reachedUnits returns the units of which an applier has read a member.
func (r *reader) reachedUnits(units []unit) map[string]bool {
	reached, names := reachedByAppliers(r.entries), map[string]bool{}
	for _, u := range units {
		if slices.ContainsFunc(u.members, func(member string) bool { return reached[member] }) {
			names[u.name] = true
		}
	}
	return names
}
