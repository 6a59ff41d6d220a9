package manifest

import (
	"cmp"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/yaml"
)

// Helm is the program that renders charts.
const Helm = "helm"

// HasHelm reports whether Helm is on PATH.
func HasHelm() bool {
	_, err := exec.LookPath(Helm)
	return err == nil
}

// ErrNotFetched is the error of a build that needs something from the network.
var ErrNotFetched = errors.New("nothing is fetched without --fetch")

var remoteBase = regexp.MustCompile(`^(?:[a-z+]+:(?://|:)|[\w.-]+@[\w.-]+[:/]|github\.com[:/])`)

// pluginConfig matches the configuration of a program that kustomize would run, such as KSOPS.
var pluginConfig = regexp.MustCompile(`config\.k(?:ubernetes|8s)\.io/function|kind:\s*ksops`)

// withoutRemote leaves out of a kustomization what would have to be fetched or run, so that the rest can be built.
func (r *recorder) withoutRemote(folder string, data []byte) []byte {
	var k types.Kustomization
	if k.Unmarshal(data) != nil {
		return data // kustomize reports it.
	}
	k.FixKustomization()
	skipped := len(r.built.Skipped)
	isRemote := func(resource string) bool {
		if r.build.Fetches || !remoteBase.MatchString(resource) {
			return false
		}
		r.built.Skipped = append(r.built.Skipped, "the remote base "+WithoutCredentials(resource))
		return true
	}
	isPlugin := func(name string) bool {
		if !r.files.Mentions(filepath.Join(folder, name), pluginConfig) {
			return false
		}
		r.built.Skipped = append(r.built.Skipped, "the kustomize plugin of "+name)
		return true
	}
	k.Resources, k.Generators = slices.DeleteFunc(k.Resources, isRemote), slices.DeleteFunc(k.Generators, isPlugin)
	changers := len(k.Components) + len(k.Transformers)
	k.Components, k.Transformers = slices.DeleteFunc(k.Components, isRemote), slices.DeleteFunc(k.Transformers, isPlugin)
	r.built.IsInexact = r.built.IsInexact || len(k.Components)+len(k.Transformers) < changers
	for _, resource := range k.Resources {
		relative, _ := filepath.Rel(r.folder, filepath.Join(folder, resource)) // Both are absolute.
		r.built.Resources = append(r.built.Resources, relative)
	}

	home := cmp.Or(cmp.Or(k.HelmGlobals, &types.HelmGlobals{}).ChartHome, types.HelmDefaultHome)
	k.HelmCharts = slices.DeleteFunc(k.HelmCharts, func(chart types.HelmChart) bool {
		return !r.canRender(filepath.Join(folder, home), chart)
	})
	if len(r.built.Skipped) == skipped {
		return data
	}
	// kustomize refuses a kustomization in which nothing is set.
	k.GeneratorOptions = cmp.Or(k.GeneratorOptions, &types.GeneratorOptions{})
	rest, _ := yaml.Marshal(k) // It was decoded from YAML.
	return rest
}

// canRender notes a chart as read, or as skipped. kustomize would download a missing one into the user's folder.
func (r *recorder) canRender(home string, chart types.HelmChart) bool {
	folder := filepath.Join(home, chart.Name)
	if chart.Repo != "" && chart.Version != "" {
		folder = filepath.Join(home, chart.Name+"-"+chart.Version, chart.Name)
	}
	r.built.HasCharts = true
	r.files.ReadAll(folder)
	switch {
	case !IsChart(folder):
		r.built.Skipped = append(r.built.Skipped, "the remote chart "+chart.Name)
	case !HasHelm():
		r.built.Skipped = append(r.built.Skipped, "the chart "+chart.Name+", since there is no helm on PATH")
	default:
		return true
	}
	return false
}

var (
	userInfo  = regexp.MustCompile(`//[^/@\s]*@`)
	parameter = regexp.MustCompile(`[?&][\w.-]+=[^&\s"';]*`)
)

// WithoutCredentials removes the user, the password and all parameters but the revision from each URL in a text.
func WithoutCredentials(text string) string {
	return parameter.ReplaceAllStringFunc(userInfo.ReplaceAllString(text, "//"), func(found string) string {
		if strings.HasPrefix(found[1:], "ref=") {
			return found
		}
		return ""
	})
}

// forbidFetching keeps kustomize off the network, until restore is called. It has no option for that, and
// takes a URL in place of any file.
func forbidFetching() (restore func()) {
	const protocols = "GIT_ALLOW_PROTOCOL"
	transport := http.DefaultTransport
	allowed, wasSet := os.LookupEnv(protocols)
	http.DefaultTransport = refusal{}
	_ = os.Setenv(protocols, "none") // It fails only for a malformed name.
	return func() {
		http.DefaultTransport = transport
		_ = os.Unsetenv(protocols)
		if wasSet {
			_ = os.Setenv(protocols, allowed)
		}
	}
}

type refusal struct{}

func (refusal) RoundTrip(*http.Request) (*http.Response, error) { return nil, ErrNotFetched }
