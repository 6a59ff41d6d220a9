//go:build linux

// Package platforms imitates what managed Kubernetes and its policy engines do. All of it runs with the packet
// filter of EKS, and with the operator under a default-deny policy.
package platforms

import (
	"context"
	"errors"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func TestMain(m *testing.M) {
	Main(m, []string{bed.Path("crd"), KnativeCRDs()}, func(ctx context.Context) error {
		Bed.FilterLikeEKS(ctx)
		err := errors.Join(Bed.InstallRBAC(ctx, "azure"), InstallAzureCRDs(ctx), StartGovernance(ctx), StartWebhook(ctx, "platform", actAsPlatform))
		if err != nil {
			return err
		}
		if Operator, err = Bed.StartOperator(ctx, bed.OperatorOptions{Args: AzureFlags}); err != nil {
			return err
		}
		return Operator.AwaitReady(ctx)
	})
}

// world starts a parallel test with a namespace of its own.
func world(t *testing.T) *World {
	t.Helper()
	t.Parallel()
	return New(t)
}

// platforms holds, by namespace, what a platform's own admission does to a new pod.
var platforms sync.Map

func admitPods(w *World, admit func(*corev1.Pod) error) { platforms.Store(w.Name, admit) }

func actAsPlatform(pod client.Object) error {
	if admit, found := platforms.Load(pod.GetNamespace()); found {
		return admit.(func(*corev1.Pod) error)(pod.(*corev1.Pod))
	}
	return nil
}

// setVariables replaces or adds variables in each of a pod's containers.
func setVariables(pod *corev1.Pod, variables map[string]string) {
	for i := range pod.Spec.Containers {
		for name, value := range variables {
			// Of two entries with one name, the later counts.
			pod.Spec.Containers[i].Env = append(pod.Spec.Containers[i].Env, corev1.EnvVar{Name: name, Value: value})
		}
	}
}
