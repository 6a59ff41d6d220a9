//go:build linux

// Package gitops tests the release with the real helm, kustomize, kubectl and flux.
// The cluster starts without the operator's CRDs, and the tests run in the order of their files.
package gitops

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	goruntime "runtime"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/crane"
	ociregistry "github.com/google/go-containerregistry/pkg/registry"
	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

const release = "0.7.0-test"

// registry is where the release was pushed, and dist where it was written.
var registry, dist string

func TestMain(m *testing.M) {
	Main(m, []string{bed.Path(".tools", "crds", "argocd"), bed.Path(".tools", "crds", "prometheus")}, func(ctx context.Context) error {
		server := httptest.NewServer(ociregistry.New(ociregistry.Logger(log.New(io.Discard, "", 0))))
		registry, dist = strings.TrimPrefix(server.URL, "http://")+"/team", filepath.Join(Bed.Folder, "dist")
		for _, variable := range []string{"HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME", "DOCKER_CONFIG"} {
			if err := os.Setenv(variable, filepath.Join(Bed.Folder, variable)); err != nil {
				return err
			}
		}
		// One architecture and no -trimpath, so that Go's cache already holds what it needs.
		push := Bed.Command(ctx, "make", "-C", bed.Path(), "push",
			"VERSION="+release, "REGISTRY="+registry, "DIST="+dist, "ARCHS="+goruntime.GOARCH, "SYSTEMS=linux", "DISTFLAGS=")
		if output, err := push.CombinedOutput(); err != nil {
			return fmt.Errorf("make push: %w\n%s", err, output)
		}
		return unpackImage()
	})
}

// unpackImage has the node run what is in the pushed image.
func unpackImage() error {
	image, err := crane.Pull(registry+"/restate-operator:"+release, crane.WithPlatform(&oci.Platform{OS: "linux", Architecture: goruntime.GOARCH}))
	if err != nil {
		return err
	}
	config, err := image.ConfigFile()
	if err != nil {
		return err
	}
	root := filepath.Join(Bed.Folder, "image")
	untar := exec.Command("tar", "-x", "-C", root)
	untar.Stdin = mutate.Extract(image)
	Bed.AddImage("restate-operator:"+release, bed.Image{Program: filepath.Join(root, config.Config.Entrypoint[0])})
	return errors.Join(os.Mkdir(root, 0o755), untar.Run())
}

// withOperator gives a test the CRDs, an operator process and the shared cluster.
func withOperator(t *testing.T) *World {
	t.Helper()
	w := New(t)
	w.Kubectl("", "apply", "--server-side", "--force-conflicts", "-f", filepath.Join(dist, "crds.yaml"))
	w.Must(Bed.InstallRBAC(t.Context()))
	w.StartOperator(bed.OperatorOptions{})
	w.Must(StartShared(t.Context()))
	return w
}
