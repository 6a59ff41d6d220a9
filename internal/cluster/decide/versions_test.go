package decide

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

func TestASidecarsTagIsNoVersionOfRestate(t *testing.T) {
	seen := observe(func(seen *Observed) {
		pod := &seen.StatefulSet.Spec.Template.Spec
		pod.Containers = slices.Insert(pod.Containers, 0, corev1.Container{Name: "istio-proxy", Image: "proxyv2:1.24.0"})
	})
	if got := newestVersion(seen, seen.Claims[0]); got != "1.8.1" {
		t.Errorf("the volume is marked with %q", got)
	}
}

func TestARewrittenRegistryIsNoChangeOfVersion(t *testing.T) {
	seen := observe(func(seen *Observed) {
		seen.Cluster.Spec.Compute.Image = "restate:1.7.12"
		seen.StatefulSet.Spec.Template.Spec.Containers[0].Image = "mirror.example.com/restate:1.7.12"
		seen.Claims[0].Annotations[meta.VersionAnnotation] = "1.8.1"
	})
	if got := checkVersion(seen, stateOf(seen, seen.Cluster.Status)); got.Blocks() {
		t.Error(got.Message)
	}
}

func TestAnIgnoredOptionIsReportedOnlyWhileNothingElseIsWrong(t *testing.T) {
	snapshotsOn := func(image string) trait {
		return func(seen *Observed) {
			seen.Cluster.Spec.Compute.Image, seen.Cluster.Spec.Cluster.Snapshots = image, &v1.Snapshots{Destination: "s3://b"}
			seen.StatefulSet.Spec.Template = seen.Builder().StatefulSet().Spec.Template
			seen.Children = append(seen.Children, seen.Builder().HeadlessService())
			seen.Answers.Held = &DryRun{StatefulSet: seen.StatefulSet}
		}
	}
	unready := func(seen *Observed) { seen.StatefulSet.Status.ReadyReplicas = 0 }
	reportsItsVersion := func(seen *Observed) {
		seen.Nodes.Survey = &restate.Survey{Members: []restate.Member{{Name: "restate-0", Version: "1.5.3"}}}
	}
	for name, test := range map[string]struct {
		traits []trait
		want   meta.Reason
	}{
		"the tag is too old":   {given(snapshotsOn("restate:1.5")), meta.Unsupported},
		"the node is too old":  {given(snapshotsOn("restate:stable"), reportsItsVersion), meta.Unsupported},
		"a pod is in trouble":  {given(snapshotsOn("restate:1.5"), unready), meta.StatefulSetPodNotReady},
		"the server can do it": {given(snapshotsOn("restate:1.6")), meta.Reconciled},
	} {
		if got := Reconcile(observe(test.traits...)).result; got.Reason != test.want {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
