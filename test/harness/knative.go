//go:build linux

package harness

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/test/bed"
)

// KnativeGateway is the namespace of the gateway that every Route leads to.
const KnativeGateway = "kourier-system"

// MayCallKnative is the patch that lets a RestateCluster reach that gateway.
const MayCallKnative = `spec: {security: {networkEgressRules: [{to: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ` + KnativeGateway + `}}}]}]}}`

// KnativeMode is the patch that makes a RestateDeployment run on Knative.
const KnativeMode = `spec: {deploymentMode: knative, knative: {}, selector: null}`

// Knative names one of Knative's objects in the test's namespace.
func (w *World) Knative(kind, name string) *unstructured.Unstructured {
	return w.Named("serving.knative.dev/v1", kind, name)
}

// Named names an object in the test's namespace whose kind has no Go type here.
func (w *World) Named(apiVersion, kind, name string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetAPIVersion(apiVersion)
	object.SetKind(kind)
	object.SetNamespace(w.Name)
	object.SetName(name)
	return object
}

// Read fills a named object, once it exists.
func (w *World) Read(object *unstructured.Unstructured) *unstructured.Unstructured {
	w.Helper()
	w.Eventually(func() error { return Bed.Client.Get(w.Context(), client.ObjectKeyFromObject(object), object) })
	return object
}

// Lacks reports whether a named object does not exist.
func (w *World) Lacks(object *unstructured.Unstructured) bool {
	w.Helper()
	err := Bed.Client.Get(w.Context(), client.ObjectKeyFromObject(object), object.DeepCopy())
	w.Must(client.IgnoreNotFound(err))
	return err != nil
}

// RunKnative stands in for Knative's controllers in the test's namespace. Each generation of a
// Configuration gets a Revision with one real pod, and its Route a Service that leads to the gateway.
func (w *World) RunKnative() {
	go wait.UntilWithContext(w.Context(), func(ctx context.Context) {
		configurations := &unstructured.UnstructuredList{}
		configurations.SetGroupVersionKind(w.Knative("ConfigurationList", "").GroupVersionKind())
		// The next round makes up for any failure.
		_ = Bed.Client.List(ctx, configurations, client.InNamespace(w.Name))
		for _, configuration := range configurations.Items {
			if configuration.GetDeletionTimestamp() == nil {
				_ = w.serveKnative(ctx, &configuration)
			}
		}
	}, 300*time.Millisecond)
}

func (w *World) serveKnative(ctx context.Context, configuration *unstructured.Unstructured) error {
	var template corev1.PodTemplateSpec
	content, _, _ := unstructured.NestedMap(configuration.Object, "spec", "template")
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(content, &template); err != nil {
		return err
	}
	name, generation := configuration.GetName(), configuration.GetGeneration()
	revision := w.Knative("Revision", fmt.Sprintf("%s-%05d", name, generation))
	owners := []metav1.OwnerReference{*metav1.NewControllerRef(configuration, configuration.GroupVersionKind())}
	revision.SetLabels(template.Labels)
	revision.SetAnnotations(template.Annotations)
	revision.SetOwnerReferences(owners)
	selector := map[string]string{"serving.knative.dev/revision": revision.GetName()}
	pods := &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.Name, Name: revision.GetName(), OwnerReferences: owners},
		Spec: appsv1.ReplicaSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: selector},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: selector}, Spec: template.Spec},
		},
	}
	front := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.Name, Name: name, OwnerReferences: owners, Annotations: map[string]string{bed.GatewayAnnotation: KnativeGateway}},
		Spec:       corev1.ServiceSpec{Selector: selector, Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(9080)}}},
	}
	for _, child := range []client.Object{revision, pods, front} {
		if Bed.Client.Get(ctx, client.ObjectKeyFromObject(child), child) != nil {
			return Bed.Client.Create(ctx, child)
		}
	}

	setStatus := func(object client.Object, format string, args ...any) error {
		return Bed.Client.Status().Patch(ctx, object, client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status":{`+format+`}}`, args...)))
	}
	const ready = `"conditions":[{"type":"Ready","status":"True"}]`
	err := setStatus(configuration, `"observedGeneration":%d,"latestCreatedRevisionName":%q`, generation, revision.GetName())
	if pods.Status.ReadyReplicas == 0 {
		return errors.Join(err, setStatus(revision, `"conditions":[{"type":"Ready","status":"Unknown","reason":"Deploying"}]`))
	}
	front.Spec.Selector = selector
	return errors.Join(err, Bed.Client.Update(ctx, front),
		setStatus(revision, ready+`,"actualReplicas":1,"desiredReplicas":1`),
		setStatus(w.Knative("Route", name), ready+`,"url":"http://%s.%s.svc.cluster.local","traffic":[{"revisionName":%q}]`, name, w.Name, revision.GetName()))
}
