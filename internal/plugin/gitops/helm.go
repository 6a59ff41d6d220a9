package gitops

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/kustomize/api/konfig"

	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
	"github.com/restate-gitops/restate-operator/internal/plugin/manifest"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
)

// release is one use of a chart.
type release struct {
	Name, Namespace string
	// Values are YAML texts, of which later ones win. Flags come after them.
	Values, Flags []string
	// Missing names the values that cannot be read.
	Missing []string
}

// renderChart returns what helm template prints.
func (r *reader) renderChart(ctx context.Context, e *entry, chart string, use release) ([]byte, error) {
	key := e.files.ReadAll(chart) + jsonOf(use)
	e.settings = append(e.settings, jsonOf(use))
	if !manifest.HasHelm() {
		return nil, outOfReach("there is no helm on PATH to render its chart")
	}
	// The chart's defaults would take the place of those values, and a plan would judge what is never applied.
	if len(use.Missing) > 0 {
		return nil, outOfReach("it uses %s", strings.Join(use.Missing, " and "))
	}
	if cached, exists := r.builds[key]; exists {
		return cached.rendered, nil
	}
	rendered, err := helmTemplate(ctx, chart, use)
	if err == nil {
		r.builds[key] = cachedBuild{rendered: rendered}
		return rendered, nil
	}
	err = fmt.Errorf("rendering %s: %w", r.tree.Name(chart), err)
	// The tool would fetch the dependencies, and has all the values.
	if strings.Contains(err.Error(), "missing in charts/ directory") || e.isInexact {
		return nil, outOfReach("%v", err)
	}
	return nil, err
}

func helmTemplate(ctx context.Context, chart string, use release) ([]byte, error) {
	scratch, err := os.MkdirTemp("", "kubectl-restate")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(scratch)
	// A chart's schema can refer to URLs, which helm would fetch.
	args := []string{"template", "--skip-schema-validation", "--namespace=" + use.Namespace}
	// Charts ask whether the cluster has a kind before they use it.
	for kind := range scheme.Scheme.AllKnownTypes() {
		if render.IsOurs(kind) {
			args = append(args, fmt.Sprintf("--api-versions=%s,%[1]s/%s", kind.GroupVersion(), kind.Kind))
		}
	}
	for i, values := range use.Values {
		file := filepath.Join(scratch, strconv.Itoa(i))
		if err := os.WriteFile(file, []byte(values), 0o600); err != nil {
			return nil, err
		}
		args = append(args, "--values="+file)
	}
	var stderr bytes.Buffer
	//nolint:gosec // No shell runs, and each text from a manifest is the value of a flag, or follows the flags' end.
	command := exec.CommandContext(ctx, manifest.Helm, slices.Concat(args, use.Flags, []string{"--", use.Name, chart})...)
	command.Stderr = &stderr
	rendered, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("helm: %s", cmp.Or(strings.Join(strings.Fields(stderr.String()), " "), err.Error()))
	}
	return rendered, nil
}

// addRendered adds the objects of a rendered chart to an entry.
func (r *reader) addRendered(e *entry, chart string, rendered []byte) error {
	objects, err := manifest.Parse("helm template "+r.tree.Name(chart), rendered)
	e.add(manifest.Built{Documents: slices.DeleteFunc(objects, func(object manifest.Document) bool {
		return !isRead(object.GetAPIVersion(), object.GetKind())
	})})
	return err
}

func defaultNamespace(objects []manifest.Document, namespace string) {
	for _, object := range objects {
		if object.GetNamespace() == "" && namespace != "" {
			object.SetNamespace(namespace)
		}
	}
}

type releaseSpec struct {
	fluxSpec `json:",inline"`
	Chart    struct {
		Spec struct {
			Chart                    string    `json:"chart"`
			SourceRef                reference `json:"sourceRef"`
			ValuesFiles              []string  `json:"valuesFiles"`
			IgnoreMissingValuesFiles bool      `json:"ignoreMissingValuesFiles"`
		} `json:"spec"`
	} `json:"chart"`
	ChartRef         reference      `json:"chartRef"`
	ReleaseName      string         `json:"releaseName"`
	StorageNamespace string         `json:"storageNamespace"`
	Suspend          bool           `json:"suspend"`
	Values           map[string]any `json:"values"`
	ValuesFrom       []reference    `json:"valuesFrom"`
	PostRenderers    []struct {
		Kustomize map[string]any `json:"kustomize"`
	} `json:"postRenderers"`
}

func (s releaseSpec) source() reference { return cmp.Or(s.ChartRef, s.Chart.Spec.SourceRef) }

// applyRelease renders a HelmRelease.
func (f follower) applyRelease(ctx context.Context, e *entry) error {
	spec, err := specOf[releaseSpec](e.applier)
	if err != nil {
		return outOfReach("%v", err)
	}
	spec.setDestination(e)
	e.prunes, e.cascades = true, !spec.Suspend
	use := release{
		Name:      cmp.Or(spec.ReleaseName, strings.TrimPrefix(spec.TargetNamespace+"-"+e.applier.GetName(), "-")),
		Namespace: cmp.Or(spec.TargetNamespace, e.applier.GetNamespace()),
	}
	f.addValuesFrom(e, &use, spec.ValuesFrom)
	use.Values = append(use.Values, jsonOf(spec.Values))
	e.settings = append(e.settings, jsonOf(use))
	e.release = use.Namespace + "/" + use.Name + " " + cmp.Or(spec.StorageNamespace, e.applier.GetNamespace())
	root, err := f.openFluxSource(e, spec.source(), spec.Chart.Spec.Chart)
	if err != nil {
		return err
	}

	var fromFiles []string
	for _, name := range spec.Chart.Spec.ValuesFiles {
		values, err := e.files.Text(filepath.Join(root, cleanPath(name)))
		if err != nil && !spec.Chart.Spec.IgnoreMissingValuesFiles {
			return fmt.Errorf("its values file %s cannot be read", name)
		}
		fromFiles = append(fromFiles, string(values))
	}
	use.Values = append(fromFiles, use.Values...)
	rendered, err := f.renderChart(ctx, e, e.path, use)
	if err != nil {
		return err
	}
	if err := f.postRender(e, spec, rendered); err != nil {
		return err
	}
	defaultNamespace(e.objects, use.Namespace)
	spec.addCommonMetadata(e.objects)
	return nil
}

func (f follower) addValuesFrom(e *entry, use *release, references []reference) {
	for _, from := range references {
		object, exists := f.lookUp(e.applier, from)
		var values string
		if exists {
			values = dataOf(object)[cmp.Or(from.ValuesKey, "values.yaml")]
		}
		e.isInexact = e.isInexact || !exists || opaque.MatchString(values)
		switch {
		case !exists && from.Optional:
			e.follows = append(e.follows, from.String())
		case !exists:
			use.Missing = append(use.Missing, "the values in "+from.String()+", which is not in the repository")
		case from.TargetPath != "":
			use.Flags = append(use.Flags, "--set="+from.TargetPath+"="+escapeCommas(values))
		case strings.HasPrefix(values, encryptedPrefix):
			use.Missing = append(use.Missing, "the encrypted values in "+from.String())
			e.settings = append(e.settings, values)
		default:
			use.Values = append(use.Values, values)
		}
	}
}

// escapeCommas keeps helm's --set from taking a value for several. One in braces is meant as a list.
func escapeCommas(value string) string {
	if strings.HasPrefix(value, "{") && strings.HasSuffix(value, "}") {
		return value
	}
	return strings.ReplaceAll(strings.ReplaceAll(value, `\,`, ","), ",", `\,`)
}

// postRender adds a chart's objects to an entry, under the patches and images of a HelmRelease.
func (f follower) postRender(e *entry, spec releaseSpec, rendered []byte) error {
	if len(spec.PostRenderers) == 0 {
		return f.addRendered(e, e.path, rendered)
	}
	const input = "helm template"
	for i, step := range spec.PostRenderers {
		settings := &unstructured.Unstructured{Object: map[string]any{"spec": step.Kustomize}}
		kustomization, err := generate([]byte(`resources: ["`+input+`"]`), settings)
		if err != nil {
			return e.applier.Errorf(fmt.Sprintf("spec.postRenderers[%d]", i), "%v", err)
		}
		overlay := map[string]string{konfig.DefaultKustomizationFileName(): kustomization, input: string(rendered)}
		built, err := e.files.Kustomize(e.path, manifest.Build{Overlay: overlay})
		if err != nil {
			return err
		}
		rendered = nil
		for _, object := range built.Documents {
			rendered = append(rendered, "---\n"+jsonOf(object.Object)+"\n"...)
		}
	}
	return f.addRendered(e, e.path, rendered)
}
