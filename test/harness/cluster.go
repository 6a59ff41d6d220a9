//go:build linux

package harness

import (
	"context"
	"errors"
	"fmt"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/test/bed"
)

// Unscheduled is a patch that keeps a cluster's pods from running, for tests that need no Restate.
const Unscheduled = `spec: {compute: {nodeSelector: {bed: none}}}`

// provisionedByOperator is a patch that lets the tests on the shared cluster cover provisioning.
const provisionedByOperator = `spec: {cluster: {autoProvision: true}, config: "auto-provision = false\n"}`

// StartShared starts the shared cluster, from the manual's example. It may call Knative's gateway too.
func StartShared(ctx context.Context) error {
	example := bed.Path("docs", "examples", "cluster.yaml")
	manifest, err := Bed.Kubectl(ctx, "", "patch", "--local", "-f", example, "--type=merge", "-o", "yaml", "--patch", provisionedByOperator)
	if err != nil {
		return err
	}
	if _, err := Bed.Kubectl(ctx, manifest, "apply", "-f", "-"); err != nil {
		return err
	}
	if _, err := Bed.Kubectl(ctx, "", "patch", "restatecluster/"+string(Shared), "--type=merge", "--patch", MayCallKnative); err != nil {
		return err
	}
	_, err = Bed.Kubectl(ctx, "", "wait", "--for=condition=Ready", "--timeout="+Timeout.String(), "restatecluster/"+string(Shared))
	return err
}

// Cluster is a RestateCluster that is named like its World.
type Cluster struct {
	*World
	Restate bed.Restate
}

// Cluster describes the test's RestateCluster, which is deleted with its namespace afterwards.
func (w *World) Cluster() *Cluster {
	c := &Cluster{World: w, Restate: bed.Restate(w.Name)}
	w.Cleanup(func() {
		for _, object := range []client.Object{c.Ref(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: w.Name}}} {
			w.Must(client.IgnoreNotFound(Bed.Client.Delete(context.Background(), object)))
		}
	})
	return c
}

// Manifest returns a cluster of one node, under merge patches in YAML.
func (c *Cluster) Manifest(patches ...string) *unstructured.Unstructured {
	c.Helper()
	return c.Merge(append([]string{fmt.Sprintf(`
apiVersion: restate.dev/v1
kind: RestateCluster
metadata: {name: %s}
spec:
  compute: {image: "restatedev/restate:1.8"}
  storage: {storageRequestBytes: 1000000000}`, c.Name)}, patches...)...)
}

// Create creates the cluster of Manifest.
func (c *Cluster) Create(patches ...string) {
	c.Helper()
	c.World.Create(c.Manifest(patches...))
}

// Ref names the RestateCluster.
func (c *Cluster) Ref() *v1.RestateCluster {
	return &v1.RestateCluster{ObjectMeta: metav1.ObjectMeta{Name: c.Name}}
}

// Get reads the RestateCluster.
func (c *Cluster) Get() *v1.RestateCluster {
	c.Helper()
	return Get[v1.RestateCluster](c.World, c.Name)
}

// Change sends a merge patch in YAML.
func (c *Cluster) Change(format string, args ...any) {
	c.Helper()
	c.PatchYAML(c.Ref(), fmt.Sprintf(format, args...))
}

// Await is AwaitStatus for the RestateCluster.
func (c *Cluster) Await(verdict status.Status, reason meta.Reason) string {
	c.Helper()
	return c.AwaitStatus(c.Ref(), verdict, reason)
}

// AwaitReady waits until the cluster is ready.
func (c *Cluster) AwaitReady() {
	c.Helper()
	c.Await(Current, meta.Reconciled)
}

// AwaitReconcile waits until the operator has reconciled the cluster as it is now.
func (c *Cluster) AwaitReconcile() {
	c.Helper()
	c.RequestReconcile(c.Ref())
}

// RequestReconcile asks for a reconcile of one of the operator's objects, and waits until status shows it.
func (w *World) RequestReconcile(object interface {
	client.Object
	CommonStatus() *meta.Status
},
) {
	w.Helper()
	token := fmt.Sprint("request-", names.Add(1))
	w.Patch(object, `{"metadata":{"annotations":{%q:%q}}}`, meta.RequestedAtAnnotation, token)
	w.Eventually(func() error {
		err := Bed.Client.Get(w.Context(), client.ObjectKeyFromObject(object), object)
		return errors.Join(err, Differ("the handled request", object.CommonStatus().LastHandledReconcileAt, token))
	})
}

// Nodes reads the cluster's StatefulSet.
func (c *Cluster) Nodes() *appsv1.StatefulSet {
	c.Helper()
	return Get[appsv1.StatefulSet](c.World, v1.ChildName)
}

// Pods returns the UIDs of the cluster's pods.
func (c *Cluster) Pods() []string {
	c.Helper()
	return c.PodUIDs(v1.SelectorLabels(c.Name))
}

// Prune deletes the RestateCluster as Argo CD does, and waits until it and its pods are gone.
func (c *Cluster) Prune() {
	c.Helper()
	c.Delete(c.Ref(), metav1.DeletePropagationForeground)
	c.AwaitGone()
}

// AwaitGone waits until the RestateCluster and its pods are gone.
func (c *Cluster) AwaitGone() {
	c.Helper()
	AwaitGone[v1.RestateCluster](c.World, c.Name)
	AwaitGone[appsv1.StatefulSet](c.World, v1.ChildName)
	AwaitGone[corev1.Pod](c.World, v1.ChildName+"-0")
}
