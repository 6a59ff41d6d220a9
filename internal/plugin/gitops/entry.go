package gitops

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/restate-gitops/restate-operator/internal/plugin/manifest"
)

// entry is one source of objects: an applier, or a file or a kustomization at which reading begins.
type entry struct {
	// top names the unit at which reading began.
	top string
	// parent is the entry that holds the applier. Both are empty where reading begins.
	parent  *entry
	applier manifest.Document
	// path is the file or the folder that was read. It is empty if the source is not in this repository.
	path string
	// isNamed is true of the very path that the user has given.
	isNamed bool
	// destination names the Kubernetes cluster, if that is not the one in which the tool runs.
	destination string

	objects []manifest.Document
	files   *manifest.Files
	// resources are the files that only add objects of their own, and so change nothing that was skipped.
	resources map[string]bool
	// follows names the inputs that are not in this revision: the URL and the branch of a source, and the ConfigMaps and
	// Secrets that only the cluster has.
	follows []string
	// release names the Helm release of a HelmRelease. Under a new name, the old one is uninstalled first.
	release string
	// settings are what else the objects depend on, such as variables and values.
	settings []string
	// prunes is true if an object that leaves the source is deleted, and cascades if all go with the applier.
	prunes, cascades bool
	// isInexact is true if an input is not known, so that the tool may apply something else.
	isInexact bool
	// skipped names what was left out. The objects are the rest.
	skipped []string
	// err says why there are no objects. isBroken is true if the tool would fail too, and isFatal if the entry plainly
	// holds something that a plan depends on.
	err               error
	isBroken, isFatal bool
}

func (e *entry) isApplier() bool { return e.parent != nil }

// descendsFrom reports whether the entry, or one above it, matches.
func (e *entry) descendsFrom(matches func(*entry) bool) bool {
	return e != nil && (matches(e) || e.parent.descendsFrom(matches))
}

// lineage returns the entries that lead to this one, which comes last.
func (e *entry) lineage() []*entry {
	if e == nil {
		return nil
	}
	return append(e.parent.lineage(), e)
}

// entryPoint is what a plan groups the entry's changes under.
func (e *entry) entryPoint() string {
	var parts []string
	if e.top != "." {
		parts = append(parts, e.top)
	}
	if e.isApplier() {
		parts = append(parts, e.applier.String())
	}
	return strings.Join(parts, ", ")
}

// outOfReachError is why something cannot be read from here, although nothing is wrong with it.
type outOfReachError string

func (e outOfReachError) Error() string { return string(e) }

func outOfReach(format string, args ...any) error {
	return outOfReachError(fmt.Sprintf(format, args...))
}

// fail notes why the entry cannot be read.
func (e *entry) fail(err error) {
	e.err = err
	_, isOutOfReach := errors.AsType[outOfReachError](err)
	// What was left out, such as a remote base or a submodule, may be the cause.
	if isOutOfReach || len(e.skipped) > 0 || strings.Contains(err.Error(), manifest.ErrNotFetched.Error()) {
		return
	}
	e.isBroken, e.isFatal = true, e.isNamed
	for path := range e.files.Read {
		if e.files.IsInSubmodule(path) {
			e.isBroken, e.isFatal = false, false
			return
		}
		e.isFatal = e.isFatal || e.files.Mentions(path, matters)
	}
}

// digest changes with anything that the objects depend on which the entry has not read.
func (e *entry) digest(base string) string {
	if e == nil {
		return ""
	}
	inputs := fmt.Appendln(nil, e.settings)
	if e.isApplier() {
		inputs = fmt.Appendln(inputs, e.applier.Object["spec"])
	}
	for _, path := range slices.Sorted(maps.Keys(e.files.Read)) {
		if digest := e.files.Read[path]; digest != "" && (e.err != nil || !e.resources[path]) {
			inputs = fmt.Appendln(inputs, relativeTo(base, path), digest)
		}
	}
	return manifest.Digest(inputs)
}

// relativeTo names a path in the same way on both sides of a comparison.
func relativeTo(base, path string) string {
	relative, err := filepath.Rel(base, path)
	if err != nil {
		return path
	}
	return filepath.ToSlash(relative)
}
