package gitops

import (
	"slices"
	"strings"

	"github.com/restate-gitops/restate-operator/internal/plugin/manifest"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
)

// A repository does not say which of its folders go to the same Kubernetes cluster. Those that Flux begins at never
// do. Any others are taken to, unless they define the same object. They are then told apart by as little of their
// path as does that, so that envs/staging/apps stays with envs/staging/restate.

// lineOf returns the steps that can tell an entry from another, and how many of them always do.
func (r *reader) lineOf(e *entry, isFlux, isOneCluster bool) (steps []string, least int) {
	steps = strings.Split(e.top, "/")
	if isFlux {
		least = len(steps)
	}
	// One folder may hold a file, or an applier, for each environment.
	if lineage := e.lineage(); len(lineage) > 1 && !isOneCluster {
		steps = append(steps, relativeTo(r.start, lineage[0].path), lineage[1].applier.String())
	}
	return steps, least
}

// partition names the environment of each entry of both sides.
func (p pair) partition() map[*entry]string {
	isFlux, isOneCluster := map[string]bool{}, map[string]bool{}
	for _, r := range p {
		for _, e := range r.entries {
			isKustomization := e.isApplier() && e.path != "" && groupKind(e.applier) == fluxKustomization
			isFlux[e.top] = isFlux[e.top] || isKustomization
			isOneCluster[e.top] = isOneCluster[e.top] || (isKustomization && manifest.IsWithin(e.lineage()[0].path, e.path))
		}
	}
	for depth := 0; ; depth++ {
		names, collides := map[*entry]string{}, false
		for _, r := range p {
			type place struct {
				environment string
				object      render.Key
			}
			definedBy := map[place][]string{}
			for _, e := range r.entries {
				steps, least := r.lineOf(e, isFlux[e.top], isOneCluster[e.top])
				names[e] = strings.Join(steps[:min(max(depth, least), len(steps))], "/") + " " + e.destination
				for _, key := range e.defines() {
					other, isDefined := definedBy[place{names[e], key}]
					collides = collides || (isDefined && !slices.Equal(other, steps))
					definedBy[place{names[e], key}] = steps
				}
			}
		}
		if !collides {
			return names
		}
	}
}

// defines returns the objects that no two entries of an environment can share.
func (e *entry) defines() (keys []render.Key) {
	if e.isApplier() {
		keys = append(keys, identity(e.applier))
	}
	for _, object := range e.objects {
		if render.IsOurs(object.GroupVersionKind()) {
			keys = append(keys, identity(object))
		}
	}
	return keys
}
