package rollout

import (
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// This file builds the observations that the tables start from.

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func ago(d time.Duration) *metav1.Time { return &metav1.Time{Time: now.Add(-d)} }

func greeter() *v1beta1.RestateDeployment {
	d := &v1beta1.RestateDeployment{ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "greeter", Generation: 1}}
	d.Spec.Replicas = new(int32(2))
	d.Spec.Restate.Register.Cluster = "restate"
	d.Status.ObservedGeneration = 1
	return d
}

// observe returns an observation of some versions, of which the first is the current one.
func observe(versions ...Version) Observed {
	d := greeter()
	return Observed{
		Deployment: d, Now: now, ClusterDNS: "cluster.local", Versions: versions,
		Servers: []Server{{Endpoint: d.Spec.Restate.Register}},
		Current: Current{Name: versions[0].Name()},
	}
}

func withAnalysisSpec(seen Observed) Observed {
	seen.Deployment.Spec.Rollout.Analysis = &v1beta1.Analysis{Window: "10m"}
	return seen
}

type versionTrait func(*Version)

// version returns a pending version with two pods, which was created an hour ago.
func version(name string, traits ...versionTrait) Version {
	record := build.EmptyRecord(greeter(), name, v1beta1.ReplicaSetMode, now.Add(-time.Hour))
	record.UID, record.Spec.Replicas = types.UID(name), 2
	replicaSet := &appsv1.ReplicaSet{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       appsv1.ReplicaSetSpec{Replicas: new(int32(2)), Selector: &metav1.LabelSelector{}},
	}
	v := Version{Stored: record, Record: record, Workload: replicaSet}
	for _, trait := range traits {
		trait(&v)
	}
	return v
}

func inState(state v1beta1.VersionState) versionTrait {
	return func(v *Version) { v.Record.Status.State = state }
}

// registered gives a version the id dp_NAME. Restate routes its one service to the version named routedTo.
func registered(routedTo string) versionTrait {
	return func(v *Version) {
		id := "dp_" + v.Name()
		v.Record.Spec.Registrations = []v1alpha1.Registration{{DeploymentID: id, URL: "http://" + v.Name()}}
		routes := []restate.Route{{Service: "Greeter", ID: "dp_" + routedTo}}
		v.Registrations = []Registration{{Facts: restate.Facts{Fresh: true, ID: id, Routes: routes}}}
	}
}

// servingSince makes a version the one that Restate has routed to for some time.
func servingSince(d time.Duration) versionTrait {
	return func(v *Version) {
		registered(v.Name())(v)
		v.Record.Status.State, v.Record.Status.RoutedAt = v1beta1.VersionLatest, new(metav1.NewMicroTime(now.Add(-d)))
	}
}

func analysed(analysis v1alpha1.Analysis) versionTrait {
	return func(v *Version) { v.Record.Status.Analysis = &analysis }
}

func withPods(count int32) versionTrait {
	return func(v *Version) { v.Workload.(*appsv1.ReplicaSet).Spec.Replicas = &count }
}

func annotated(annotations map[string]string) versionTrait {
	return func(v *Version) { v.Workload.SetAnnotations(annotations) }
}

func withoutWorkload(v *Version) { v.Workload = nil }

func describeActions(actions action.List) string {
	var described []string
	for _, a := range actions {
		described = append(described, a.Describe())
	}
	return strings.Join(described, ", ")
}
