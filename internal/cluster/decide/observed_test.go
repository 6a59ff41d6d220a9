package decide

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// This file builds the observations that the tables start from.

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

type trait func(*Observed)

func given(traits ...trait) []trait { return traits }

// observe returns a ready cluster of one node with a volume of 1000 bytes, under some traits.
func observe(traits ...trait) Observed {
	cluster := &v1.RestateCluster{ObjectMeta: metav1.ObjectMeta{Name: "prod", UID: "cluster", Generation: 1}}
	cluster.Spec.Compute.Image = "restate:1.8.1"
	cluster.Spec.Compute.Replicas = new(int32(1))
	cluster.Spec.Storage.StorageRequestBytes = 1000
	seen := Observed{
		Cluster: cluster, Now: now, ManagesNamespaces: true,
		Settings: build.Settings{
			OperatorNamespace: "operator", OperatorLabels: map[string]string{"app": "operator"},
			CanaryImage: "alpine", EKSCluster: "eks", DefaultDeletionPolicy: v1.Retain,
		},
	}
	seen.Namespace = seen.Builder().Namespace()
	set := seen.Builder().StatefulSet()
	kube.SetAnnotation(set, meta.TemplateDigestAnnotation, kube.TemplateDigest(&set.Spec.Template))
	set.Status = appsv1.StatefulSetStatus{Replicas: 1, ReadyReplicas: 1, UpdatedReplicas: 1}
	seen.StatefulSet = set
	seen.Children = []kube.Object{set, seen.Builder().Service()}
	withClaim(0, nodes.Member)(&seen)
	for _, apply := range traits {
		apply(&seen)
	}
	return seen
}

func withClaim(ordinal int32, membership nodes.Membership) trait {
	return func(seen *Observed) {
		claim := &corev1.PersistentVolumeClaim{}
		claim.Namespace = seen.Cluster.Name
		claim.Name = "storage-" + nodes.Name(ordinal)
		claim.Spec.Resources = build.Request(1000)
		claim.Status.Phase, claim.Status.Capacity = corev1.ClaimBound, claim.Spec.Resources.Requests
		kube.SetAnnotation(claim, meta.MembershipAnnotation, string(membership))
		seen.Claims = append(seen.Claims, claim)
	}
}

func describeActions(actions action.List) string {
	var described []string
	for _, a := range actions {
		described = append(described, a.Describe())
	}
	return strings.Join(described, ", ")
}

// stepCase expects a step to do exactly something, and to end with a reason. An empty reason lets the next step run.
type stepCase struct {
	traits []trait
	does   string
	ends   meta.Reason
}

// keepsStatus stands for a result that has no reason, because it leaves status as it is.
const keepsStatus meta.Reason = "(status stays)"

func reasonOf(res result.Result) meta.Reason {
	if res.Class == result.Unchanged {
		return keepsStatus
	}
	return res.Reason
}

func checkSteps(t *testing.T, decide func(Observed) step, cases map[string]stepCase) {
	t.Helper()
	for name, test := range cases {
		t.Run(name, func(t *testing.T) {
			got := decide(observe(test.traits...))
			does, ends := describeActions(got.actions), reasonOf(got.result)
			if does != test.does || ends != test.ends {
				t.Errorf("does %q and ends with %q, want %q and %q", does, ends, test.does, test.ends)
			}
		})
	}
}
