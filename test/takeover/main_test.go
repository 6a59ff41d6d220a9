//go:build linux

// Package takeover tests the switch from the Rust operator. Each test lays out what that one
// leaves, and then starts this one.
package takeover

import (
	"context"
	"errors"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func TestMain(m *testing.M) {
	Main(m, []string{bed.Path("crd"), KnativeCRDs()}, func(ctx context.Context) error {
		return errors.Join(Bed.InstallRBAC(ctx, "azure"), InstallAzureCRDs(ctx))
	})
}

// applyAs writes as one of the Rust operator's field managers.
func applyAs(w *World, manager string, object *unstructured.Unstructured) {
	w.Helper()
	w.Must(Bed.Client.Apply(w.Context(), client.ApplyConfigurationFromUnstructured(object), client.FieldOwner(manager), client.ForceOwnership))
}

// reportAsRust writes status as the Rust operator does on each reconcile.
func reportAsRust(c *Cluster) {
	c.Helper()
	status := c.Merge(`{apiVersion: restate.dev/v1, kind: RestateCluster, metadata: {name: ` + c.Name + `}, status: {reconciliation: Reconciling,
  conditions: [{type: Ready, status: "True", reason: Reconciled, message: fine, lastTransitionTime: "2026-01-01T00:00:00Z"}]}}`)
	c.Must(Bed.Client.Status().Apply(c.Context(), client.ApplyConfigurationFromUnstructured(status), client.FieldOwner(meta.Operator), client.ForceOwnership))
}

func expectNoToolKeys(w *World, object client.Object) {
	w.Helper()
	for key, value := range inherit.Merge(object.GetLabels(), object.GetAnnotations()) {
		own := key == meta.InstanceLabel || value == meta.Operator || build.KeepAnnotations[key] == value
		if inherit.IsToolKey(key) && !own {
			w.Errorf("%T %s has the key %s", object, object.GetName(), key)
		}
	}
}

// expectQuietPlan fails the test unless plan --live says that taking the objects over restarts nothing.
func expectQuietPlan(w *World, objects []*unstructured.Unstructured) {
	w.Helper()
	w.Plugin(0, w.YAML(objects...), "plan", "--live", "-", "--prune=false", "--fail-on=create,restart,new-version,scale")
}
