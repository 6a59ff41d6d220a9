//go:build linux

// Package plugin tests kubectl restate through kubectl, against an operator that runs as a pod.
// The tests that disturb that operator run first, one at a time.
package plugin

import (
	"context"
	"encoding/json"
	"errors"
	"testing"

	"github.com/restate-gitops/restate-operator/internal/plugin/inspect"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func TestMain(m *testing.M) {
	Main(m, []string{bed.Path("crd"), KnativeCRDs(), bed.Path(".tools", "crds", "csi")}, func(ctx context.Context) error {
		_, err := Bed.Kubectl(ctx, "", "apply", "-k", bed.Path("kustomize", "operator"))
		return errors.Join(err, StartShared(ctx))
	})
}

func world(t *testing.T) *World {
	t.Helper()
	t.Parallel()
	return New(t)
}

// awaitCause waits until why gives a first cause, and returns that finding.
func awaitCause(w *World, object, cause string) (first inspect.Finding) {
	w.Helper()
	w.Eventually(func() error {
		output, code := w.TryPlugin("", "why", object, "-o", "json")
		var diagnosis inspect.Diagnosis
		if json.Unmarshal([]byte(output), &diagnosis) != nil || code != 1 || diagnosis.Findings[0].Cause != cause {
			return Differ("the answer", output, cause)
		}
		first = diagnosis.Findings[0]
		return nil
	})
	return first
}
