//go:build linux

package takeover

import (
	"fmt"
	"net/http"
	"syscall"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	deploymentbuild "github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// rustVersion runs and registers the version that the deployment describes, as the Rust operator does.
func rustVersion(s *Service) string {
	s.Helper()
	d := s.Get()
	inputs, err := deploymentbuild.Inputs(d, nil, nil)
	s.Must(err)
	hash := inputs.Hash(nil)
	name := d.VersionName(hash)
	selector := fmt.Sprintf("app: greeter, pod-template-hash: %q", hash)
	const own = "app.kubernetes.io/managed-by: restate-operator, restate.dev/owned-by: greeter"

	replicaSet := s.Merge(fmt.Sprintf(`
apiVersion: apps/v1
kind: ReplicaSet
metadata:
  name: %s
  labels: {%s, %s}
  annotations: {argocd.argoproj.io/tracking-id: apps, note: old, restate.dev/pod-template: %q}
  ownerReferences: [{apiVersion: restate.dev/v1beta1, kind: RestateDeployment, name: greeter, uid: %s, controller: true}]
spec: {replicas: 1, selector: {matchLabels: {%[2]s}}, template: {metadata: {labels: {%[2]s, allow.restate.dev/%[7]s: "true"}}, spec: %[6]s}}`,
		name, selector, own, inputs.Template, d.UID, d.Spec.Template.Spec.Raw, s.Restate))
	replicaSet.SetNamespace(s.Name)
	s.Must(Bed.Client.Create(s.Context(), replicaSet, client.FieldOwner(meta.Operator)))
	applyAs(s.World, meta.Operator, s.Merge(fmt.Sprintf(`
apiVersion: v1
kind: Service
metadata:
  name: %s
  namespace: %s
  labels: {%s, kustomize.toolkit.fluxcd.io/name: apps}
  annotations: {argocd.argoproj.io/tracking-id: apps, note: old}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: %[1]s, uid: %[4]s, controller: true}]
spec: {type: ClusterIP, selector: {%[5]s}, ports: [{name: restate, protocol: TCP, port: 9080, targetPort: 9080}]}`,
		name, s.Name, own, replicaSet.GetUID(), selector)))
	s.AwaitPods(name, 1)

	var registered struct{ ID string }
	s.Admin(http.MethodPost, "/deployments", fmt.Sprintf(`{"uri":"http://%s.%s.svc.cluster.local:9080/"}`, name, s.Name), &registered)
	for _, child := range []*unstructured.Unstructured{s.Named("apps/v1", "ReplicaSet", name), s.Named("v1", "Service", name)} {
		child.SetAnnotations(map[string]string{meta.DeploymentIDAnnotation: registered.ID})
		applyAs(s.World, meta.DeploymentIDManager, child)
	}
	return name
}

func TestARolloutInMidDrainGoesOn(t *testing.T) {
	c := Bare(t).Cluster()
	c.StartOperator(bed.OperatorOptions{})
	c.Create()
	c.AwaitReady()
	Operator.Stop(syscall.SIGTERM)

	w := New(t)
	proxy, s := w.Proxy(c.Restate), w.Service("greeter")
	s.Restate = c.Restate
	s.Create(proxy.Use(), `metadata: {finalizers: [deployments.restate.dev], annotations: {argocd.argoproj.io/tracking-id: apps, note: old}}`)
	retired := rustVersion(s)
	s.Change("%s", s.Image("greeter:2"))
	draining, invocation := rustVersion(s), s.Hold()
	s.Change("%s", s.Image("greeter:3"))
	latest := rustVersion(s)
	s.Kubectl("", "scale", "replicaset/"+retired, "--replicas=0")
	s.AwaitPods(retired, 0)
	pods, id := s.PodUIDs(nil), s.ReplicaSet(latest).Annotations[meta.DeploymentIDAnnotation]
	expectQuietPlan(w, w.Objects(w.Kubectl("", "get", "rsd/greeter", "-o", "yaml")))

	w.StartOperator(bed.OperatorOptions{})
	w.Equal("the latest version", s.AwaitReady(), latest)
	s.AwaitVersion(draining, v1beta1.VersionDraining, meta.HeldByInvocations)
	s.AwaitVersion(retired, v1beta1.VersionRetired, meta.HeldByHistory)
	w.Equal("the id", s.Get().Status.DeploymentID, id)
	w.Equal("the pods", s.PodUIDs(nil), pods)
	w.Equal("writes to Restate", proxy.Count(Register)+proxy.Count(Deregister), 0)
	for _, name := range []string{retired, draining, latest} {
		for _, child := range []client.Object{s.ReplicaSet(name), Get[corev1.Service](w, name)} {
			expectNoToolKeys(w, child)
			w.Equal("the user's own annotation", child.GetAnnotations()["note"], "old")
		}
		w.Equal("the first owner, by which the Rust operator would adopt it again", s.ReplicaSet(name).OwnerReferences[0].UID, s.Get().UID)
	}

	s.Change(`metadata: {annotations: {note: null}}`)
	Await(w, latest, func(r *appsv1.ReplicaSet) bool { return r.Annotations["note"] == "" })
	s.Delete(s.Ref(), metav1.DeletePropagationForeground)
	s.Await(Terminating, meta.DeploymentInUse)
	s.Release(invocation, "v2")
	s.AwaitGone()
	s.ExpectRegistered()
}
