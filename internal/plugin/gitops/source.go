package gitops

import (
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/sourceignore"
	"github.com/fluxcd/pkg/sourceignore/gitignore"

	"github.com/restate-gitops/restate-operator/internal/plugin/manifest"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
)

// bootstrapName is what flux bootstrap calls its folder, its namespace and the repository's GitRepository.
const bootstrapName = "flux-system"

// reference names an object that an applier needs.
type reference struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Optional  bool   `json:"optional"`
	// These two are for a HelmRelease's values.
	ValuesKey  string `json:"valuesKey"`
	TargetPath string `json:"targetPath"`
}

func (r reference) String() string { return r.Kind + " " + r.Name }

func referencesOf(applier manifest.Document) []reference {
	switch groupKind(applier) {
	case fluxKustomization:
		spec, _ := specOf[kustomizationSpec](applier)
		if spec.PostBuild != nil {
			return append(spec.PostBuild.SubstituteFrom, spec.SourceRef)
		}
		return []reference{spec.SourceRef}
	case helmRelease:
		spec, _ := specOf[releaseSpec](applier)
		return append(spec.ValuesFrom, spec.source())
	}
	return nil
}

// urlParts splits the URL of a repository, in any of git's forms, into its host and its path.
var urlParts = regexp.MustCompile(`^(?:[a-z+]+://)?(?:[^@/]*@)?([^:/]*)(?::\d+)?[:/]*(.*?)(?:\.git)?/*$`)

func canonical(url string) string { return urlParts.ReplaceAllString(strings.ToLower(url), "$1/$2") }

// isThisRepository reports whether a URL, which may be unknown, is that of the repository that is being read.
// hasPath is true if this one has the folder that the applier names.
func (f follower) isThisRepository(url string, hasPath bool) bool {
	own := slices.Concat(f.tree.Remotes, f.options.URLs)
	bootstrap := render.Key{Kind: "GitRepository", Namespace: bootstrapName, Name: bootstrapName}
	if source, exists := f.known[bootstrap]; exists {
		own = append(own, text(source, "spec", "url"))
	}
	if len(own) == 0 || url == "" {
		return hasPath
	}
	return slices.ContainsFunc(own, func(candidate string) bool {
		// A fork or a mirror has another address, but mostly the same name.
		hasName := path.Base(canonical(candidate)) == path.Base(canonical(url))
		return canonical(candidate) == canonical(url) || (hasName && hasPath)
	})
}

// openFluxSource points an entry at a path of a Flux source, and returns the top of the repository.
func (f follower) openFluxSource(e *entry, to reference, inside string) (root string, err error) {
	var spec struct {
		URL    string  `json:"url"`
		Ignore *string `json:"ignore"`
		Ref    struct {
			Branch string `json:"branch"`
			Name   string `json:"name"`
			Tag    string `json:"tag"`
			Semver string `json:"semver"`
			Commit string `json:"commit"`
		} `json:"ref"`
	}
	if source, exists := f.lookUp(e.applier, to); exists {
		e.settings = append(e.settings, jsonOf(source.Object["spec"]))
		_, _ = source.DecodePart("spec", []byte(jsonOf(source.Object["spec"])), &spec) // Flux ignores a broken one too.
	}
	e.follows = append(e.follows, canonical(spec.URL)+" "+spec.Ref.Branch+spec.Ref.Name)
	inside = cleanPath(inside)
	root, exists := f.locate(inside)
	isOwn := to.Name == bootstrapName || f.isThisRepository(spec.URL, exists && inside != ".")
	switch {
	case to.Kind != "GitRepository" || !isOwn:
		return "", outOfReach("its source, %s, is not this repository", to)
	case spec.Ref.Tag+spec.Ref.Semver+spec.Ref.Commit != "", strings.HasPrefix(spec.Ref.Name, "refs/tags/"):
		return "", outOfReach("its source, %s, follows a tag or a commit, and not the branch", to)
	case !exists:
		return "", errNoPath(inside)
	case f.tree.IsInSubmodule(filepath.Join(root, inside)):
		return "", outOfReach("its path %s is in a git submodule", inside)
	}
	e.path = filepath.Join(root, inside)
	e.files.Hides = f.ignores.of(root, spec.Ignore, true)
	return root, nil
}

func errNoPath(inside string) error { return fmt.Errorf("its path %s: %w", inside, fs.ErrNotExist) }

// plainView hides what a .sourceignore names, since that shows that Flux applies the folder.
func (r *reader) plainView() *manifest.Files { return r.tree.View(r.ignores.of(r.root(), nil, false)) }

// ignoreCache holds the patterns of all .sourceignore files, by the top of the repository.
type ignoreCache map[string][]gitignore.Pattern

// of returns the rule by which Flux leaves files out of a repository's artifact.
func (c ignoreCache) of(root string, more *string, withDefaults bool) func(path string) bool {
	split := func(path string) []string { return strings.Split(path, string(filepath.Separator)) }
	patterns, isLoaded := c[root]
	if !isLoaded {
		patterns, _ = sourceignore.LoadIgnorePatterns(root, split(root)) // The search reports an unreadable folder.
		c[root] = patterns
	}
	if more != nil {
		patterns = append(slices.Clip(patterns), sourceignore.ReadPatterns(strings.NewReader(*more), split(root))...)
	}
	matcher := sourceignore.NewMatcher(patterns)
	// Any pattern replaces the defaults.
	if len(patterns) == 0 && withDefaults {
		matcher = sourceignore.NewDefaultMatcher(nil, split(root))
	}
	return func(path string) bool { return matcher.Match(split(path), false) }
}
