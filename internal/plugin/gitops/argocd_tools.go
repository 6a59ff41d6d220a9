package gitops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/kustomize/api/types"

	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
)

// kustomizeSettings are what an Application changes in a kustomization.
type kustomizeSettings struct {
	NamePrefix              string            `json:"namePrefix"`
	NameSuffix              string            `json:"nameSuffix"`
	Namespace               string            `json:"namespace"`
	Images                  []string          `json:"images"`
	CommonLabels            map[string]string `json:"commonLabels"`
	LabelWithoutSelector    bool              `json:"labelWithoutSelector"`
	LabelIncludeTemplates   bool              `json:"labelIncludeTemplates"`
	CommonAnnotations       map[string]string `json:"commonAnnotations"`
	Patches                 []types.Patch     `json:"patches"`
	Components              []string          `json:"components"`
	IgnoreMissingComponents bool              `json:"ignoreMissingComponents"`
	Replicas                []struct {
		Name  string             `json:"name"`
		Count intstr.IntOrString `json:"count"`
	} `json:"replicas"`
}

// buildVariable matches the variables that Argo CD sets for each build.
var buildVariable = regexp.MustCompile(`\$\{?((?:ARGOCD|KUBE)_[A-Z_]+)\}?`)

// withMarks marks Argo CD's variables as unresolved, since some depend on the commit or the cluster.
func withMarks(text string) string { return buildVariable.ReplaceAllString(text, unsetMark("$1")) }

func (f follower) applyKustomize(e *entry, settings *kustomizeSettings) error {
	if settings == nil {
		return f.kustomize(e, e.path, nil)
	}
	path := e.files.KustomizationIn(e.path)
	data, err := e.files.Text(path)
	var k types.Kustomization
	if err := cmp.Or(err, k.Unmarshal(data)); err != nil {
		return fmt.Errorf("%s: %w", e.files.Name(path), err)
	}
	k.NamePrefix, k.NameSuffix = cmp.Or(settings.NamePrefix, k.NamePrefix), cmp.Or(settings.NameSuffix, k.NameSuffix)
	k.Namespace = cmp.Or(settings.Namespace, k.Namespace)
	for _, text := range settings.Images {
		image := parseImage(withMarks(text))
		k.Images = append(slices.DeleteFunc(k.Images, func(own types.Image) bool { return own.Name == image.Name }), image)
	}
	for _, replicas := range settings.Replicas {
		k.Replicas = append(k.Replicas, types.Replica{Name: replicas.Name, Count: int64(replicas.Count.IntValue())})
	}
	if len(settings.CommonLabels) > 0 {
		k.Labels = append(k.Labels, types.Label{
			Pairs:            settings.CommonLabels,
			IncludeSelectors: !settings.LabelWithoutSelector, IncludeTemplates: settings.LabelIncludeTemplates,
		})
	}
	k.CommonAnnotations = inherit.Merge(k.CommonAnnotations, settings.CommonAnnotations)
	k.Patches = append(k.Patches, settings.Patches...)
	if settings.IgnoreMissingComponents {
		settings.Components = existing(e.path, settings.Components)
	}
	k.Components = append(k.Components, settings.Components...)
	return f.kustomize(e, e.path, map[string]string{filepath.Base(path): jsonOf(k)})
}

// imageParts splits the argument of kustomize edit set image: [OLD=]NAME[:TAG][@DIGEST].
var imageParts = regexp.MustCompile(`^(?:(.*)=)?(.*?)(?::([^:/@]*))?(?:@(.*))?$`)

func parseImage(text string) types.Image {
	parts := append(imageParts.FindStringSubmatch(text), make([]string, 5)...)
	return types.Image{Name: cmp.Or(parts[1], parts[2]), NewName: parts[2], NewTag: parts[3], Digest: parts[4]}
}

// helmSettings are how an Application uses a chart.
type helmSettings struct {
	ReleaseName             string         `json:"releaseName"`
	Namespace               string         `json:"namespace"`
	ValueFiles              []string       `json:"valueFiles"`
	IgnoreMissingValueFiles bool           `json:"ignoreMissingValueFiles"`
	Values                  string         `json:"values"`
	ValuesObject            map[string]any `json:"valuesObject"`
	Parameters              []struct {
		Name        string `json:"name"`
		Value       string `json:"value"`
		ForceString bool   `json:"forceString"`
	} `json:"parameters"`
	FileParameters []struct {
		Name string `json:"name"`
		Path string `json:"path"`
	} `json:"fileParameters"`
}

func (f follower) applyChart(
	ctx context.Context, e *entry, spec applicationSpec, source applicationSource, root string,
) error {
	settings := cmp.Or(source.Helm, &helmSettings{})
	values, err := f.valuesFiles(e, spec, source, root)
	inline := settings.Values
	if settings.ValuesObject != nil {
		inline = jsonOf(settings.ValuesObject)
	}
	use := release{
		Name:      cmp.Or(settings.ReleaseName, e.applier.GetName()),
		Namespace: cmp.Or(settings.Namespace, spec.Destination.Namespace),
		Values:    append(values, inline),
		// Unlike Helm, Argo CD manages the files in crds/ as it does any others.
		Flags: []string{"--include-crds"},
	}
	for _, parameter := range settings.Parameters {
		flag := "--set="
		if parameter.ForceString {
			flag = "--set-string="
		}
		use.Flags = append(use.Flags, flag+parameter.Name+"="+escapeCommas(withMarks(parameter.Value)))
	}
	for _, parameter := range settings.FileParameters {
		content, readErr := f.fileOf(e, spec, root, parameter.Path)
		use.Flags, err = append(use.Flags, "--set-literal="+parameter.Name+"="+content), cmp.Or(err, readErr)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err != nil {
		e.files.ReadAll(e.path)
		return outOfReach("%v", err)
	}
	e.isInexact = e.isInexact || opaque.MatchString(jsonOf(use))
	rendered, err := f.renderChart(ctx, e, e.path, use)
	if err != nil {
		return err
	}
	return f.addRendered(e, e.path, rendered)
}

// valuesFiles returns the contents of a source's values files. root is "" if the chart is not in this repository.
func (f follower) valuesFiles(
	e *entry, spec applicationSpec, source applicationSource, root string,
) (all []string, err error) {
	settings := cmp.Or(source.Helm, &helmSettings{})
	for _, name := range settings.ValueFiles {
		values, readErr := f.fileOf(e, spec, root, name)
		all = append(all, values)
		if !settings.IgnoreMissingValueFiles || !errors.Is(readErr, fs.ErrNotExist) {
			err = cmp.Or(err, readErr)
		}
	}
	return all, err
}

// fileOf reads a file by its path from the chart, from the top of the repository, or from $NAME of another source.
func (f follower) fileOf(e *entry, spec applicationSpec, root, name string) (string, error) {
	inside := name
	for _, other := range spec.sources() {
		if rest, isFromOther := strings.CutPrefix(name, "$"+other.Ref+"/"); isFromOther {
			root, _ = f.locateSource(other)
			inside = "/" + rest
		}
	}
	if root == "" || strings.Contains(name, "://") {
		return "", fmt.Errorf("its file %s is not in this repository", name)
	}
	if !strings.HasPrefix(inside, "/") {
		inside = relativeTo(root, e.path) + "/" + inside
	}
	data, err := e.files.Text(filepath.Join(root, cleanPath(inside)))
	if err != nil {
		return "", fmt.Errorf("its file %s cannot be read: %w", name, cmp.Or(errors.Unwrap(err), err))
	}
	return string(data), nil
}
