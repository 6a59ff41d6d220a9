// Package gitops reads a repository as Flux and Argo CD do, and says what it could not read.
//
// An applier is an object that applies others: a Flux Kustomization, a HelmRelease or an Argo CD Application. Reading
// begins at the folders that hold appliers and that no applier leads to, and follows each applier from there.
package gitops

import (
	"context"
	"slices"

	"github.com/restate-gitops/restate-operator/internal/plugin/manifest"
)

// Options supply what a repository does not say.
type Options struct {
	// Variables are values for Flux's postBuild variables that the repository does not have.
	Variables map[string]string
	// URLs name the repository, beside its git remotes.
	URLs []string
	// Fetches allows remote bases.
	Fetches bool
}

// Environment holds the objects that go to one Kubernetes cluster, before and after a change. They are those of
// the operator's kinds, and the ConfigMaps, Secrets, Namespaces and CRDs.
type Environment struct {
	Old, New []manifest.Document
}

// Gap is something that has changed, and was not examined.
type Gap struct {
	EntryPoint            string
	Kind, Namespace, Name string
	Why                   string
}

// FolderKind is the kind of a gap that is no object.
const FolderKind = "Folder"

// Comparison is two revisions of a repository.
type Comparison struct {
	Environments []Environment
	Gaps         []Gap
}

// Read reads one revision, as if all of it were new.
func Read(ctx context.Context, tree *manifest.Tree, options Options) (Comparison, error) {
	return Compare(ctx, tree.Empty(), tree, options)
}

// Compare reads two revisions.
func Compare(ctx context.Context, old, updated *manifest.Tree, options Options) (Comparison, error) {
	builds := buildCache{}
	// The new side comes first, so that a build which both share names its files in messages.
	sides := pair{newReader(updated, options, builds), newReader(old, options, builds)}
	sides.read(ctx)
	for _, r := range sides {
		if r.err != nil {
			return Comparison{}, r.err
		}
		for _, e := range r.entries {
			// A commit may well repair what was broken, so on the old side only the named path must be readable.
			if e.isFatal && (r == sides[0] || e.isNamed) {
				return Comparison{}, e.err
			}
		}
	}
	return sides.compare(), ctx.Err()
}

// pair holds the readers of the new side and of the old one. Both must take the same folders for entry points, or a
// folder that an applier has stopped leading to would be read for its own sake, and seem to be applied still.
type pair [2]*reader

func (p pair) read(ctx context.Context) {
	if p.readFromOutside(ctx) {
		return
	}
	p.readFrom(ctx, func(r *reader) string { return r.tree.Path })
}

func (p pair) readFrom(ctx context.Context, start func(*reader) string) {
	var units [2][]unit
	var tops, reached [2]map[string]bool
	for i, r := range p {
		r.start = start(r)
		units[i] = r.discover()
		r.followTops(ctx, units[i])
		tops[i], reached[i] = r.topNames(), r.reachedUnits(units[i])
	}
	for i, r := range p {
		other := 1 - i
		// At the top of a repository that has appliers, nothing else is applied. Below it, the user has named a path.
		readsAll := len(tops[i])+len(tops[other]) == 0 || r.start != r.root()
		r.readUnits(ctx, slices.DeleteFunc(units[i], func(u unit) bool {
			isWanted := tops[other][u.name] || (readsAll && !reached[other][u.name])
			return !isWanted || tops[i][u.name] || reached[i][u.name]
		}))
	}
}

// readFromOutside is for a path that an applier elsewhere in the repository names. What that applies depends on its
// variables and patches, so the whole repository is read, and all else is then left out.
func (p pair) readFromOutside(ctx context.Context) bool {
	if !slices.ContainsFunc(p[:], (*reader).isNamedFromOutside) {
		return false
	}
	p.readFrom(ctx, (*reader).root)
	for _, r := range p {
		r.start = r.tree.Path
		r.entries = slices.DeleteFunc(r.entries, func(e *entry) bool {
			return !e.descendsFrom(func(above *entry) bool { return above.isApplier() && above.path == r.tree.Path })
		})
	}
	return len(p[0].entries)+len(p[1].entries) > 0
}
