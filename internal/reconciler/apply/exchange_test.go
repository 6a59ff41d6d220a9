package apply

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/kube"
)

// statefulSet returns a workload. If digested is true, it has the digest that HoldTemplate would give it.
func statefulSet(replicas int32, image string, digested bool) *appsv1.StatefulSet {
	set := &appsv1.StatefulSet{ObjectMeta: childMeta()}
	set.Spec.Replicas = &replicas
	set.Spec.Template.Spec.Containers = []corev1.Container{{Name: "restate", Image: image}}
	set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"},
		ObjectMeta: metav1.ObjectMeta{Name: "storage"},
	}}
	if digested {
		kube.SetAnnotation(set, meta.TemplateDigestAnnotation, kube.TemplateDigest(&set.Spec.Template))
	}
	return set
}

// asProtobuf drops what a StatefulSet loses on its way to the cache.
func asProtobuf(stored client.Object) client.Object {
	stored.(*appsv1.StatefulSet).Spec.VolumeClaimTemplates[0].TypeMeta = metav1.TypeMeta{}
	return stored
}

// injectSidecar is a mutating webhook.
func injectSidecar(object client.Object) error {
	pod := &object.(*appsv1.StatefulSet).Spec.Template.Spec
	pod.InitContainers = []corev1.Container{{Name: "mesh"}}
	return nil
}

func TestAfterARestartAWorkloadIsWrittenOnlyForARealChange(t *testing.T) {
	tests := map[string]struct {
		digested   bool
		newWebhook bool
		replicas   int32
		image      string
		wantWrite  bool
	}{
		"claim templates that differ only by their encoding are no change": {replicas: 1, image: "v1"},
		"a new image is written":                          {replicas: 1, image: "v2", wantWrite: true},
		"a webhook that is newer than the pods can wait":  {digested: true, newWebhook: true, replicas: 1, image: "v1"},
		"without a digest, its change is taken for drift": {newWebhook: true, replicas: 1, image: "v1", wantWrite: true},
		"the webhook does not hide a new image": {
			digested: true, newWebhook: true, replicas: 1, image: "v2", wantWrite: true,
		},
		"an equal digest does not hide a change beside the template": {
			digested: true, newWebhook: true, replicas: 3, image: "v1", wantWrite: true,
		},
	}
	for name, test := range tests {
		withFixture(t, name, func(f *fixture) {
			f.cached = asProtobuf
			f.given(statefulSet(1, "v1", test.digested))
			f.restart()
			if test.newWebhook {
				f.server.Admit = injectSidecar
			}

			f.given(statefulSet(test.replicas, test.image, test.digested))

			if test.wantWrite {
				f.expectRequests(dryRun, update)
			} else {
				f.expectRequests(dryRun)
			}
		})
	}
}
