package gitops

import (
	"cmp"
	"context"
	"errors"
	"path"
	"path/filepath"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/restate-gitops/restate-operator/internal/plugin/manifest"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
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

// environment is the state of following one unit.
type environment struct {
	*reader
	// known holds the objects that appliers can refer to.
	known map[render.Key]manifest.Document
}

// pending is an applier that is not followed yet.
type pending struct {
	applier manifest.Document
	parent  *entry
}

// follow reads a unit, and all that its appliers lead to.
func (r *reader) follow(ctx context.Context, u unit) []*entry {
	env := environment{reader: r, known: map[render.Key]manifest.Document{}}
	var entries []*entry
	var queue []pending
	for _, member := range u.members {
		if e := r.readMember(u, member); e != nil {
			entries, queue = append(entries, e), append(queue, env.learn(e)...)
		}
	}
	// An applier that applies its own folder comes first, since it may change the appliers beside it.
	slices.SortStableFunc(queue, func(a, b pending) int {
		return cmp.Compare(r.rank(a), r.rank(b))
	})

	followed := map[render.Key]bool{}
	for len(queue) > 0 && ctx.Err() == nil {
		// What an applier refers to may come from another one.
		at := max(slices.IndexFunc(queue, func(p pending) bool { return env.isReady(p.applier) }), 0)
		if r.rank(queue[0]) == 0 {
			at = 0
		}
		next := queue[at]
		queue = slices.Delete(queue, at, at+1)
		key := identity(next.applier)
		if followed[key] && (appliesItself(entries) || next.isCycle()) {
			continue
		}
		followed[key] = true
		e := env.apply(ctx, next)
		entries, queue = append(entries, e), append(env.learn(e), queue...)
	}

	reached := reachedByAppliers(entries)
	for _, e := range entries {
		// The applier's reading of these files is the one that counts.
		if !e.isApplier() && reached[e.path] {
			e.objects, e.doubts, e.err, e.isFatal = nil, nil, nil, false
		}
	}
	return entries
}

// rank is 0 for an applier whose path holds the applier itself, and 1 for any other.
func (r *reader) rank(p pending) int {
	for _, inside := range pathsOf(p.applier) {
		if root, _ := r.locate(inside); !p.parent.isApplier() && manifest.IsWithin(p.parent.path, filepath.Join(root, inside)) {
			return 0
		}
	}
	return 1
}

// appliesItself reports whether an applier has read a file or a kustomization at which reading began.
func appliesItself(entries []*entry) bool {
	return slices.ContainsFunc(entries, func(e *entry) bool {
		return e.isApplier() && e.path != "" && manifest.IsWithin(e.lineage()[0].path, e.path)
	})
}

func (p pending) isCycle() bool {
	return p.parent.descendsFrom(func(e *entry) bool { return e.isApplier() && identity(e.applier) == identity(p.applier) })
}

// readMember returns nil for a file that holds nothing of interest.
func (r *reader) readMember(u unit, member string) *entry {
	e := &entry{top: u.name, path: member, files: r.plainView(), prunes: true, cascades: true}
	e.isNamed = member == r.tree.Path || member == r.tree.Folder()
	var err error
	switch {
	case manifest.IsFolder(member):
		err = r.kustomize(e, member, nil)
	case e.isNamed:
		e.files.Hides = nil
		e.objects, err = e.files.NamedFile()
	case !e.files.Mentions(member, mayBeRead):
		return e
	default:
		e.objects, err = e.files.FoundFile(member)
		if err != nil && !e.files.Mentions(member, looksLikeManifest) && !e.files.Mentions(member, matters) {
			return nil
		}
	}
	e.objects = slices.DeleteFunc(e.objects, func(object manifest.Document) bool {
		return !isRead(object.GetAPIVersion(), object.GetKind())
	})
	if err == nil && len(r.options.Variables) > 0 {
		// The user knows of a Flux Kustomization that is not in the input.
		err = variables{values: r.options.Variables, keepsOthers: true}.substituteAll(e)
	}
	if err != nil {
		e.fail(err)
	}
	return e
}

// learn notes an entry's objects, and returns its appliers.
func (env environment) learn(e *entry) (found []pending) {
	if e.err != nil {
		e.objects = nil
	}
	for _, object := range e.objects {
		env.known[identity(object)] = object
		if isApplier(object) {
			found = append(found, pending{applier: object, parent: e})
		}
		if isEncryptedWhole(object) {
			e.doubts = append(e.doubts, "a file whose kind is encrypted")
		}
	}
	return found
}

// lookUp returns an object that an applier refers to. One without a namespace is taken to be beside the applier.
func (env environment) lookUp(from manifest.Document, to reference) (manifest.Document, bool) {
	key := render.Key{Kind: to.Kind, Namespace: cmp.Or(to.Namespace, from.GetNamespace()), Name: to.Name}
	object, exists := env.known[key]
	if key.Namespace = ""; !exists {
		object, exists = env.known[key]
	}
	return object, exists
}

// isReady reports whether all that an applier refers to is known.
func (env environment) isReady(applier manifest.Document) bool {
	return !slices.ContainsFunc(referencesOf(applier), func(to reference) bool {
		_, exists := env.lookUp(applier, to)
		return !exists && to.Name != bootstrapName
	})
}

// deepest is how many appliers may lead to each other. One that renames what it applies could go on for ever.
const deepest = 12

func (env environment) apply(ctx context.Context, p pending) *entry {
	e := &entry{
		top: p.parent.top, parent: p.parent, applier: p.applier, destination: p.parent.destination,
		files: env.tree.View(nil), isInexact: p.parent.isInexact || opaque.MatchString(jsonOf(p.applier.Object["spec"])),
	}
	var err error
	switch kind := groupKind(p.applier); {
	case len(p.parent.lineage()) > deepest:
		e.err = errors.New("it is nested too deeply")
	case kind == fluxKustomization:
		err = env.applyKustomization(e)
	case kind == helmRelease:
		err = env.applyRelease(ctx, e)
	case kind == application:
		err = env.applyApplication(ctx, e)
	default:
		e.err = errors.New("what it generates is known only to its controller")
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
