//go:build linux

package upgrade

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// drain has an old version with pinned config, which an invocation keeps from going until the test ends that.
type drain struct {
	*service
	v1, v2     string
	invocation string
	// pinned is the operator's copy of the old version's ConfigMap.
	pinned string
}

// configure creates a ConfigMap, and returns the patch for a pod that reads its service's name from there.
func (d *drain) configure(image, configMap string) string {
	d.World.Create(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: configMap},
		Data:       map[string]string{"SERVICES": d.Handler},
	})
	return fmt.Sprintf(`
spec:
  rollout: {snapshotConfig: true}
  template:
    spec:
      containers:
        - name: app
          image: %q
          envFrom: [{configMapRef: {name: %s}}]
          ports: [{name: h2c, containerPort: 9080}]
          readinessProbe: {tcpSocket: {port: 9080}}`, image, configMap)
}

func (d *drain) configMapOf(version string) string {
	return d.ReplicaSet(version).Spec.Template.Spec.Containers[0].EnvFrom[0].ConfigMapRef.Name
}

func (d *drain) create() {
	d.Create(noHistory, d.configure("greeter:1", "settings-1"))
}

func (d *drain) begin() {
	d.v1 = d.AwaitReady()
	d.pinned = d.configMapOf(d.v1)
	d.invocation = d.Hold()
	d.Change("%s", d.configure("greeter:2", "settings-2"))
	// A GitOps tool prunes the old ConfigMap, so that nobody can make its copy again.
	d.Kubectl("", "delete", "configmap", "settings-1")
}

func (d *drain) awaitBlocked() {
	d.v2 = d.AwaitReady()
	d.AwaitVersion(d.v1, v1beta1.VersionDraining, meta.HeldByInvocations)
	d.Equal("whether the pinned config exists", Exists[corev1.ConfigMap](d.World, d.pinned), true)
}

func (d *drain) reconcile() { d.RequestReconcile(d.Ref()) }

func (d *drain) unblock() { d.Release(d.invocation, "v1") }

func (d *drain) awaitFinished() {
	d.awaitOnlyVersion(d.v1, d.v2)
	AwaitGone[corev1.ConfigMap](d.World, d.pinned)
	d.Equal("whether the new version has its config", Exists[corev1.ConfigMap](d.World, d.configMapOf(d.v2)), true)
}
