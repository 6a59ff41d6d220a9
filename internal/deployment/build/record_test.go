package build

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/restate/urls"
	"github.com/restate-gitops/restate-operator/test/golden"
)

func record(t *testing.T, spec string) (*v1beta1.RestateDeployment, *v1alpha1.RestateVersion, error) {
	t.Helper()
	d := golden.Parse[v1beta1.RestateDeployment](t, `
metadata:
  name: greeter
  namespace: apps
  uid: u
  labels: {team: a, helm.sh/chart: b}
  annotations: {note: c, serving.knative.dev/rollout-duration: 1s, restate.dev/remove-version-at: now}
spec: `+spec)
	cloud, err := urls.NewCloud(golden.Parse[v1beta1.RestateCloudEnvironment](t, `spec: {environmentId: "1", region: us, signingPublicKey: publickeyv1_a}`))
	if err != nil {
		t.Fatal(err)
	}
	inputs, err := Inputs(d, cloud, nil)
	if err != nil {
		return d, nil, err
	}
	made, err := Record(d, inputs, nil, cmp.Or(Tag(d), inputs.Hash(nil)), time.Unix(0, 0))
	return d, made, err
}

func must[T any](t *testing.T) func(T, error) T {
	return func(value T, err error) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func TestAReplicaSetVersion(t *testing.T) {
	d, made, err := record(t, `
  minReadySeconds: 3
  autoscaling: {minReplicas: 0, maxReplicas: 2}
  restate: {register: {cloud: prod}, tunnelMode: in-process, servicePath: /rpc, useHttp11: true}
  selector: {matchLabels: {app: g}, matchExpressions: [{key: tier, operator: NotIn, values: [b, a]}, {key: old, operator: DoesNotExist}]}
  template:
    metadata: {labels: {app: g}, annotations: {}}
    spec:
      futureField: {kept: 9007199254740993}
      initContainers: [{name: init, ports: [{name: restate, containerPort: 1}]}]
      containers: [{name: a, ports: [{containerPort: 2}], env: [{name: A}]}, {name: b, ports: [{name: restate, containerPort: 3}]}]`)
	built := must[*unstructured.Unstructured](t)
	replicaSet, typed := built(ReplicaSet(d, must[*v1alpha1.RestateVersion](t)(made, err), 2)), &appsv1.ReplicaSet{}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(replicaSet.Object, typed); err != nil {
		t.Fatal(err)
	}
	golden.Check(t, "replicaset", made, replicaSet, Service(d, typed), LatestService(d, made, typed), built(Autoscaler(d, made)))

	if got, want := SelectorString(typed.Spec.Selector), "app=g,pod-template-hash="+made.Name[len("greeter-"):]+",tier notin (a,b),!old"; got != want {
		t.Errorf("the selector is %s, want %s", got, want)
	}
}

func TestAKnativeVersion(t *testing.T) {
	d, made, err := record(t, `
  deploymentMode: knative
  knative: {maxScale: 5, target: 20}
  restate: {register: {cluster: prod}}
  template:
    metadata: {annotations: {autoscaling.knative.dev/target: "7"}}
    spec: {timeoutSeconds: 60, containers: [{name: a, ports: [{name: h2c, containerPort: 9080}]}]}`)
	configuration := must[*unstructured.Unstructured](t)(Configuration(d, must[*v1alpha1.RestateVersion](t)(made, err)))
	golden.Check(t, "knative", configuration, Route(d, made, configuration))
}

func TestAnInProcessTunnelDoesNotOverruleTheUser(t *testing.T) {
	for containers, want := range map[string]string{
		`[{env: [{name: RESTATE_INPROC_CLOUD_REGION}]}]`: "RESTATE_INPROC_CLOUD_REGION", `[{env: text}]`: "is a list", `[text]`: "an object",
	} {
		_, _, err := record(t, `{restate: {tunnelMode: in-process}, template: {spec: {containers: `+containers+`}}}`)
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s gives %v", containers, err)
		}
	}
}
