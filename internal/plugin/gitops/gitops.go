// Package gitops reads a repository as Flux and Argo CD do, and says what it could not read.
//
// These terms are used throughout:
//
//   - An applier is an object that applies others: a Flux Kustomization, a HelmRelease or an Argo CD Application.
//   - A unit is a folder at which reading can begin. Its members are its manifests and kustomizations.
//   - A top is a unit whose appliers lead into the repository, and that no other unit's appliers lead to.
//   - An entry is a member or an applier, with the objects that were read from it.
//
// Reading begins at the tops, and follows each applier from there. Without a top, it reads every unit.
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
	// IsBroken is true if it has applied objects of the operator's, and the tool now fails on it.
	IsBroken bool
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
			if e.isFatal && (r == sides[newSide] || e.isNamed) {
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
	for side, r := range p {
		r.start = start(r)
		units[side] = r.discover()
		r.followTops(ctx, units[side])
		tops[side], reached[side] = r.topNames(), r.reachedUnits(units[side])
	}
	hasTops := len(tops[newSide])+len(tops[oldSide]) > 0
	for side, r := range p {
		other := newSide + oldSide - side
		var rest []unit
		for _, u := range units[side] {
			switch {
			case tops[side][u.name], reached[side][u.name]:
				// It is read already.
			case tops[other][u.name]:
				rest = append(rest, u)
			case reached[other][u.name]:
				// Its applier is what the commit adds or removes.
			case !hasTops, r.start != r.root():
				// Below the top of the repository, the user has named what is to be read.
				rest = append(rest, u)
			}
		}
		r.readUnits(ctx, rest)
	}
}

// readFromOutside is for a path into which an applier elsewhere in the repository leads. What that applies depends on
// its variables and patches, so the whole repository is read, and all else is then left out.
func (p pair) readFromOutside(ctx context.Context) bool {
	var outside []manifest.Document
	isLedInto := false
	for _, r := range p {
		for _, applier := range r.appliersOutside() {
			outside, isLedInto = append(outside, applier), isLedInto || r.leadsIntoPath(applier)
		}
	}
	if isLedInto {
		p.readFrom(ctx, (*reader).root)
	}
	for _, r := range p {
		r.start, r.outside = r.tree.Path, outside
		isWanted := func(e *entry) bool { return e.isApplier() && manifest.IsWithin(e.path, r.tree.Path) }
		r.entries = slices.DeleteFunc(r.entries, func(e *entry) bool { return !e.descendsFrom(isWanted) })
	}
	return len(p[newSide].entries)+len(p[oldSide].entries) > 0
}
