package build

import (
	"maps"
	"testing"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/test/golden"
)

func builder(t *testing.T) Builder {
	t.Helper()
	return Builder{Namespace: "operator", DefaultImage: "tunnel", Environment: golden.Parse[v1beta1.RestateCloudEnvironment](t, `
metadata: {name: prod, uid: u, labels: {team: a, helm.sh/chart: b}}
spec:
  environmentId: env_1
  region: us
  signingPublicKey: publickeyv1_a
  authentication: {secret: {name: cloud, key: token}}
  tunnel: {remoteProxy: true, env: [{name: RUST_LOG, value: debug}]}`)}
}

func TestChildren(t *testing.T) {
	b := builder(t)
	golden.Check(t, "tunnel", b.Deployment(), b.Service())
}

func TestOnlyAChangeOfTheTokenRestartsThePods(t *testing.T) {
	b := builder(t)
	live := b.Deployment()
	for _, step := range []struct {
		token    string
		restarts bool
	}{{"", false}, {"first", false}, {"first", false}, {"", false}, {"first", false}, {"second", true}, {"", false}, {"second", false}} {
		desired := b.Deployment()
		b.FollowToken(desired, live, step.token)
		if restarts := !maps.Equal(desired.Spec.Template.Annotations, live.Spec.Template.Annotations); restarts != step.restarts {
			t.Errorf("the token %q restarts the pods: %v", step.token, restarts)
		}
		live = desired
	}
}

func TestATunnelFitsRestrictedNamespacesAndOpenShiftOnRequest(t *testing.T) {
	environment := golden.Parse[v1beta1.RestateCloudEnvironment](t, `spec: {tunnel: {restrictedPods: true, platformUserIds: true}}`)
	pod := Builder{Environment: environment}.Deployment().Spec.Template.Spec
	context, dropped := pod.SecurityContext, pod.Containers[0].SecurityContext.Capabilities
	if context.RunAsNonRoot == nil || context.RunAsUser != nil || context.FSGroup != nil || dropped == nil {
		t.Errorf("the pod has %v, and its container drops %v", context, dropped)
	}
}
