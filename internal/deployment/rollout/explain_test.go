package rollout

import (
	"context"
	"net/http"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// The bed has the cases that a real Restate can be brought to.
func TestAFailedRegistrationNamesItsLikelyCause(t *testing.T) {
	unreachable := func(message string) error {
		return &restate.RejectedError{Status: http.StatusInternalServerError, Code: codeUnreachable, Message: message}
	}
	refused := unreachable("Connection refused (os error 111)")
	metrics := corev1.ContainerPort{Name: "metrics", ContainerPort: 9100}
	probed := corev1.Container{
		Ports:          []corev1.ContainerPort{metrics, {Name: "http", ContainerPort: 8000}},
		ReadinessProbe: &corev1.Probe{ProbeHandler: corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Port: intstr.FromString("http")}}},
	}

	for name, test := range map[string]struct {
		container corev1.Container
		err       error
		reason    meta.Reason
		says      []string
	}{
		"the first port is a guess": {
			corev1.Container{Ports: []corev1.ContainerPort{metrics}}, refused, meta.AdminCallRejected,
			[]string{"http://v1.shop", "wrong port", "port 9100 of the pods, which is a guess", "port 9080 by default"},
		},
		"another port answers":         {probed, refused, meta.AdminCallRejected, []string{"answer on port 8000"}},
		"packets are dropped":          {probed, unreachable("connect timed out"), meta.AdminCallRejected, []string{"NetworkPolicy probably drops"}},
		"Restate is not heard":         {probed, &restate.CallError{Cause: context.DeadlineExceeded}, meta.AdminCallFailed, []string{"http://v1.shop", "NetworkPolicy"}},
		"the name does not resolve":    {probed, unreachable("dns error"), meta.AdminCallRejected, []string{"--cluster-dns"}},
		"a breaking change":            {probed, &restate.RejectedError{Status: http.StatusConflict}, meta.RegistrationRefused, []string{"allowBreakingChanges"}},
		"a service's name is no limit": {probed, &restate.RejectedError{Status: http.StatusConflict, Message: "ratelimiter has another type"}, meta.RegistrationRefused, []string{"allowBreakingChanges"}},
		"there are too many of them":   {probed, &restate.RejectedError{Status: http.StatusConflict, Message: "deployment limit reached"}, meta.RegistrationRefused, []string{"revisionHistoryLimit"}},
	} {
		t.Run(name, func(t *testing.T) {
			seen := observe(version("v1"))
			seen.Versions[0].Workload.(*appsv1.ReplicaSet).Spec.Template.Spec.Containers = []corev1.Container{test.container}
			register := Register{Version: "v1", Request: restate.Registration{URL: "http://v1.shop"}}
			got := explainFailure(seen, Failure{Task: Task{Purpose: ForRouting}, Err: &AdminError{Action: register, Err: test.err}})
			for _, words := range test.says {
				if got.Reason != test.reason || !strings.Contains(got.Message, words) {
					t.Errorf("got %s, want %s with %q: %s", got.Reason, test.reason, words, got.Message)
				}
			}
		})
	}
}

func TestAwaitCluster(t *testing.T) {
	for _, test := range []struct {
		ready         bool
		reason, gives meta.Reason
	}{
		{true, meta.Reconciled, ""},
		{false, meta.VolumesGrowing, ""},
		{false, meta.NodesRolling, meta.ClusterNotReady},
		{true, meta.Stopped, meta.ClusterNotReady},
		{false, meta.DataLost, meta.DataLost},
	} {
		cluster := &v1.RestateCluster{}
		kube.SetCondition(cluster, kube.Condition{Type: meta.ReadyCondition, Holds: test.ready, Reason: test.reason}, now)
		if got := AwaitCluster(cluster).Reason; got != test.gives {
			t.Errorf("a cluster with %s gives %q, want %q", test.reason, got, test.gives)
		}
	}
}

func TestARegistrationThatRestateDoesNotShowYet(t *testing.T) {
	seen := observe(version("v1"))
	seen.Current.Facts.Lagging = true
	if got := route(seen, seen.Versions[0], podWait{}).result; got.Reason != meta.NotLatest {
		t.Errorf("got %+v", got)
	}
}

func TestAVersionWhoseNameIsTakenGetsAnother(t *testing.T) {
	seen := observe(version("v1"))
	seen.Desired = Desired{Record: seen.Versions[0].Record, NameTakenBy: &appsv1.ReplicaSet{}}
	plan := decideCreation(seen)
	if count := plan.status(seen).CollisionCount; plan.result.Reason != meta.HashCollision || *count != 1 {
		t.Errorf("got %+v, and the collision count %d", plan.result, *count)
	}
}

func TestPodsWithoutAClustersLabelAreToldOfIt(t *testing.T) {
	labelled := func(v *Version) {
		v.Workload.(*appsv1.ReplicaSet).Spec.Template.Labels = map[string]string{"allow.restate.dev/prod": "true"}
	}
	without, with := adviseOnPolicies(version("new")), adviseOnPolicies(version("new", labelled))
	if !strings.Contains(without, "allow.restate.dev/CLUSTER") || strings.Contains(with, "label") {
		t.Errorf("the advice is %q without the label, and %q with it", without, with)
	}
}
