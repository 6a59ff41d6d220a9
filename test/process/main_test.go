//go:build linux

// Package process tests operators that are restarted, counted or given flags. Each test runs its own.
package process

import (
	"context"
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func TestMain(m *testing.M) {
	Main(m, []string{bed.Path("crd")}, func(ctx context.Context) error {
		if err := Bed.InstallRBAC(ctx); err != nil {
			return err
		}
		first, err := Bed.StartOperator(ctx, bed.OperatorOptions{})
		if err != nil {
			return err
		}
		defer first.Stop(syscall.SIGTERM)
		return StartShared(ctx)
	})
}

// world gives a test a namespace, and leaves the next test's operator nothing to do.
func world(t *testing.T) *World {
	t.Helper()
	w := Bare(t)
	w.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.Name}})
	t.Cleanup(func() {
		ctx := context.Background()
		var deployments v1beta1.RestateDeploymentList
		w.Must(Bed.Client.List(ctx, &deployments, client.InNamespace(w.Name)))
		for _, d := range deployments.Items {
			w.Must(Bed.Client.Patch(ctx, &d, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`))))
		}
		for _, kind := range []client.Object{&v1beta1.RestateDeployment{}, &v1alpha1.RestateVersion{}} {
			w.Must(Bed.Client.DeleteAllOf(ctx, kind, client.InNamespace(w.Name)))
		}
	})
	return w
}
