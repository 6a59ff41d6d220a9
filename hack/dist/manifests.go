package main

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"sigs.k8s.io/kustomize/api/krusty"
	"sigs.k8s.io/kustomize/kyaml/filesys"
)

const exampleRegistry = "registry.example.com"

var charts = []string{product + "-crds", product + "-helm"}

// placeholderVersion is the version as it stands in the repository.
var placeholderVersion = regexp.MustCompile(`(?m)((?:version|tag|targetRevision): )0\.0\.0$`)

// stamp copies a folder, with this release's version, registry and image in place of the placeholders.
func (r *release) stamp(from, to string) error {
	images := strings.NewReplacer(
		"repository: "+product+"\n", "repository: "+r.repository()+"\n",
		"image: "+product+"\n", "image: "+r.repository()+":"+r.version+"\n",
		exampleRegistry, cmp.Or(r.registry, exampleRegistry),
	)
	return fs.WalkDir(os.DirFS(from), ".", func(name string, entry fs.DirEntry, err error) error {
		source, target := filepath.Join(from, name), filepath.Join(to, name)
		switch {
		case err != nil:
			return err
		case entry.IsDir():
			return os.MkdirAll(target, 0o755)
		case entry.Type() == fs.ModeSymlink:
			return r.stamp(source, target)
		}
		content, err := os.ReadFile(source)
		stamped := placeholderVersion.ReplaceAllString(images.Replace(string(content)), "${1}"+r.version)
		return errors.Join(err, os.WriteFile(target, []byte(stamped), 0o644))
	})
}

func (r *release) writeCharts() error {
	err := r.stamp("charts", filepath.Join(r.scratch, "charts"))
	for _, chart := range charts {
		folder := filepath.Join(r.scratch, "charts", chart)
		packageErr := run(nil, "helm", "package", folder, "--app-version", r.version, "--destination", r.out)
		err = errors.Join(err, packageErr)
	}
	return err
}

func (r *release) writeManifests() error {
	tree := r.file("kustomize")
	if err := r.stamp("kustomize", tree); err != nil {
		return err
	}
	for _, base := range []string{"crds", "operator"} {
		options := krusty.MakeDefaultOptions()
		options.Reorder = krusty.ReorderOptionLegacy
		built, err := krusty.MakeKustomizer(options).Run(filesys.MakeFsOnDisk(), filepath.Join(tree, base))
		if err != nil {
			return err
		}
		text, err := built.AsYaml()
		if err := errors.Join(err, os.WriteFile(r.file(base+".yaml"), text, 0o644)); err != nil {
			return err
		}
	}
	return nil
}

// local reports whether the registry is on this machine, and so speaks plain HTTP.
func (r *release) local() bool {
	address, _, _ := strings.Cut(r.registry, "/")
	host, _, _ := net.SplitHostPort(address)
	return host == "localhost" || net.ParseIP(host).IsLoopback()
}

func (r *release) pushCharts() (err error) {
	for _, chart := range charts {
		packaged := r.file(chart + "-" + r.version + ".tgz")
		pushErr := run(nil, "helm", "push", packaged, "oci://"+r.registry, fmt.Sprint("--plain-http=", r.local()))
		err = errors.Join(err, pushErr)
	}
	return err
}

func (r *release) pushManifests() error {
	// Outside a git checkout there is no commit, so the revision is the version alone.
	revision := r.version
	if commit, err := exec.Command("git", "rev-parse", "HEAD").Output(); err == nil {
		revision += "@sha1:" + strings.TrimSpace(string(commit))
	}
	repository := "oci://" + r.repository()
	return run(nil, "flux", "push", "artifact", repository+"-manifests:"+r.version,
		"--path", r.file("kustomize"),
		"--source", repository,
		"--revision", revision,
		"--reproducible",
		fmt.Sprint("--insecure-registry=", r.local()),
	)
}
