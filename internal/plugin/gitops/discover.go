package gitops

import (
	"context"
	"path/filepath"
	"slices"

	"sigs.k8s.io/kustomize/api/types"

	"github.com/restate-gitops/restate-operator/internal/plugin/manifest"
)

// unit is a place at which reading can begin: a kustomization, or the files of a folder.
type unit struct {
	// name is its folder, relative to where the search began.
	name string
	// members are files, and folders that have a kustomization.
	members []string
}

// discover returns the units at the start and below it.
func (r *reader) discover() []unit {
	switch {
	case r.tree.IsMissing && (r.start == r.tree.Path || r.tree.Root == ""):
		return nil
	case manifest.IsKustomization(r.start):
		return []unit{{name: ".", members: []string{filepath.Dir(r.start)}}}
	case !manifest.IsFolder(r.start):
		return []unit{{name: ".", members: []string{r.start}}}
	}
	members := r.findMembers(r.start)
	used := map[string]bool{}
	for _, member := range members {
		for _, path := range r.resourcesOf(member, map[string]bool{}) {
			used[path] = used[path] || path != member
		}
	}
	var units []unit
	positions := map[string]int{}
	for _, member := range slices.DeleteFunc(members, func(member string) bool { return used[member] }) {
		name := r.unitOf(member)
		if _, exists := positions[name]; !exists {
			positions[name], units = len(units), append(units, unit{name: name})
		}
		units[positions[name]].members = append(units[positions[name]].members, member)
	}
	return units
}

// findMembers returns the outermost kustomizations, and the manifests outside of those and of charts.
func (r *reader) findMembers(start string) (members []string) {
	files := r.plainView()
	enters := func(folder string) bool {
		if files.KustomizationIn(folder) == "" {
			return !manifest.IsChart(folder)
		}
		// A component cannot be built alone.
		if r.kustomizationIn(folder).Kind != types.ComponentKind {
			members = append(members, folder)
		}
		return false
	}
	if !enters(start) {
		return members
	}
	r.err = files.Walk(start, func(folder string) bool { return !manifest.IsHidden(folder) && enters(folder) },
		func(file string) {
			if manifest.IsManifest(file) && !manifest.IsHidden(file) {
				members = append(members, file)
			}
		})
	return members
}

// unitOf names the unit of a member. By Flux's conventions all of clusters/NAME belongs to one cluster, and a
// folder flux-system to the one above it.
func (r *reader) unitOf(member string) string {
	folder := member
	if !manifest.IsFolder(member) {
		folder = filepath.Dir(member)
	}
	for above := folder; manifest.IsWithin(above, r.start); above = filepath.Dir(above) {
		if filepath.Base(filepath.Dir(above)) == "clusters" {
			return relativeTo(r.start, above)
		}
		if above == r.start {
			break
		}
	}
	if folder != r.start && filepath.Base(folder) == bootstrapName {
		folder = filepath.Dir(folder)
	}
	return relativeTo(r.start, folder)
}

// kustomizationIn returns a folder's kustomization, which is empty if it cannot be read. Its build reports that.
func (r *reader) kustomizationIn(folder string) (k types.Kustomization) {
	files := r.plainView()
	data, _ := files.Text(files.KustomizationIn(folder))
	_ = k.Unmarshal(data)
	k.FixKustomization()
	return k
}

// resourcesOf returns a member, and the files and folders that it is built from, without building it.
func (r *reader) resourcesOf(member string, seen map[string]bool) []string {
	if seen[member] {
		return nil
	}
	seen[member] = true
	all := []string{member}
	if manifest.IsManifest(member) || !manifest.IsFolder(member) {
		return all
	}
	k := r.kustomizationIn(member)
	for _, resource := range slices.Concat(k.Resources, k.Components) {
		all = append(all, r.resourcesOf(filepath.Join(member, resource), seen)...)
	}
	return all
}

// mayLead reports whether a member may hold a Flux Kustomization or an Application.
func (r *reader) mayLead(member string) bool {
	files := r.plainView()
	return slices.ContainsFunc(r.resourcesOf(member, map[string]bool{}), func(path string) bool {
		return files.Mentions(path, leads)
	})
}

// followTops reads the units whose appliers lead into the repository, except for those that another one leads to.
func (r *reader) followTops(ctx context.Context, units []unit) {
	type candidate struct {
		entries []*entry
		leaders []string
		reached map[string]bool
	}
	var candidates []*candidate
	for _, u := range units {
		leaders := slices.DeleteFunc(slices.Clone(u.members), func(member string) bool { return !r.mayLead(member) })
		if len(leaders) == 0 {
			continue
		}
		entries := r.follow(ctx, u)
		// One that cannot be read may lead there too.
		leadsHere := slices.ContainsFunc(entries, func(e *entry) bool { return e.isFatal || (e.isApplier() && e.path != "") })
		if leadsHere {
			candidates = append(candidates, &candidate{entries: entries, leaders: leaders, reached: reachedByAppliers(entries)})
		}
	}
	covers := func(a, b *candidate) bool {
		return !slices.ContainsFunc(b.leaders, func(member string) bool { return !a.reached[member] })
	}
	r.entries = nil
	for i, c := range candidates {
		isCovered := false
		for j, other := range candidates {
			// Of two that lead to each other, the first stays.
			isCovered = isCovered || (i != j && covers(other, c) && (j < i || !covers(c, other)))
		}
		if !isCovered {
			r.entries = append(r.entries, c.entries...)
		}
	}
}

// reachedByAppliers returns the files and the kustomizations' folders that appliers have read.
func reachedByAppliers(entries []*entry) map[string]bool {
	reached := map[string]bool{}
	for _, e := range entries {
		for path, digest := range e.files.Read {
			if !e.isApplier() || digest == "" {
				continue
			}
			reached[path] = true
			if manifest.IsKustomization(path) {
				reached[filepath.Dir(path)] = true
			}
		}
	}
	return reached
}

// appliersOutside returns the appliers in the repository that are not at the tree's path, as they are written.
func (r *reader) appliersOutside() (found []manifest.Document) {
	tree := r.tree
	if tree.Root == "" || tree.Path == tree.Root || tree.Path == manifest.Stdin {
		return nil
	}
	files := tree.View(nil)
	enters := func(folder string) bool { return !manifest.IsHidden(folder) && folder != tree.Path }
	// A folder that cannot be listed is none that the user has named.
	_ = files.Walk(tree.Root, enters, func(file string) {
		if file != tree.Path && manifest.IsManifest(file) && files.Mentions(file, matters) {
			objects, _ := files.FoundFile(file)
			found = append(found, slices.DeleteFunc(objects, func(o manifest.Document) bool { return !isApplier(o) })...)
		}
	})
	return found
}

// leadsIntoPath reports whether an applier names the tree's path, or a folder below it.
func (r *reader) leadsIntoPath(applier manifest.Document) bool {
	paths := append(pathsOf(applier), cleanPath(text(applier, "spec", "chart", "spec", "chart")))
	return slices.ContainsFunc(paths, func(inside string) bool {
		return manifest.IsWithin(filepath.Join(r.tree.Root, inside), r.tree.Path)
	})
}
