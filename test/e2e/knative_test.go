//go:build linux

package e2e

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func TestKnativeVersionsDrainRollBackAndGo(t *testing.T) {
	w := world(t)
	s := w.Service("greeter")
	s.Create(KnativeMode, `{metadata: {labels: {team: a, helm.sh/chart: x}}, spec: {knative: {maxScale: 5}, restate: {drainDelaySeconds: 3600}}}`)
	s.Await(InProgress, meta.ConfigurationNotReady)
	s.ExpectRegistered()
	w.RunKnative()
	v1, invocation := s.AwaitReady(), s.Hold()

	status, configuration := s.Get().Status, w.Read(w.Knative("Configuration", v1))
	s.Equal("status.knative", status.Knative, &v1beta1.KnativeStatus{
		ConfigurationName: v1, RouteName: v1, LatestRevision: v1 + "-00001", URL: "http://" + v1 + "." + s.Name + ".svc.cluster.local",
	})
	s.Equal("the ready pods", *status.ReadyReplicas, int32(1))
	s.Equal("the recorded id", configuration.GetAnnotations()[meta.DeploymentIDAnnotation], status.DeploymentID)
	annotations, _, _ := unstructured.NestedStringMap(configuration.Object, "spec", "template", "metadata", "annotations")
	s.Equal("the template's annotations", annotations, map[string]string{
		"autoscaling.knative.dev/min-scale": "0", "autoscaling.knative.dev/max-scale": "5", "restate.dev/deployment": "greeter",
	})
	s.Equal("the Route's labels", w.Read(w.Knative("Route", v1)).GetLabels(), map[string]string{
		"team": "a", "app.kubernetes.io/managed-by": "restate-operator", "networking.knative.dev/visibility": "cluster-local",
	})

	v2 := s.RollOut("greeter:2")
	s.AwaitVersion(v1, v1beta1.VersionDraining, meta.HeldByInvocations)
	s.Delete(configuration, metav1.DeletePropagationForeground)
	s.AwaitEvent(meta.VersionRestored, v1)
	s.Release(invocation, "v1")
	s.AwaitVersion(v1, v1beta1.VersionDraining, meta.HeldByDrainDelay)

	s.Equal("the version after the rollback", s.RollOut("greeter:1"), v1)
	s.Equal("its id", s.Get().Status.DeploymentID, status.DeploymentID)
	s.Equal("its stamp", w.Read(w.Knative("Configuration", v1)).GetAnnotations()[meta.RemoveAtAnnotation], "")
	s.AwaitEvent(meta.Promoted)
	s.Greet("v1")

	s.Change(`spec: {restate: {deletePolicy: force}}`)
	s.Delete(s.Ref(), metav1.DeletePropagationForeground)
	expectNothingLeft(s)
	s.Eventually(func() error {
		return Differ("whether they are gone", w.Lacks(w.Knative("Route", v2)) && w.Lacks(configuration), true)
	})
}

func TestAKnativeTagChangesInPlace(t *testing.T) {
	w := world(t)
	w.RunKnative()
	proxy := w.Proxy(Shared)
	s, blue := w.Deploy(KnativeMode, proxy.Use(), `spec: {knative: {tag: blue, minScale: 1}}`)
	s.Equal("the version", blue, "greeter-blue")

	s.Equal("the version after a change", s.RollOut("greeter:2"), blue)
	s.Equal("the Revision", s.Get().Status.Knative.LatestRevision, blue+"-00002")
	s.Equal("registrations", proxy.Count(Register), 1)
	s.AwaitEvent(meta.UpdatedInPlace)

	s.Change(`spec: {knative: {tag: green}}`)
	s.Equal("the version of the new tag", s.AwaitReady(), "greeter-green")
	s.AwaitVersion(blue, v1beta1.VersionRetired, meta.HeldByHistory)
	s.AwaitEvent(meta.SettingIgnored, "minScale")

	// Clean-up goes on beside a version that is broken.
	s.Change(`spec: {knative: {tag: red}, revisionHistoryLimit: 0, progressDeadlineSeconds: 1, template: {spec: {containers: [
  {name: app, image: missing, ports: [{name: h2c, containerPort: 9080}]}]}}}`)
	s.Await(Failed, meta.ProgressDeadlineExceeded)
	AwaitGone[v1alpha1.RestateVersion](w, blue)
	s.ExpectRegistered("greeter-green")
}

func TestAnotherDeploymentsConfigurationIsNotSeized(t *testing.T) {
	w := world(t)
	first, second := w.Service("a-b"), w.Service("a")
	first.Create(KnativeMode, `spec: {knative: {tag: c}}`)
	first.Await(InProgress, meta.ConfigurationNotReady)
	second.Create(KnativeMode, `spec: {knative: {tag: b-c}}`)
	second.Await(Failed, meta.ChildConflict)
	w.Equal("the first owner", w.Read(w.Knative("Configuration", "a-b-c")).GetOwnerReferences()[0].Name, "a-b")
}

func TestAKnativeVersionHasItsGateItsConfigAndItsAnalysis(t *testing.T) {
	w := world(t)
	w.RunKnative()
	s := w.Service("greeter")
	config := settings(s, "settings")
	s.Create(KnativeMode, configuredBy("greeter:1", "settings"), `spec: {rollout: {snapshotConfig: true, analysis: {window: 1h, minInvocations: 5}}}`)
	v1 := s.AwaitReady()

	// Only the ConfigMap changes, and makes the greeter throw.
	s.Change("%s", smokeTest("false"))
	s.AwaitReady()
	s.PatchYAML(config, `data: {THROWS: "1"}`)
	s.Await(Failed, meta.GateFailed)
	v2 := s.Get().Status.Rollout.Version
	s.ExpectRegistered(v1)

	stop := load(s, "greet")
	s.Change("%s", smokeTest("true"))
	s.Contains(s.Await(Failed, meta.RolledBack), v2)
	s.AwaitVersion(v1, v1beta1.VersionLatest, "")
	stop()
	s.AwaitEvent(meta.GatePassed, v2)
	s.Greet("v1")
	s.Equal("the Revision that serves", s.Get().Status.Knative.LatestRevision, v1+"-00001")
}
