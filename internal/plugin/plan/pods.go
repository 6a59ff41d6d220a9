package plan

import (
	"context"
	"fmt"
	"reflect"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/reconciler/apply"
)

// whatChanged names the differences between two pod templates, or gives "" if there is none.
func whatChanged(before, after *corev1.PodTemplateSpec) string {
	before, after = before.DeepCopy(), after.DeepCopy()
	var parts []string
	// takeConfigName clears the name of the config ConfigMap and returns it, so that a new config is reported as
	// "config" and not also as a change of the volumes.
	takeConfigName := func(pod *corev1.PodTemplateSpec) (name string) {
		for _, volume := range pod.Spec.Volumes {
			if volume.Name == "config" && volume.ConfigMap != nil {
				name = volume.ConfigMap.Name
				volume.ConfigMap.Name = ""
			}
		}
		return name
	}
	if takeConfigName(before) != takeConfigName(after) {
		parts = append(parts, "config")
	}
	if len(before.Spec.Containers) == len(after.Spec.Containers) {
		for i := range before.Spec.Containers {
			parts = append(parts, differingFields(before.Spec.Containers[i], after.Spec.Containers[i])...)
		}
		before.Spec.Containers, after.Spec.Containers = nil, nil
	}
	parts = append(parts, differingFields(before.Spec, after.Spec)...)
	parts = append(parts, differingFields(before.ObjectMeta, after.ObjectMeta)...)
	return list(parts)
}

func differingFields[T any](before, after T) (names []string) {
	for field, was := range reflect.ValueOf(before).Fields() {
		is := reflect.ValueOf(after).FieldByIndex(field.Index)
		if !equality.Semantic.DeepEqual(was.Interface(), is.Interface()) {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			names = append(names, name)
		}
	}
	return names
}

// running reads the workload that desired would replace. It reports false if there is none.
func (o *objectPlan) running(ctx context.Context, desired, into client.Object) (bool, error) {
	err := o.Live.Get(ctx, client.ObjectKeyFromObject(desired), into)
	return err == nil, client.IgnoreNotFound(err)
}

// preview asks the API server what the operator's apply would make of a workload's pod template.
func preview[T client.Object](
	ctx context.Context, c client.Client, desired, live T,
	templateOf func(T) *corev1.PodTemplateSpec, keep func(held, live *corev1.PodTemplateSpec),
) (*corev1.PodTemplateSpec, error) {
	// The API server rejects an owner reference without a UID, and an owner that does not exist yet has none.
	desired.SetOwnerReferences(live.GetOwnerReferences())
	dryRun := apply.NewDryRunner(c)
	if err := apply.HoldTemplate(ctx, dryRun, desired, live, templateOf, keep); err != nil {
		return nil, err
	}
	applied, err := apply.Preview(ctx, dryRun, desired)
	return templateOf(applied), err
}

func count(n int32, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
