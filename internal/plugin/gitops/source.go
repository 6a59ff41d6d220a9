package gitops

import (
	"fmt"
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
func (env environment) isThisRepository(url string, hasPath bool) bool {
	own := slices.Concat(env.tree.Remotes, env.options.URLs)
	bootstrap := render.Key{Kind: "GitRepository", Namespace: bootstrapName, Name: bootstrapName}
	if source, exists := env.known[bootstrap]; exists {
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

// openFluxSource points an entry at a path of a Flux source. It returns the top of the repository, or "" if the
// source is something else.
func (env environment) openFluxSource(e *entry, to reference, inside string) (root string) {
	var spec struct {
		URL    string  `json:"url"`
		Ignore *string `json:"ignore"`
		Ref    struct {
			Tag    string `json:"tag"`
			Semver string `json:"semver"`
			Commit string `json:"commit"`
		} `json:"ref"`
	}
	if source, exists := env.lookUp(e.applier, to); exists {
		e.settings = append(e.settings, jsonOf(source.Object["spec"]))
		_, _ = source.DecodePart("spec", []byte(jsonOf(source.Object["spec"])), &spec) // Flux ignores a broken one too.
	}
	inside = cleanPath(inside)
	root, exists := env.locate(inside)
	switch {
	case to.Kind != "GitRepository" || (to.Name != bootstrapName && !env.isThisRepository(spec.URL, exists && inside != ".")):
		e.err = fmt.Errorf("its source, %s, is not this repository", to)
	case spec.Ref.Tag+spec.Ref.Semver+spec.Ref.Commit != "":
		e.err = fmt.Errorf("its source, %s, follows a tag or a commit, and not the branch", to)
	case !exists:
		e.err = errNoPath(inside)
	default:
		e.path = filepath.Join(root, inside)
		e.files.Hides = env.ignores.of(root, spec.Ignore, true)
		return root
	}
	return ""
}

func errNoPath(inside string) error { return fmt.Errorf("its path %s does not exist", inside) }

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
