package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/api/resmap"
	"sigs.k8s.io/kustomize/api/types"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

// Build says how to build a kustomization.
type Build struct {
	// Overlay holds files that replace or join those in the kustomization's folder, by name.
	Overlay map[string]string
	// Keeps, if set, picks the objects that are wanted.
	Keeps func(apiVersion, kind string) bool
	// Fetches allows remote bases.
	Fetches bool
}

// Built is the output of a build.
type Built struct {
	Documents []Document
	// Skipped names the remote bases, the charts and the plugins that were left out.
	Skipped []string
	// IsInexact is true if something was left out that can change the other objects.
	IsInexact bool
	// Resources are the files that kustomizations list as resources, by their path from the built folder.
	Resources []string
	// HasCharts is true if helm has read files too.
	HasCharts bool
}

// Kustomize builds a folder.
func (f *Files) Kustomize(folder string, build Build) (Built, error) {
	r := &recorder{
		FileSystem: filesys.MakeFsOnDisk(), files: f, build: build, folder: withoutLinks(folder),
		written: map[string]map[string][]source{},
	}
	resources, err := r.run()
	if err != nil {
		message := strings.ReplaceAll(WithoutCredentials(err.Error()), cmp.Or(f.Root, workingDirectory())+separatorText, "")
		message = firstAttempt.ReplaceAllString(message, "")
		return r.built, cmp.Or(r.parseErr, fmt.Errorf("building %s: %s", f.Name(folder), message))
	}
	for _, resource := range resources.Resources() {
		if build.Keeps != nil && !build.Keeps(resource.GetApiVersion(), resource.GetKind()) {
			continue
		}
		// kustomize reads YAML 1.2. What it prints is then read as YAML 1.1.
		output, err := resource.AsYAML()
		if err != nil {
			return r.built, fmt.Errorf("building %s: %w", f.Name(folder), err)
		}
		documents, err := text{source: source{file: f.Name(folder)}, content: output}.documents()
		if err != nil {
			return r.built, err
		}
		for _, document := range documents {
			document.sources = append(document.sources, r.sourcesOf(document)...)
			r.built.Documents = append(r.built.Documents, document)
		}
	}
	return r.built, nil
}

// recorder is the file system that kustomize reads from. It checks each file against the size and alias limits
// before kustomize expands it. It also keeps where our objects are written, since kustomize's output has no lines.
type recorder struct {
	filesys.FileSystem
	files  *Files
	folder string
	build  Build
	built  Built
	// written holds the resources and the patches, by kind and name.
	written map[string]map[string][]source
	// parseErr is the error of the first file that did not parse. It is reported only if the build fails, because
	// the file may be the content of a generated ConfigMap and not a manifest.
	parseErr error
}

func (r *recorder) run() (_ resmap.ResMap, err error) {
	// kustomize panics on some malformed objects.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("kustomize failed: %v", cause)
		}
	}()
	if !r.build.Fetches {
		defer forbidFetching()()
	}
	options := krusty.MakeDefaultOptions()
	// As in Flux, a kustomization may name files above its folder.
	options.LoadRestrictions = types.LoadRestrictionsNone
	options.PluginConfig.HelmConfig = types.HelmConfig{Enabled: true, Command: Helm}
	return krusty.MakeKustomizer(options).Run(r, r.folder)
}

var (
	// firstAttempt matches what kustomize says of reading a folder as a file, which it always tries first.
	firstAttempt = regexp.MustCompile(`accumulating resources: accumulation err='.*?is a directory': (?:recursed )?`)
	ourKinds     = regexp.MustCompile(`Restate[A-Z]|RemoteOperator`)
	anchor       = regexp.MustCompile(`[\s\[{,]&[^\s&]`)
)

func (r *recorder) ReadFile(path string) ([]byte, error) {
	overlay, isOverlaid := r.build.Overlay[strings.TrimPrefix(path, r.folder+separatorText)]
	raw, err := r.files.Bytes(path)
	if isOverlaid {
		raw, err = []byte(overlay), nil
	}
	if err != nil {
		return nil, err
	}
	data := decodeText(raw)
	// Parsing every file once more would double the time of a build.
	if ourKinds.Match(data) || anchor.Match(data) || len(data) != len(raw) {
		documents, err := Parse(r.files.Name(path), data)
		if errors.Is(err, errExpansion) {
			r.parseErr = err
			return nil, err
		}
		if IsManifest(path) {
			r.parseErr = cmp.Or(r.parseErr, err)
		}
		r.note(documents)
		if len(documents) > 0 {
			raw = data
		}
	}
	if IsKustomization(path) {
		return r.withoutRemote(filepath.Dir(path), data), nil
	}
	// A file without objects may be the input of a ConfigMap or Secret generator, which needs its exact bytes.
	return bytes.Clone(raw), nil
}

func (r *recorder) note(documents []Document) {
	for _, document := range documents {
		kind, name := document.GetKind(), document.GetName()
		if r.written[kind] == nil {
			r.written[kind] = map[string][]source{}
		}
		r.written[kind][name] = append(r.written[kind][name], document.sources...)
	}
}

// sourcesOf finds the resource and the patches of an object, whose name may have gained a prefix or a suffix.
func (r *recorder) sourcesOf(built Document) []source {
	byName := r.written[built.GetKind()]
	longest := built.GetName()
	if byName[longest] != nil {
		return byName[longest]
	}
	longest = ""
	for name := range byName {
		isBetter := cmp.Or(cmp.Compare(len(name), len(longest)), cmp.Compare(longest, name)) > 0
		if isBetter && strings.Contains(built.GetName(), name) {
			longest = name
		}
	}
	return byName[longest]
}
