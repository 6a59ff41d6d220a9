//go:build linux

package process

import (
	"syscall"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func TestAnAnalysisOutlastsTheOperator(t *testing.T) {
	w := world(t)
	first := w.StartOperator(bed.OperatorOptions{})
	s, v1 := w.Deploy(`spec: {rollout: {analysis: {window: 1h, minInvocations: 1}}}`)
	s.Change("%s", s.Image("greeter:2", "THROWS=1"))
	s.Await(InProgress, meta.Analyzing)
	before := s.Get().Status.Rollout

	first.Stop(syscall.SIGKILL)
	w.StartOperator(bed.OperatorOptions{})
	s.RequestReconcile(s.Ref())
	s.Equal("the analysis", s.Get().Status.Rollout, before)
	_, err := s.Restate.Send(t.Context(), s.Handler+"/greet", "")
	s.Must(err)
	s.Await(Failed, meta.RolledBack)
	s.AwaitVersion(v1, v1beta1.VersionLatest, "")
}

func TestSecretsAreCopiedOnlyOnRequest(t *testing.T) {
	w := world(t)
	w.Kubectl("", "create", "secret", "generic", "login", "--from-literal=password=one")
	first := w.StartOperator(bed.OperatorOptions{})
	s, v1 := w.Deploy(`spec: {rollout: {snapshotConfig: true}, template: {spec: {volumes: [{name: login, secret: {secretName: login}}]}}}`)
	mounted := func(version string) string {
		return s.ReplicaSet(version).Spec.Template.Spec.Volumes[0].Secret.SecretName
	}
	s.Equal("the Secret without the flag", mounted(v1), "login")

	first.Stop(syscall.SIGTERM)
	w.Kubectl("", "apply", "-f", bed.Path("kustomize/components/snapshot-secrets/role.yaml"))
	w.Kubectl("", "create", "clusterrolebinding", w.Name, "--clusterrole=restate-operator-secrets", "--serviceaccount=restate-operator:restate-operator")
	defer w.Kubectl("", "delete", "clusterrolebinding", w.Name)
	w.StartOperator(bed.OperatorOptions{Env: []string{"SNAPSHOT_SECRETS=true"}})
	copied := mounted(s.RollOut("greeter:2"))
	s.Kubectl("", "delete", "secret", "login")
	s.Equal("the copy", string(Get[corev1.Secret](w, copied).Data["password"]), "one")
}
