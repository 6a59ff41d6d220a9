package gitops

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/gobwas/glob"
	"sigs.k8s.io/yaml"

	"github.com/restate-gitops/restate-operator/internal/plugin/manifest"
)

type applicationSpec struct {
	Source      *applicationSource  `json:"source"`
	Sources     []applicationSource `json:"sources"`
	Destination struct {
		Server    string `json:"server"`
		Name      string `json:"name"`
		Namespace string `json:"namespace"`
	} `json:"destination"`
}

func (s applicationSpec) sources() []applicationSource {
	if len(s.Sources) == 0 && s.Source != nil {
		return []applicationSource{*s.Source}
	}
	return s.Sources
}

type applicationSource struct {
	RepoURL        string             `json:"repoURL"`
	TargetRevision string             `json:"targetRevision"`
	Path           string             `json:"path"`
	Chart          string             `json:"chart"`
	Ref            string             `json:"ref"`
	Directory      *directorySettings `json:"directory"`
	Kustomize      *kustomizeSettings `json:"kustomize"`
	Helm           *helmSettings      `json:"helm"`
	Plugin         *struct{}          `json:"plugin"`
}

type directorySettings struct {
	Recurse bool   `json:"recurse"`
	Include string `json:"include"`
	Exclude string `json:"exclude"`
}

// pinnedRevision matches a commit, or a tag or a range of versions. Any other name is taken for a branch.
var pinnedRevision = regexp.MustCompile(`^(?:[0-9a-f]{7,40}$|[~^<>=\s]*v?\d+\.[\dx*]|refs/tags/|\*$)`)

// locateSource returns the top of the repository of an Application's source, if that is this one.
func (f follower) locateSource(source applicationSource) (root string, err error) {
	inside := cleanPath(source.Path)
	root, exists := f.locate(inside)
	// Any repository has a top, so that tells nothing, unless the source only lends its files to another.
	hasPath := exists && (inside != "." || source.Ref != "")
	switch {
	case source.Chart != "":
		return "", fmt.Errorf("the remote chart %s", source.Chart)
	case !f.isThisRepository(source.RepoURL, hasPath):
		return "", fmt.Errorf("%s, which is not this repository (--repository says that it is)",
			manifest.WithoutCredentials(source.RepoURL))
	case pinnedRevision.MatchString(source.TargetRevision):
		return "", fmt.Errorf("the revision %s, which is not a branch", source.TargetRevision)
	case !exists:
		return "", errNoPath(inside)
	case f.tree.IsInSubmodule(filepath.Join(root, inside)):
		return "", fmt.Errorf("the path %s, which is in a git submodule", inside)
	}
	return root, nil
}

func (f follower) applyApplication(ctx context.Context, e *entry) error {
	spec, err := specOf[applicationSpec](e.applier)
	if err != nil {
		return outOfReach("%v", err)
	}
	e.destination = cmp.Or(spec.Destination.Name, spec.Destination.Server)
	if e.destination == "in-cluster" || strings.HasPrefix(e.destination, "https://kubernetes.default.svc") {
		e.destination = ""
	}
	// Without automated pruning, the next sync that a person starts with pruning does it.
	e.prunes = true
	e.cascades = slices.ContainsFunc(e.applier.GetFinalizers(), func(name string) bool {
		return strings.HasPrefix(name, "resources-finalizer.argocd.argoproj.io")
	})

	var unread []string
	for _, source := range spec.sources() {
		root, err := f.locateSource(source)
		e.follows = append(e.follows, canonical(source.RepoURL)+" "+strings.TrimPrefix(source.TargetRevision, "HEAD"))
		switch {
		case source.Ref != "" && source.Path == "":
		case errors.Is(err, fs.ErrNotExist):
			return err
		case err != nil:
			unread = append(unread, err.Error())
			// A change of its values is a change of what was not read.
			_, _ = f.valuesFiles(e, spec, source, "")
		default:
			e.path = filepath.Join(root, cleanPath(source.Path))
			if err := f.applySource(ctx, e, spec, source, root); err != nil {
				return err
			}
		}
	}
	if len(unread) > 0 && e.path == "" {
		return outOfReach("its source is %s", strings.Join(unread, " and "))
	}
	e.skipped = append(e.skipped, unread...)
	defaultNamespace(e.objects, spec.Destination.Namespace)
	return nil
}

func (f follower) applySource(
	ctx context.Context, e *entry, spec applicationSpec, source applicationSource, root string,
) error {
	source, err := withOverrides(e, source)
	switch {
	case err != nil:
		return err
	case source.Plugin != nil:
		e.files.ReadAll(e.path)
		return outOfReach("a plugin of Argo CD generates its objects")
	case source.Directory != nil:
		return readDirectory(e, *source.Directory)
	case source.Helm != nil, source.Kustomize == nil && manifest.IsChart(e.path):
		return f.applyChart(ctx, e, spec, source, root)
	case e.files.KustomizationIn(e.path) != "":
		return f.applyKustomize(e, source.Kustomize)
	}
	return readDirectory(e, directorySettings{})
}

// withOverrides applies the files with which a repository overrides a source, as Argo CD's Image Updater writes them.
func withOverrides(e *entry, source applicationSource) (applicationSource, error) {
	for _, name := range []string{".argocd-source.yaml", ".argocd-source-" + e.applier.GetName() + ".yaml"} {
		path := filepath.Join(e.path, name)
		data, err := e.files.Text(path)
		if err != nil {
			continue
		}
		data, err = yaml.YAMLToJSON(data)
		if err == nil {
			data, err = jsonpatch.MergePatch([]byte(jsonOf(source)), data)
		}
		var overridden applicationSource
		if err == nil {
			err = json.Unmarshal(data, &overridden)
		}
		if err != nil {
			return source, fmt.Errorf("%s: %w", e.files.Name(path), err)
		}
		source = overridden
	}
	return source, nil
}

var skipMark = regexp.MustCompile(`\+argocd:skip-file-rendering`)

func readDirectory(e *entry, settings directorySettings) (err error) {
	matches := func(pattern, file string) bool {
		compiled, err := glob.Compile(pattern)
		return err == nil && compiled.Match(relativeTo(e.path, file))
	}
	walkErr := e.files.Walk(e.path, func(string) bool { return settings.Recurse }, func(file string) {
		isIncluded := settings.Include == "" || matches(settings.Include, file)
		switch extension := filepath.Ext(file); {
		case !isIncluded, matches(settings.Exclude, file):
		case extension == ".jsonnet", extension == ".libsonnet":
			_, _ = e.files.Bytes(file) // That notes it for the comparison.
			e.skipped = append(e.skipped, "its Jsonnet")
		case !slices.Contains([]string{".yaml", ".yml", ".json"}, extension):
		case e.files.Mentions(file, mayBeRead) && !e.files.Mentions(file, skipMark):
			objects, readErr := e.files.FoundFile(file)
			if readErr != nil && e.files.Mentions(file, looksLikeManifest) {
				err = cmp.Or(err, readErr)
			}
			e.objects = append(e.objects, slices.DeleteFunc(objects, func(object manifest.Document) bool {
				return !isRead(object.GetAPIVersion(), object.GetKind())
			})...)
		}
	})
	return cmp.Or(err, walkErr)
}
