//go:build linux

package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// configuredBy is the patch for a greeter that learns its service's name from a ConfigMap.
func configuredBy(image, configMap string) string {
	return fmt.Sprintf(`spec: {template: {spec: {containers: [{name: app, image: %q, envFrom: [{configMapRef: {name: %s}}],
  ports: [{name: h2c, containerPort: 9080}], readinessProbe: {tcpSocket: {port: 9080}}}]}}}`, image, configMap)
}

func settings(s *Service, name string) *corev1.ConfigMap {
	config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.Name, Name: name}, Data: map[string]string{"SERVICES": s.Handler}}
	s.World.Create(config)
	return config
}

func TestADrainingPodRestartsAfterItsConfigMapWasPruned(t *testing.T) {
	s := world(t).Service("greeter")
	s.Create(configuredBy("greeter:1", "settings-1"), `spec: {revisionHistoryLimit: 0, rollout: {snapshotConfig: true}}`)
	s.Contains(s.Await(InProgress, meta.ConfigNotFound), "settings-1")
	first := settings(s, "settings-1")
	v1 := s.AwaitReady()
	held := s.Hold()

	second := settings(s, "settings-2")
	s.Change("%s", configuredBy("greeter:2", "settings-2"))
	v2 := s.AwaitReady()
	s.Delete(first, metav1.DeletePropagationBackground)
	copied := s.ReplicaSet(v1).Spec.Template.Spec.Containers[0].EnvFrom[0].ConfigMapRef.Name
	s.Equal("whether the copy is immutable", *Get[corev1.ConfigMap](s.World, copied).Immutable, true)
	s.Kubectl("", "delete", "pods", "-l", meta.PodTemplateHashLabel+"="+strings.TrimPrefix(v1, s.Object+"-"))
	s.Release(held, "v1")
	AwaitGone[corev1.ConfigMap](s.World, copied)

	s.PatchYAML(second, `data: {MORE: "1"}`)
	Await(s.World, s.Object, func(d *v1beta1.RestateDeployment) bool {
		return d.Status.Versions[0].Name != v2 && d.Status.Versions[0].State == v1beta1.VersionLatest
	})
}

func TestADrainingVersionIsWarnedOfALostConfigMap(t *testing.T) {
	s := world(t).Service("greeter")
	first := settings(s, "settings-1")
	s.Create(configuredBy("greeter:1", "settings-1"))
	v1 := s.AwaitReady()
	s.Hold()
	s.RollOut("greeter:2")
	s.Delete(first, metav1.DeletePropagationBackground)
	s.AwaitEvent(meta.ConfigGone, v1, "settings-1")
	Await(s.World, s.Object, func(d *v1beta1.RestateDeployment) bool {
		return strings.Contains(d.Status.Versions[1].Warning, "settings-1")
	})
	s.Contains(s.Plugin(1, "", "why", "restatedeployment/"+s.Object), "snapshotConfig")

	settings(s, "settings-1")
	Await(s.World, s.Object, func(d *v1beta1.RestateDeployment) bool { return d.Status.Versions[1].Warning == "" })
}
