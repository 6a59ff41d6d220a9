//go:build linux

package platforms

import (
	"errors"
	"strings"
	"testing"

	"github.com/fluxcd/pkg/runtime/conditions"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	restatev1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// gate is a Job that fits the namespace, as the example's service does.
const gate = `spec: {rollout: {gates: [{name: check, job: {spec: {template: {spec: {
  securityContext: {runAsNonRoot: true, runAsUser: 1000, seccompProfile: {type: RuntimeDefault}},
  containers: [{name: check, image: alpine, command: ["true"], resources: {limits: {cpu: 100m, memory: 64Mi}},
    securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]}}}}}]}}`

func TestTheMainStoriesHoldInGovernedNamespaces(t *testing.T) {
	w := world(t)
	c := New(t).Cluster()
	w.Govern()
	c.Govern()
	c.Kubectl("", "create", "secret", "generic", "ca", "--from-literal=pem="+string(Bed.Config.CAData))
	c.Create(c.FitsGovernance(), `spec: {security: {trustedCaCerts: [{secretName: ca, key: pem}]}}`)

	s := w.Service("greeter")
	s.Restate, s.Handler = c.Restate, "Greeter"
	example := strings.ReplaceAll(w.ReadFile(GovernedExample("service.yaml")), "governed", c.Name)
	commit := func(image string) string {
		w.Kubectl(strings.ReplaceAll(example, "greeter:1", image), "apply", "-f", "-")
		return s.AwaitReady()
	}
	v1, invocation := commit("greeter:1"), s.Hold()
	s.Equal("the first container", s.ReplicaSet(v1).Spec.Template.Spec.Containers[0].Name, Sidecar)

	s.Change("%s", gate)
	s.Change(`spec: {restate: {drainDelaySeconds: 0}}`)
	commit("greeter:2")
	s.AwaitEvent(meta.GatePassed)
	s.Greet("v2")
	s.AwaitVersion(v1, v1beta1.VersionDraining, meta.HeldByInvocations)
	s.Release(invocation, "v1")
	s.AwaitPods(v1, 0)
	s.Equal("the version after a rollback", commit("greeter:1"), v1)
	s.Greet("v1")

	// The sidecar's tag must not pass for a version of Restate, whose successor this image would not be.
	node := c.Pods()[0]
	c.Change(`spec: {compute: {image: "restatedev/restate:%s.99"}}`, bed.RestateMinor())
	Await(c.World, "restate-0", func(pod *corev1.Pod) bool { return string(pod.UID) != node })
	c.AwaitReady()
	s.Greet("v1")

	// The admission plugin lets the operator take its children back, and what the webhook has added restarts nothing.
	pods, manifest := c.Pods(), c.Get()
	c.Delete(c.Ref(), metav1.DeletePropagationOrphan)
	AwaitGone[restatev1.RestateCluster](c.World, c.Name)
	manifest.ObjectMeta = metav1.ObjectMeta{Name: c.Name}
	c.World.Create(manifest)
	c.AwaitReady()
	c.Equal("the pods after an adoption", c.Pods(), pods)
	c.Equal("the ServiceAccount's owner", Get[corev1.ServiceAccount](c.World, "restate").OwnerReferences[0].UID, manifest.UID)

	requests := c.Requests()
	c.AwaitReconcile()
	c.Equal("the writes to its children at rest", requests(func(r bed.Request) bool { return r.IsWrite() && r.ObjectRef.Namespace == c.Name }), []string{})

	s.Delete(s.Ref(), metav1.DeletePropagationForeground)
	s.AwaitGone()
	AwaitGone[appsv1.ReplicaSet](w, v1)
	s.ExpectRegistered()
}

func TestAClusterCanLeaveItsUserIDsToOpenShift(t *testing.T) {
	c := world(t).Cluster()
	const assigned = int64(1000680000)
	admitPods(c.World, func(pod *corev1.Pod) error {
		context := pod.Spec.SecurityContext
		if context.RunAsUser != nil || context.FSGroup != nil {
			return errors.New("unable to validate against any security context constraint")
		}
		context.RunAsUser, context.FSGroup = new(assigned), new(assigned)
		return nil
	})
	c.Create(Unscheduled, `spec: {security: {restrictedPods: true}}`)
	Await(c.World, c.Name, func(r *restatev1.RestateCluster) bool {
		return strings.Contains(conditions.GetMessage(r, meta.ReadyCondition), "set spec.security.platformUserIds")
	})
	c.Change(`spec: {security: {platformUserIds: true}}`)
	c.Equal("the pod's user", *Await[corev1.Pod](c.World, "restate-0", nil).Spec.SecurityContext.RunAsUser, assigned)
}
