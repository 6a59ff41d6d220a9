package build

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
)

func TestEveryFormOfReferenceLeadsToACopy(t *testing.T) {
	const container = `[{"env": [{"valueFrom": {"configMapKeyRef": {"name": "map"}}}, {"valueFrom": {"secretKeyRef": {"name": "key"}}}],
  "envFrom": [{"configMapRef": {"name": "map"}}, {"secretRef": {"name": "key"}}]}]`
	d := &v1beta1.RestateDeployment{}
	d.Spec.Rollout.SnapshotConfig = true
	d.Spec.Template.Spec.Raw = []byte(`{"containers": ` + container + `, "initContainers": ` + container + `, "imagePullSecrets": [{"name": "pull"}], "volumes": [
  {"configMap": {"name": "map"}}, {"secret": {"secretName": "key"}}, {"projected": {"sources": [{"configMap": {"name": "map"}}, {"secret": {"name": "key"}}]}}]}`)

	for secrets, copies := range map[bool]int{false: 6, true: 12} {
		snapshot := must[Snapshot](t)(TakeSnapshot(d, secrets, func(config Config) (client.Object, error) {
			return map[string]client.Object{ConfigMapKind: &corev1.ConfigMap{}, SecretKind: &corev1.Secret{}}[config.Kind], nil
		}))
		pod := string(must[[]byte](t)(snapshot.redirect(d.Spec.Template.Spec.Raw, "v1")))
		if strings.Count(pod, `"v1-`) != copies || !strings.Contains(pod, `"pull"`) {
			t.Errorf("want %d copies in %s", copies, pod)
		}
	}
}
