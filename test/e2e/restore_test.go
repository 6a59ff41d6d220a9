//go:build linux

package e2e

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// restore deletes the objects of some kinds, and creates them again as a backup tool does: with new UIDs, and
// without status, owners and managed fields. Their pods keep running.
func restore(w *World, kinds string) {
	w.Helper()
	var backup unstructured.UnstructuredList
	w.Must(backup.UnmarshalJSON([]byte(w.Kubectl("", "get", kinds, "-o", "json"))))
	w.Kubectl("", "delete", kinds, "--all", "--cascade=orphan")
	for _, object := range backup.Items {
		delete(object.Object, "status")
		for _, field := range []string{"uid", "resourceVersion", "ownerReferences"} {
			unstructured.RemoveNestedField(object.Object, "metadata", field)
		}
		w.Kubectl(w.YAML(&object), "create", "--field-manager=backup-tool", "-f", "-")
	}
}

const (
	suspend = `metadata: {annotations: {` + meta.ReconcileAnnotation + `: ` + meta.ReconcileDisabled + `}}`
	resume  = `metadata: {annotations: {` + meta.ReconcileAnnotation + `: null}}`
)

func TestADeploymentKnowsItsChildrenAfterARestore(t *testing.T) {
	s, old := world(t).Deploy()
	invocation := s.Hold()
	latest := s.RollOut("greeter:2")
	s.AwaitVersion(old, v1beta1.VersionDraining, meta.HeldByInvocations)
	pods := s.PodUIDs(nil)

	s.Change(suspend)
	s.AwaitEvent(meta.Suspending)
	restore(s.World, "restateversions,replicasets,services")
	s.Change(resume)

	for _, version := range []string{old, latest} {
		record := Await(s.World, version, func(record *v1alpha1.RestateVersion) bool { return record.Status.State != "" })
		set := Await(s.World, version, func(set *appsv1.ReplicaSet) bool { return metav1.IsControlledBy(set, record) })
		Await(s.World, version, func(service *corev1.Service) bool { return metav1.IsControlledBy(service, set) })
	}
	s.RequestReconcile(s.Ref())
	s.Equal("the version", s.AwaitReady(), latest)
	s.Equal("the pods", s.PodUIDs(nil), pods)
	s.Release(invocation, "v1")
	s.AwaitPods(old, 0)
}

func TestAClusterKnowsItsChildrenAfterARestore(t *testing.T) {
	c := cluster(t)
	c.Create(`spec: {security: {networkPeers: {ingress: []}}}`)
	c.AwaitReady()
	pods := c.Pods()

	c.Change(suspend)
	Await(c.World, c.Name, func(r *v1.RestateCluster) bool { return r.Status.Reconciliation == meta.ReconciliationDisabled })
	restore(c.World, "statefulsets,services,networkpolicies,poddisruptionbudgets")
	c.Change(`spec: {security: {networkPeers: null}}`)
	c.Change(resume)
	c.AwaitReady()

	c.Equal("whether the cluster owns its StatefulSet", metav1.IsControlledBy(c.Nodes(), c.Get()), true)
	c.Equal("the pods", c.Pods(), pods)
	// The backup tool has written the rule, and the operator must be able to remove it all the same.
	policy := Get[networkingv1.NetworkPolicy](c.World, "allow-ingress-access")
	c.Equal("the rules of the ingress port", len(policy.Spec.Ingress), 0)
}
