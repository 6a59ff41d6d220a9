// Package golden compares built objects with files, so that a reviewer sees what a change does to users.
package golden

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/restate-gitops/restate-operator/internal/kube"
)

// Parse reads a test's YAML into its type.
func Parse[T any](t *testing.T, text string) *T {
	t.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte(text), object); err != nil {
		t.Fatal(err)
	}
	return object
}

// Check compares objects, as they are sent, with testdata/NAME.yaml. UPDATE_GOLDEN=1 writes that file instead.
func Check(t *testing.T, name string, objects ...client.Object) {
	t.Helper()
	var got []byte
	for _, object := range objects {
		manifest, err := kube.Manifest(object)
		if err != nil {
			t.Fatal(err)
		}
		document, err := yaml.Marshal(manifest.Object)
		if err != nil {
			t.Fatal(err)
		}
		got = append(append(got, "---\n"...), document...)
	}
	path := filepath.Join("testdata", name+".yaml")
	if os.Getenv("UPDATE_GOLDEN") != "" {
		if err := errors.Join(os.MkdirAll("testdata", 0o755), os.WriteFile(path, got, 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	if difference := cmp.Diff(string(want), string(got)); difference != "" {
		t.Errorf("%s differs. If a pod template or a hash changed, upgrading the operator would restart pods:\n%s", path, difference)
	}
}
