// Command dist writes a release, and pushes it. It needs helm and flux, and no container engine.
package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	oci "github.com/google/go-containerregistry/pkg/v1"
)

const (
	product       = "restate-operator"
	checksumsFile = "checksums.txt"
)

type release struct {
	version, registry, out string
	archs, goFlags         []string
	// systems are the operating systems that the kubectl plugin is built for.
	systems []string
	// scratch is a temporary folder for files that are not part of the release.
	scratch string
	image   oci.ImageIndex
}

func main() {
	log.SetFlags(0)
	var r release
	flag.StringVar(&r.version, "version", "", "the release's version")
	flag.StringVar(&r.registry, "registry", "", "the registry, with an optional path")
	flag.StringVar(&r.out, "out", "dist", "the folder to write")
	archs := flag.String("archs", "amd64,arm64", "the architectures")
	systems := flag.String("systems", "linux,darwin,windows", "the operating systems of the plugin")
	goFlags := flag.String("goflags", "", "further flags of go build")
	push := flag.Bool("push", false, "push the release to the registry")
	flag.Parse()
	r.archs, r.goFlags = strings.Split(*archs, ","), strings.Fields(*goFlags)
	r.systems = strings.Fields(strings.ReplaceAll(*systems, ",", " "))
	r.registry = strings.TrimSuffix(strings.TrimPrefix(r.registry, "oci://"), "/")
	if err := r.run(*push); err != nil {
		log.Fatal(err)
	}
}

func (r *release) run(push bool) (err error) {
	if !regexp.MustCompile(`^\d+\.\d+\.\d+(-[-.0-9A-Za-z]+)?$`).MatchString(r.version) {
		return fmt.Errorf("VERSION is %q, and must be like 1.2.3 or 1.2.3-rc.1", r.version)
	}
	if push && r.registry == "" {
		return errors.New("say where to, as in make push REGISTRY=registry.example.com/team")
	}
	if r.scratch, err = os.MkdirTemp("", "dist"); err != nil {
		return err
	}
	defer os.RemoveAll(r.scratch)

	steps := []func() error{r.clear, r.writeOperator, r.writeImage, r.writeCharts, r.writeManifests, r.writeSchemas}
	if push {
		steps = append(steps, r.pushImage, r.pushCharts, r.pushManifests)
	}
	// The plugin is not pushed, and each of its platforms takes minutes to build.
	steps = append(steps, r.writePlugins, r.writeChecksums)
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// clear empties the output folder. It refuses a folder that holds anything but an earlier release, so that
// a mistyped path deletes nothing.
func (r *release) clear() error {
	entries, _ := os.ReadDir(r.out)
	if _, err := os.Stat(r.file(checksumsFile)); err != nil && len(entries) > 0 {
		return fmt.Errorf("%s is not empty, and holds no release. Set DIST to another folder", r.out)
	}
	return errors.Join(os.RemoveAll(r.out), os.MkdirAll(r.out, 0o755), os.WriteFile(r.file(checksumsFile), nil, 0o644))
}

func (r *release) file(name string) string { return filepath.Join(r.out, name) }

func (r *release) repository() string { return path.Join(r.registry, product) }

func (r *release) binary(program, system, arch string) string {
	name := r.file(fmt.Sprintf("%s_%s_%s_%s", program, r.version, system, arch))
	if system == "windows" {
		return name + ".exe"
	}
	return name
}

func (r *release) writeOperator() error { return r.buildEach(product, "linux") }

func (r *release) writePlugins() error { return r.buildEach("kubectl-restate", r.systems...) }

func (r *release) buildEach(program string, systems ...string) (err error) {
	for _, system := range systems {
		for _, arch := range r.archs {
			err = errors.Join(err, r.build(program, system, arch))
		}
	}
	return err
}

func (r *release) build(program, system, arch string) error {
	env := []string{"CGO_ENABLED=0", "GOOS=" + system, "GOARCH=" + arch}
	args := []string{"build", "-ldflags=-s -w -X main.version=" + r.version, "-o", r.binary(program, system, arch)}
	args = append(args, r.goFlags...)
	args = append(args, "./cmd/"+program)
	return run(env, "go", args...)
}

func (r *release) writeChecksums() error {
	var lines []byte
	err := fs.WalkDir(os.DirFS(r.out), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || name == checksumsFile {
			return err
		}
		content, err := os.ReadFile(r.file(name))
		lines = fmt.Appendf(lines, "%x  %s\n", sha256.Sum256(content), name)
		return err
	})
	log.Println("Wrote", r.out)
	return errors.Join(err, os.WriteFile(r.file(checksumsFile), lines, 0o644))
}

func run(env []string, program string, args ...string) error {
	log.Println(strings.TrimSpace(strings.Join(env, " ")+" "+program), strings.Join(args, " "))
	command := exec.Command(program, args...)
	command.Env, command.Stdout, command.Stderr = append(os.Environ(), env...), os.Stdout, os.Stderr
	if err := command.Run(); err != nil {
		return fmt.Errorf("%s: %w", program, err)
	}
	return nil
}
