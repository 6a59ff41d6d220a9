package sim

import (
	"context"
	"sync"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	k8sruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
	"github.com/restate-gitops/restate-operator/internal/plugin/admit"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
)

// schemas are the operator's CRDs, as the API server's own code compiles them.
var schemas = sync.OnceValue(func() map[schema.GroupVersionKind]*admit.Schema { return must(admit.Own()) })

// manifest is one object in Git, as JSON.
type manifest []byte

// merged returns the manifest under merge patches in YAML.
func (m manifest) merged(patches ...string) manifest {
	for _, patch := range patches {
		m = must(jsonpatch.MergePatch(m, must(yaml.YAMLToJSON([]byte(patch)))))
	}
	return m
}

// admit returns a manifest with its defaults, or nil if the CRD refuses it. old is the stored object, or nil.
func (m manifest) admit(old *unstructured.Unstructured) *unstructured.Unstructured {
	sent := m.object()
	problems := schemas()[sent.GroupVersionKind()].Admit(context.Background(), sent, old)
	for _, problem := range problems {
		if problem.Unknown {
			panic("an event of the simulation sets " + problem.String())
		}
	}
	if len(problems) > 0 {
		return nil
	}
	return sent
}

func (m manifest) object() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	utilruntime.Must(object.UnmarshalJSON(m))
	return object
}

// apply creates or updates an object as a GitOps tool does. It reports false if the CRD refuses the manifest.
func (w *world) apply(m manifest) bool {
	converter, stored := k8sruntime.DefaultUnstructuredConverter, w.api.Current(m.object())
	var old *unstructured.Unstructured
	if stored != nil {
		old = &unstructured.Unstructured{Object: must(converter.ToUnstructured(stored))}
	}
	sent := m.admit(old)
	if sent == nil {
		w.engine.Logf("  the CRD refuses that")
		return false
	}

	object := must(scheme.Scheme.New(sent.GroupVersionKind())).(client.Object)
	if stored == nil {
		utilruntime.Must(converter.FromUnstructured(sent.Object, object))
		// It fails while the namespace is terminating. The next commit tries again.
		_ = w.api.Create(kubemodel.User, object)
		return true
	}
	old.Object["spec"] = sent.Object["spec"]
	old.SetLabels(sent.GetLabels())
	old.SetAnnotations(sent.GetAnnotations())
	utilruntime.Must(kubemodel.Update(w.api, stored, func(edited client.Object) {
		utilruntime.Must(converter.FromUnstructured(old.Object, edited))
	}))
	return true
}

// must is for calls that fail only if the simulation has a bug.
func must[T any](value T, err error) T {
	utilruntime.Must(err)
	return value
}
