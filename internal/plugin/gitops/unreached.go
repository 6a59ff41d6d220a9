package gitops

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"

	"github.com/restate-gitops/restate-operator/internal/plugin/manifest"
)

// unreachedChanges reports the folders in which a manifest has changed that no entry has read.
func (p pair) unreachedChanges() (gaps []Gap) {
	hasGenerator := slices.ContainsFunc(slices.Concat(p[newSide].entries, p[oldSide].entries), func(e *entry) bool {
		return e.isApplier() && slices.Contains(generators, groupKind(e.applier))
	})
	updated, old := p[newSide].survey(hasGenerator), p[oldSide].survey(hasGenerator)
	reasons := map[string]string{}
	for _, name := range slices.AppendSeq(slices.Collect(maps.Keys(updated)), maps.Keys(old)) {
		file, exists := updated[name]
		if !exists {
			file = old[name]
		}
		if !file.isRead && updated[name].digest != old[name].digest {
			reasons[file.folder] = max(reasons[file.folder], file.why)
		}
	}
	for _, folder := range slices.Sorted(maps.Keys(reasons)) {
		gaps = append(gaps, Gap{Kind: FolderKind, Name: folder, Why: reasons[folder]})
	}
	return gaps
}

// submoduleChanges reports the git submodules that point to another commit.
func (p pair) submoduleChanges() (gaps []Gap) {
	updated, old := p[newSide].tree.Submodules, p[oldSide].tree.Submodules
	all := slices.AppendSeq(slices.Collect(maps.Keys(updated)), maps.Keys(old))
	slices.Sort(all)
	for _, path := range slices.Compact(all) {
		if updated[path] != old[path] {
			gaps = append(gaps, Gap{Kind: FolderKind, Name: path, Why: "it is a git submodule"})
		}
	}
	return gaps
}

// surveyed is a file that may say what is applied.
type surveyed struct {
	digest string
	isRead bool
	// folder is the chart that the file is in, or else its own folder. why explains that it was not read.
	folder, why string
}

// survey returns the manifests, kustomizations, charts and templates at the start and below it. A generator can take
// its input from any YAML or JSON.
func (r *reader) survey(hasGenerator bool) map[string]surveyed {
	found := map[string]surveyed{}
	if !manifest.IsFolder(r.start) || r.tree.IsMissing {
		return found
	}
	isRead := map[string]bool{}
	for _, e := range r.entries {
		for path := range e.files.Read {
			isRead[path] = true
		}
	}
	files := r.plainView()
	// inKustomization is true within a kustomization that nothing has read, where any file may be a patch or an input.
	var visit func(folder, chart string, inKustomization bool)
	visit = func(folder, chart string, inKustomization bool) {
		if kustomization := files.KustomizationIn(folder); kustomization != "" {
			inKustomization = !isRead[kustomization]
		}
		if chart == "" && manifest.IsChart(folder) {
			chart = folder
		}
		inner, folders, _ := files.List(folder) // The search has reported what cannot be listed.
		for _, file := range slices.DeleteFunc(inner, manifest.IsHidden) {
			isTemplate := slices.Contains([]string{".jsonnet", ".libsonnet", ".cue"}, filepath.Ext(file))
			isManifest := manifest.IsManifest(file) && (hasGenerator || files.Mentions(file, looksLikeManifest))
			isInput := chart != "" || (inKustomization && filepath.Ext(file) != ".md") || manifest.IsKustomization(file)
			if !isTemplate && !isManifest && !isInput && !isRead[file] {
				continue
			}
			_, _ = files.Bytes(file)
			why := "nothing that was read leads to " + filepath.Base(file)
			if chart != "" {
				why = "it is a chart that nothing which was read installs. Pipe helm template into this command"
			}
			found[relativeTo(r.start, file)] = surveyed{
				digest: files.Read[file], isRead: isRead[file], folder: relativeTo(r.root(), cmp.Or(chart, folder)), why: why,
			}
		}
		for _, below := range slices.DeleteFunc(folders, manifest.IsHidden) {
			visit(below, chart, inKustomization)
		}
	}
	visit(r.start, "", false)
	return found
}
