//go:build linux

package e2e

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func TestAdmissionRefusesADeploymentThatCannotWork(t *testing.T) {
	s := world(t).Service("greeter")
	check := func(fields string) string {
		return `spec: {rollout: {analysis: {window: 1m, checks: [{name: a, prometheus: {` + fields + `}}]}}}`
	}
	for patch, want := range map[string]string{
		`spec: {restate: {register: {url: "http://restate"}}}`:                    "exactly one of",
		`spec: {restate: {register: {cluster: null}}}`:                            "exactly one of",
		`metadata: {name: ` + strings.Repeat("a", 53) + `}`:                       "at most 52 characters",
		`metadata: {name: a.b}`:                                                   "no dots",
		`metadata: {name: 1st}`:                                                   "start with a letter",
		`spec: {selector: {matchLabels: {tier: web}}}`:                            "must match",
		`spec: {template: {metadata: null}}`:                                      "must match",
		`spec: {deploymentMode: knative, autoscaling: {}}`:                        "only in replicaset mode",
		check(`url: "prometheus:9090", query: up, min: 1`):                        "must be an http or https URL",
		check(`url: "http://p", query: up`):                                       "set min, max or both",
		check(`url: "http://p", query: up, min: 0.5, max: 0`):                     "min must not be above max",
		check(`url: "http://p", query: up, min: 1, interval: 0s`):                 "at least 1s",
		check(`url: "http://p", query: 'up{a="b"} - $(RESTATE_VERSION)', min: 1`): "between double quotes",
		`spec: {restate: {deletePolicy: later}}`:                                  "Unsupported value",
	} {
		s.Contains(fmt.Sprint(Bed.Client.Create(t.Context(), s.Manifest(patch), client.DryRunAll)), want)
	}
	s.Must(Bed.Client.Create(t.Context(), s.Manifest(`metadata: {name: `+strings.Repeat("a", 52)+`}`), client.DryRunAll))

	s.Create(`metadata: {annotations: {restate.dev/reconcile: disabled}}`)
	change := func(patch string) error {
		return Bed.Client.Patch(t.Context(), s.Ref(), client.RawPatch(types.MergePatchType, []byte(patch)), client.DryRunAll)
	}
	s.Contains(fmt.Sprint(change(`{"spec":{"deploymentMode":"knative"}}`)), "immutable")
	s.Must(change(`{"spec":{"deploymentMode":"replicaset"}}`))
}

func TestWhatAdmissionCannotSeeStallsBeforeAnyPodStarts(t *testing.T) {
	for name, test := range map[string]struct {
		patch   string
		reason  meta.Reason
		message string
	}{
		"a selector's value":   {`spec: {selector: {matchLabels: {app: other}}}`, meta.InvalidSpec, "does not match"},
		"an expression":        {`spec: {selector: {matchExpressions: [{key: tier, operator: Exists}]}}`, meta.InvalidSpec, "does not match"},
		"a tunnel to no cloud": {`spec: {restate: {tunnelMode: in-process}}`, meta.InvalidRestateConfig, "register.cloud"},
		"no cluster's name":    {`spec: {restate: {register: {cluster: Prod}}}`, meta.InvalidRestateConfig, "lower-case"},
		"no knative block":     {`spec: {deploymentMode: knative}`, meta.InvalidRestateConfig, "spec.knative"},
		"an invalid pod":       {`spec: {template: {spec: {containers: [{name: app}]}}}`, meta.ChildRejected, "image"},
		"no Knative port": {
			`spec: {deploymentMode: knative, knative: {}, template: {spec: {containers: [{name: a, image: a, ports: [{containerPort: 1}]}]}}}`,
			meta.InvalidRestateConfig, "h2c or http1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := world(t).Service("greeter")
			s.Create(test.patch)
			s.Contains(s.Await(Failed, test.reason), test.message)
			s.Contains(s.Kubectl("", "get", "replicasets"), "No resources")
			s.Delete(s.Ref(), metav1.DeletePropagationBackground)
			s.AwaitGone()
		})
	}
}

func TestAMistypedEndpointLeavesNoTrace(t *testing.T) {
	s := world(t).Service("greeter")
	s.Create(`spec: {restate: {register: {cluster: null, url: "restate:9070"}}}`)
	s.Await(Failed, meta.InvalidURL)
	s.Change(`spec: {restate: {register: {url: "http://user:hunter2@nowhere.%s.svc.cluster.local:9070"}}}`, s.Name)
	message := s.Await(InProgress, meta.AdminCallFailed)
	s.Contains(message, "cannot resolve")
	s.Equal("whether the password shows", strings.Contains(message+Operator.Log(), "hunter2"), false)
	s.Delete(s.Ref(), metav1.DeletePropagationBackground)
	s.AwaitGone()
}

func TestNullsAreAccepted(t *testing.T) {
	w := world(t)
	w.Kubectl(`
apiVersion: restate.dev/v1
kind: RestateCluster
metadata: {name: nulls}
spec:
  config: null
  cluster: null
  compute: {image: restate, replicas: null, env: null, resources: null}
  security: {networkPeers: {ingress: null, admin: []}, trustedCaCerts: null}
  storage: {storageRequestBytes: 1, storageClassName: null}
---
apiVersion: restate.dev/v1beta1
kind: RestateDeployment
metadata: {name: nulls}
spec:
  knative: null
  restate: {register: {cluster: nulls}, servicePath: null, drain: null}
  template: {metadata: null, spec: {containers: [{name: a, env: null}]}}`, "apply", "--server-side", "--dry-run=server", "-f", "-")
}

func TestAdmissionGuardsAClustersStorage(t *testing.T) {
	c := cluster(t)
	c.Create(Unscheduled, `spec: {storage: {storageClassName: standard}}`)
	for patch, want := range map[string]string{
		`{"spec":{"storage":{"storageRequestBytes":1}}}`:    "cannot go below",
		`{"spec":{"storage":{"storageClassName":"fixed"}}}`: "cannot change",
		`{"spec":{"storage":{"storageClassName":null}}}`:    "cannot change",
	} {
		c.Contains(fmt.Sprint(Bed.Client.Patch(t.Context(), c.Ref(), client.RawPatch(types.MergePatchType, []byte(patch)))), want)
	}
	dotted := c.Get()
	dotted.ObjectMeta = metav1.ObjectMeta{Name: "a.b"}
	c.Contains(fmt.Sprint(Bed.Client.Create(t.Context(), dotted, client.DryRunAll)), "no dots")
}

func TestTheManualsExamplesAreValid(t *testing.T) {
	world(t).Kubectl("", "apply", "--dry-run=server", "--validate=strict", "-f", bed.Path("docs", "examples"))
}
