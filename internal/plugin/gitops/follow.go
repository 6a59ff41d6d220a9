package gitops

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"

	"github.com/restate-gitops/restate-operator/internal/plugin/manifest"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
)

// follower is the state of following the appliers of one unit.
type follower struct {
	*reader
	// known holds the objects that appliers can refer to.
	known map[render.Key]manifest.Document
}

// pending is an applier that is not followed yet.
type pending struct {
	applier manifest.Document
	parent  *entry
	// needs are the objects that it refers to, which another applier may bring.
	needs []reference
}

// follow reads a unit, and all that its appliers lead to.
func (r *reader) follow(ctx context.Context, u unit) []*entry {
	f := follower{reader: r, known: map[render.Key]manifest.Document{}}
	var entries []*entry
	var own, waiting []pending
	for _, member := range u.members {
		if e := r.readMember(u, member); e != nil {
			entries, own = append(entries, e), append(own, f.learn(e)...)
		}
	}
	followed := map[render.Key]bool{}
	add := func(p pending) {
		followed[identity(p.applier)] = true
		e := f.apply(ctx, p)
		entries, waiting = append(entries, e), append(waiting, f.learn(e)...)
	}

	// An applier that applies its own folder may change the appliers beside it, so its copies of them count.
	bootstrap := slices.IndexFunc(own, r.appliesOwnFolder)
	if bootstrap >= 0 {
		add(own[bootstrap])
	}
	waiting = append(waiting, own...)
	for len(waiting) > 0 && ctx.Err() == nil {
		at := max(slices.IndexFunc(waiting, f.isReady), 0)
		next := waiting[at]
		waiting = slices.Delete(waiting, at, at+1)
		// Without a bootstrap, two files may define an applier of the same name for two environments.
		if isRepeated := followed[identity(next.applier)] && (bootstrap >= 0 || next.isCycle()); !isRepeated {
			add(next)
		}
	}

	reached := reachedByAppliers(entries)
	for _, e := range entries {
		// The applier's reading of these files is the one that counts.
		if !e.isApplier() && reached[e.path] {
			e.objects, e.skipped, e.err, e.isFatal = nil, nil, nil, false
		}
	}
	return entries
}

func (r *reader) appliesOwnFolder(p pending) bool {
	return slices.ContainsFunc(pathsOf(p.applier), func(inside string) bool {
		root, _ := r.locate(inside)
		return manifest.IsWithin(p.parent.path, filepath.Join(root, inside))
	})
}

func (p pending) isCycle() bool {
	return p.parent.descendsFrom(func(e *entry) bool {
		return e.isApplier() && identity(e.applier) == identity(p.applier)
	})
}

// learn notes an entry's objects, and returns its appliers.
func (f follower) learn(e *entry) (found []pending) {
	if e.err != nil {
		e.objects = nil
	}
	for _, object := range e.objects {
		f.known[identity(object)] = object
		if isApplier(object) {
			found = append(found, pending{applier: object, parent: e, needs: referencesOf(object)})
		}
		if isEncryptedWhole(object) {
			e.skipped = append(e.skipped, "a file whose kind is encrypted")
			e.settings = append(e.settings, jsonOf(object.Object))
		}
	}
	return found
}

// lookUp returns an object that an applier refers to. One without a namespace is taken to be beside the applier.
func (f follower) lookUp(from manifest.Document, to reference) (manifest.Document, bool) {
	namespace := cmp.Or(to.Namespace, from.GetNamespace())
	if object, exists := f.known[render.Key{Kind: to.Kind, Namespace: namespace, Name: to.Name}]; exists {
		return object, true
	}
	object, exists := f.known[render.Key{Kind: to.Kind, Name: to.Name}]
	return object, exists
}

// isReady reports whether all that an applier refers to is known.
func (f follower) isReady(p pending) bool {
	return !slices.ContainsFunc(p.needs, func(to reference) bool {
		_, exists := f.lookUp(p.applier, to)
		return !exists && to.Name != bootstrapName
	})
}

// deepest is how many appliers may lead to each other. One that renames what it applies could go on for ever.
const deepest = 12

func (f follower) apply(ctx context.Context, p pending) *entry {
	e := &entry{
		top: p.parent.top, parent: p.parent, applier: p.applier, destination: p.parent.destination,
		files: f.tree.View(nil), isInexact: p.parent.isInexact || opaque.MatchString(jsonOf(p.applier.Object["spec"])),
	}
	var err error
	switch kind := groupKind(p.applier); {
	case len(p.parent.lineage()) > deepest:
		err = outOfReach("it is nested too deeply")
	case kind == fluxKustomization:
		err = f.applyKustomization(e)
	case kind == helmRelease:
		err = f.applyRelease(ctx, e)
	case kind == application:
		err = f.applyApplication(ctx, e)
	default:
		err = outOfReach("what it generates is known only to its controller")
	}
	if err != nil {
		e.fail(err)
	}
	return e
}
