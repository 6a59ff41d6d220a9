//go:build linux

package plugin

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func TestRenderEqualsWhatTheOperatorMakesOfTheManualsExamples(t *testing.T) {
	compareFolder(t, bed.Path("docs", "examples"))
}

func TestRenderEqualsWhatTheOperatorMakesOfTheReferenceManifests(t *testing.T) {
	compareFolder(t, Reference(t, "corpus", "manifests"))
}

func compareFolder(t *testing.T, folder string) {
	t.Parallel()
	paths, _ := filepath.Glob(filepath.Join(folder, "*.yaml"))
	if len(paths) == 0 {
		t.Fatal("there is nothing in", folder)
	}
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) { compareFile(Bare(t).Cluster(), path) })
	}
}

// prepare moves a file's objects into one test's names, and keeps their pods from running.
func prepare(c *Cluster, path string) []*unstructured.Unstructured {
	objects := slices.DeleteFunc(c.Objects(c.ReadFile(path)), func(o *unstructured.Unstructured) bool { return !render.IsOurs(o.GroupVersionKind()) })
	has := func(kind string) bool {
		return slices.ContainsFunc(objects, func(o *unstructured.Unstructured) bool { return o.GetKind() == kind })
	}
	if !has(v1.ClusterKind) {
		c.World.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: c.Name}})
	}
	for i, object := range objects {
		patch := `metadata: {namespace: null, name: ` + c.Name + `}`
		switch cloud, _, _ := unstructured.NestedString(object.Object, "spec", "restate", "register", "cloud"); {
		case object.GetKind() == v1.ClusterKind:
			objects[i] = c.Merge(c.YAML(object), patch, `spec: {compute: {nodeSelector: {bed: none}}}`)
		case object.GetKind() != v1beta1.DeploymentKind:
			objects[i] = c.Merge(c.YAML(object), patch)
		case cloud == "":
			objects[i] = c.Merge(c.YAML(object), `{metadata: {namespace: `+c.Name+`}, spec: {template: {spec: {nodeSelector: {bed: none}}}}}`)
		default:
			objects[i] = c.Merge(c.YAML(object), `{metadata: {namespace: `+c.Name+`}, spec: {restate: {register: {cloud: `+c.Name+`}}}}`)
			if !has(v1beta1.CloudEnvironmentKind) {
				objects = append(objects, prepareEnvironment(c))
			}
		}
	}
	return objects
}

func prepareEnvironment(c *Cluster) *unstructured.Unstructured {
	return c.Merge(c.YAML(c.Objects(c.ReadFile(bed.Path("docs", "examples", "cloud.yaml")))[0]), `{metadata: {name: `+c.Name+`}, spec: {allowedNamespaces: null}}`)
}

func compareFile(c *Cluster, path string) {
	objects := prepare(c, path)
	rendered, code := c.TryPlugin(c.YAML(objects...), "render", "-")
	for _, object := range objects {
		if object.GetNamespace() != "" {
			Await[corev1.Namespace](c.World, c.Name, nil)
		}
		c.World.Create(object)
		if object.GetKind() == v1beta1.CloudEnvironmentKind {
			rendered = strings.ReplaceAll(rendered, render.UnknownUID, string(object.GetUID()))
		}
	}
	if code != 0 {
		c.Contains(rendered, "would be Stalled: "+c.Await(Failed, meta.InvalidSpec))
		return
	}

	children := c.Objects(rendered)
	var want []string
	for _, child := range children {
		want = append(want, render.KeyOf(child).String())
	}
	slices.Sort(want)
	c.Eventually(func() error { return Differ("the children", made(c), want) })
	for _, child := range children {
		c.Eventually(func() error { return sameAsLive(c, child) })
	}
}

// made lists what the operator has written for a test, whatever render says.
func made(c *Cluster) (keys []string) {
	const kinds = "namespaces,serviceaccounts,configmaps,services,networkpolicies,poddisruptionbudgets,statefulsets,deployments,replicasets,jobs," +
		"horizontalpodautoscalers,secretproviderclasses,configurations,routes"
	var all unstructured.UnstructuredList
	c.Must(json.Unmarshal([]byte(c.Kubectl("", "get", kinds, "-A", "-o", "json", "--show-managed-fields")), &all))
	for _, object := range all.Items {
		byOperator := slices.ContainsFunc(object.GetManagedFields(), func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == meta.Operator })
		if byOperator && (object.GetNamespace() == c.Name || strings.TrimPrefix(object.GetName(), "tunnel-") == c.Name) {
			keys = append(keys, render.KeyOf(&object).String())
		}
	}
	slices.Sort(keys)
	return keys
}

// sameAsLive has the API server fill in its defaults, by replacing the live object in a dry run.
func sameAsLive(c *Cluster, child *unstructured.Unstructured) error {
	live, replaced := c.Read(child.DeepCopy()), child.DeepCopy()
	owners := func(object client.Object) (all []string) {
		for _, owner := range object.GetOwnerReferences() {
			all = append(all, fmt.Sprint(owner.Kind, owner.Name, owner.Controller != nil))
		}
		return all
	}
	if err := Differ("the owners of "+child.GetName(), owners(child), owners(live)); err != nil {
		return err
	}
	replaced.SetOwnerReferences(live.GetOwnerReferences())
	replaced.SetResourceVersion(live.GetResourceVersion())
	if err := Bed.Client.Update(c.Context(), replaced, client.DryRunAll); err != nil {
		return err
	}
	content := func(object *unstructured.Unstructured) []any {
		annotations := inherit.Merge(object.GetAnnotations())
		// These are state, of the operator and of Kubernetes.
		delete(annotations, meta.TemplateDigestAnnotation)
		delete(annotations, "deployment.kubernetes.io/revision")
		return []any{object.GetLabels(), annotations, object.Object["spec"], object.Object["data"]}
	}
	return Differ(render.KeyOf(child).String(), content(replaced), content(live))
}
