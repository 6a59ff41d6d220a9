package build

import (
	"reflect"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
)

const twoContainers = `{restate: {register: {cluster: prod}}, template: {spec: {containers: [
  {name: app, image: a, env: [{name: A, value: b}], ports: [{name: restate, containerPort: 9081}]},
  {name: helper, image: b, ports: [{containerPort: 9090}]}]}}}`

func TestATrimmedRecordIsStillRecognisedAndBuildsNoWorkload(t *testing.T) {
	for state, want := range map[v1beta1.VersionState]struct{ trimmed, keepsWorkload bool }{
		"": {false, true}, v1beta1.VersionPending: {false, true}, v1beta1.VersionLatest: {true, true},
		v1beta1.VersionDraining: {true, true}, v1beta1.VersionRetired: {true, false},
	} {
		d, whole, err := record(t, twoContainers)
		if err != nil {
			t.Fatal(err)
		}
		whole.Status.State, whole.Spec.Template = state, whole.Spec.Template+snapshotMark+"abc"
		cached := whole.DeepCopy()
		TrimRecord(cached)
		TrimRecord(cached)

		if IsTrimmed(cached) != want.trimmed || (cached.Spec.Workload.Raw != nil) != want.keepsWorkload {
			t.Errorf("%s: cached %+v", state, cached.Spec)
		}
		if !NewTemplate(whole.Spec.Template).Is(cached.Spec.Template) || !HasCopies(cached) {
			t.Errorf("%s: the template became %q", state, cached.Spec.Template)
		}
		if _, err := ReplicaSet(d, cached, 1); (err != nil) != want.trimmed {
			t.Errorf("%s: building its ReplicaSet gave %v", state, err)
		}
	}
}

func TestATrimmedReplicaSetGivesTheSameServices(t *testing.T) {
	d, made, err := record(t, twoContainers)
	if err != nil {
		t.Fatal(err)
	}
	manifest, err := ReplicaSet(d, made, 1)
	whole := &appsv1.ReplicaSet{}
	if err != nil || runtime.DefaultUnstructuredConverter.FromUnstructured(manifest.Object, whole) != nil {
		t.Fatal(err, manifest)
	}
	injected := corev1.Container{Name: "proxy", Ports: []corev1.ContainerPort{{Name: "restate", ContainerPort: 15000}}}
	whole.Spec.Template.Spec.Containers = append([]corev1.Container{injected}, whole.Spec.Template.Spec.Containers...)

	cached := whole.DeepCopy()
	TrimReplicaSet(cached)
	TrimReplicaSet(cached)
	if cached.Annotations[meta.PodTemplateAnnotation] != "" || cached.Spec.Template.Spec.Containers[0].Env != nil {
		t.Errorf("cached %+v", cached)
	}
	if !reflect.DeepEqual(Service(d, cached), Service(d, whole)) || !reflect.DeepEqual(LatestService(d, made, cached), LatestService(d, made, whole)) {
		t.Errorf("got %+v", LatestService(d, made, cached))
	}

	retired := whole.DeepCopy()
	retired.Spec.Replicas = new(int32(0))
	if TrimReplicaSet(retired); !reflect.DeepEqual(LatestService(d, made, retired), LatestService(d, made, whole)) {
		t.Errorf("without pods, got %+v", LatestService(d, made, retired))
	}

	whole.OwnerReferences = nil
	unadopted := whole.DeepCopy()
	if TrimReplicaSet(unadopted); !reflect.DeepEqual(unadopted, whole) {
		t.Errorf("a ReplicaSet that has no record yet became %+v", unadopted)
	}
}

func TestRemovingTheLastOtherAnnotationOfATrimmedReplicaSetLeavesItsTemplate(t *testing.T) {
	cached := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{
		Annotations:     map[string]string{meta.PodTemplateAnnotation: "{}", "team": "a"},
		OwnerReferences: []metav1.OwnerReference{{Kind: "RestateVersion", Controller: new(true)}},
	}}
	TrimReplicaSet(cached)
	edited := cached.DeepCopy()
	delete(edited.Annotations, "team")
	if patch, err := client.MergeFrom(cached).Data(edited); err != nil || string(patch) != `{"metadata":{"annotations":{"team":null}}}` {
		t.Errorf("got %s and %v", patch, err)
	}
}
