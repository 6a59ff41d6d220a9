package gitops

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/restate-gitops/restate-operator/internal/plugin/manifest"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
)

// The positions in a pair.
const (
	newSide = iota
	oldSide
)

// twins are the entries of both sides that are the same applier, or the same path. One may be nil.
type twins [2]*entry

func (t twins) either() *entry { return cmp.Or(t[newSide], t[oldSide]) }

// matching holds the twins of every entry.
type matching map[*entry]*twins

func (p pair) compare() Comparison {
	environmentOf := p.partition()
	matched, byID := matching{}, map[string]*twins{}
	var all []*twins
	for side, r := range p {
		for _, e := range r.entries {
			id := environmentOf[e] + " " + relativeTo(r.start, e.path)
			if e.isApplier() {
				id = environmentOf[e] + " " + e.applier.String()
			}
			if byID[id] == nil || byID[id][side] != nil {
				byID[id] = &twins{}
				all = append(all, byID[id])
			}
			byID[id][side], matched[e] = e, byID[id]
		}
	}

	var comparison Comparison
	environments := map[string]*Environment{}
	for _, t := range all {
		if gap, exists := p.gapOf(*t, matched); exists {
			comparison.Gaps = append(comparison.Gaps, gap)
		}
		name := environmentOf[t.either()]
		environment := cmp.Or(environments[name], &Environment{})
		environments[name] = environment
		environment.New = append(environment.New, matched.objectsOf(t[newSide])...)
		environment.Old = append(environment.Old, matched.objectsOf(t[oldSide])...)
	}
	for _, name := range slices.Sorted(maps.Keys(environments)) {
		if environment := environments[name]; len(environment.Old)+len(environment.New) > 0 {
			comparison.Environments = append(comparison.Environments, *environment)
		}
	}
	comparison.Gaps = slices.Concat(comparison.Gaps,
		p.namespaceGaps(environmentOf, matched), p.unreachedChanges(), p.submoduleChanges())
	return comparison
}

// isUnread reports whether an entry could not be read on one of the sides.
func (m matching) isUnread(e *entry) bool {
	t := m[e]
	return t != nil && slices.ContainsFunc(t[:], func(twin *entry) bool { return twin != nil && twin.err != nil })
}

// objectsOf returns an entry's objects. If one side could not read them, the other's would seem added or removed.
func (m matching) objectsOf(e *entry) (objects []manifest.Document) {
	if e == nil || e.descendsFrom(m.isUnread) {
		return nil
	}
	for _, object := range e.objects {
		if !render.IsRead(object.GroupVersionKind()) {
			continue
		}
		object.Origin.EntryPoint, object.Origin.KeptBecause = e.entryPoint(), m.keptBecause(e, object)
		object.Origin.IsInexact = object.Origin.IsInexact || e.isInexact
		if e.isApplier() {
			object.Origin.Applier, object.Origin.Release = e.applier.String(), e.release
		}
		conceal(&object)
		objects = append(objects, object)
	}
	return objects
}

// gapOf reports an entry that has changed, and of which something was not read.
func (p pair) gapOf(t twins, m matching) (Gap, bool) {
	e := t.either()
	var reasons []string
	for side, twin := range t {
		switch {
		case twin == nil:
		case twin.err != nil && side == oldSide && t[newSide] != nil && t[newSide].err == nil:
			reasons = append(reasons, "before the change, "+twin.err.Error())
		case twin.err != nil:
			reasons = append(reasons, twin.err.Error())
		default:
			for _, skipped := range twin.skipped {
				reasons = append(reasons, "it uses "+skipped)
			}
		}
	}
	isUnchanged := t[newSide].digest(p[newSide].root()) == t[oldSide].digest(p[oldSide].root())
	isOnBothSides := t[newSide] != nil && t[oldSide] != nil
	if len(reasons) == 0 && isOnBothSides && !slices.Equal(t[newSide].follows, t[oldSide].follows) {
		isUnchanged, reasons = false, []string{"it changes its branch, its repository, or an input that only the cluster has"}
	}
	if len(reasons) == 0 || isUnchanged || (t[newSide] == nil && e.parent.descendsFrom(m.isUnread)) {
		return Gap{}, false
	}
	slices.Sort(reasons)
	why := readable(manifest.WithoutCredentials(strings.Join(slices.Compact(reasons), "; ")))
	if e.isApplier() {
		key := identity(e.applier)
		isOurs := func(object manifest.Document) bool { return render.IsOurs(object.GroupVersionKind()) }
		return Gap{
			EntryPoint: e.parent.entryPoint(), Kind: key.Kind, Namespace: key.Namespace, Name: key.Name, Why: why,
			IsBroken: isOnBothSides && e.isBroken && slices.ContainsFunc(t[oldSide].objects, isOurs),
		}, true
	}
	r := p[slices.Index(t[:], e)]
	gap := Gap{Kind: FolderKind, Name: relativeTo(r.root(), e.path), Why: why}
	if !manifest.IsFolder(e.path) {
		gap.Kind = "File"
	}
	return gap, true
}
