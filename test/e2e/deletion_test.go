//go:build linux

package e2e

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func awaitPending(s *Service, want ...v1beta1.PendingInvocations) *v1beta1.DeletionStatus {
	s.Helper()
	var deletion *v1beta1.DeletionStatus
	s.Eventually(func() error {
		deletion = cmp.Or(s.Get().Status.Deletion, &v1beta1.DeletionStatus{})
		got := slices.Clone(deletion.PendingInvocations)
		for i := range got {
			got[i].DeploymentID = ""
		}
		return Differ("the pending invocations", got, want)
	})
	return deletion
}

func expectNothingLeft(s *Service) {
	s.Helper()
	s.AwaitGone()
	s.ExpectRegistered()
	s.Eventually(func() error {
		left := s.Kubectl("", "get", "replicasets,restateversions,services,hpa,pods", "-o", "name")
		return Differ("what is left", left, "")
	})
}

func TestADeletionDrainsWhateverItsPropagation(t *testing.T) {
	for _, propagation := range []metav1.DeletionPropagation{
		metav1.DeletePropagationBackground, metav1.DeletePropagationForeground, metav1.DeletePropagationOrphan,
	} {
		t.Run(string(propagation), func(t *testing.T) {
			s, v1, v2, old := draining(world(t), `spec: {autoscaling: {maxReplicas: 2}, latestService: {enabled: true}}`)
			recent, pods := s.Hold(), s.PodUIDs(nil)
			var scheduled struct{ InvocationID string }
			s.Must(bed.FetchJSON(t.Context(), http.MethodPost, s.Restate.Ingress()+"/"+s.Handler+"/greet/send?delay=1h", "", &scheduled))
			s.Change(`metadata: {annotations: {restate.dev/reconcile: disabled}}`)

			s.Delete(s.Ref(), propagation)
			deletion := awaitPending(s, v1beta1.PendingInvocations{Version: v2, Pinned: 1, Unpinned: 1}, v1beta1.PendingInvocations{Version: v1, Pinned: 1})
			s.Equal("the phase", deletion.Phase, v1beta1.DeletionDraining)
			s.Equal("the total", deletion.TotalPendingInvocations, int64(3))
			s.Equal("the time to the deadline", deletion.Deadline.Sub(deletion.StartedAt.Time), time.Hour)
			s.Contains(s.Await(Terminating, meta.DeploymentInUse), v1+" (1 pinned, 0 unpinned)")
			s.Contains(s.Kubectl("", "get", "rsd", "-o", "wide"), "Draining")
			s.AwaitMetric(1, "restate_operator_reconciliation_errors_total", `error="DeploymentInUse"`, `kind="RestateDeployment"`)
			s.AwaitMetric(1, "restate_operator_deletion_phase", s.Name, "Draining")
			s.AwaitEvent(meta.DeleteRequested)

			// The garbage collector is done once its own finalizer is gone.
			Await(s.World, "greeter", func(d *v1beta1.RestateDeployment) bool { return len(d.Finalizers) == 1 })
			s.Equal("the pods", s.PodUIDs(nil), pods)
			s.Equal("whether the autoscaler is there", Exists[autoscalingv2.HorizontalPodAutoscaler](s.World, v1), true)
			s.Equal("whether the latest Service is there", Exists[corev1.Service](s.World, "greeter-latest"), true)

			s.Release(recent, "v2")
			s.Admin(http.MethodPatch, "/invocations/"+scheduled.InvocationID+"/kill", "", nil)
			s.AwaitVersion(v2, v1beta1.VersionDraining, meta.HeldByOlderVersions)
			s.Release(old, "v1")
			expectNothingLeft(s)
			s.Equal("forced deletions", len(s.Notes(meta.ForcedDeletion)), 0)
			s.Eventually(func() error {
				return Differ("series of the deleted object", s.Metric("restate_operator_versions", s.Name), 0.0)
			})
		})
	}
}

func TestADeletionWaitsOutTheDrainDelay(t *testing.T) {
	s, v1 := world(t).Deploy(`spec: {restate: {drainDelaySeconds: 3600}}`)
	s.Delete(s.Ref(), metav1.DeletePropagationBackground)
	s.AwaitVersion(v1, v1beta1.VersionDraining, meta.HeldByDrainDelay)
	s.Contains(s.Await(Terminating, meta.DeploymentDraining), "drainDelaySeconds")

	invocation := s.Hold()
	s.AwaitVersion(v1, v1beta1.VersionDraining, meta.HeldByInvocations)
	s.Equal("the stamp after new work", s.ReplicaSet(v1).Annotations[meta.RemoveAtAnnotation], "")
	s.Change(`spec: {restate: {drainDelaySeconds: 0}}`)
	s.Release(invocation, "v1")
	expectNothingLeft(s)
}

func TestAnOverdueDeletionHoldsUntilItIsForced(t *testing.T) {
	s, v1, _, _ := draining(world(t), `spec: {restate: {drain: {timeoutSeconds: 1}}}`)
	s.Delete(s.Ref(), metav1.DeletePropagationBackground)
	s.Contains(s.Await(Terminating, meta.DeletionDrainOverdue), "deletePolicy: force")
	s.Equal("the phase", s.Get().Status.Deletion.Phase, v1beta1.DeletionOverdue)
	s.AwaitMetric(1, "restate_operator_reconciliation_errors_total", `error="DeletionDrainOverdue"`)
	s.Equal("the pods", len(s.Pods(v1)), 1)

	s.Change(`spec: {restate: {deletePolicy: force}}`)
	expectNothingLeft(s)
	s.AwaitEvent(meta.ForcedDeletion, v1+" (1 pinned")
}

func TestADeadlineForcesADeletion(t *testing.T) {
	s, v1, _, _ := draining(world(t), `spec: {restate: {drainDelaySeconds: 3600, drain: {timeoutSeconds: 3, onTimeout: force}}}`)
	requested := time.Now().Truncate(time.Second)
	s.Delete(s.Ref(), metav1.DeletePropagationBackground)
	s.AwaitGone()
	s.Equal("whether the deadline had passed", time.Since(requested) >= 3*time.Second, true)
	expectNothingLeft(s)
	s.AwaitEvent(meta.ForcedDeletion, v1)
}

func TestAbandonIsTheWayOutWhenRestateIsGone(t *testing.T) {
	w := world(t)
	proxy := w.Proxy(Shared)
	s, v1 := w.Deploy(proxy.Use(), `spec: {restate: {deletePolicy: force}}`)
	id := s.Get().Status.DeploymentID
	proxy.Inject(Routing, Answer(http.StatusBadGateway, "<html>not Restate</html>"))

	s.Delete(s.Ref(), metav1.DeletePropagationBackground)
	message := s.Await(Terminating, meta.AdminCallRejected)
	s.Contains(message, "deletePolicy: abandon")
	s.Equal("whether a stranger's body is echoed", strings.Contains(message, "html"), false)
	s.Equal("the phase", s.Get().Status.Deletion.Phase, v1beta1.DeletionForcing)

	s.Change(`spec: {restate: {deletePolicy: abandon}}`)
	s.AwaitGone()
	AwaitGone[appsv1.ReplicaSet](w, v1)
	s.AwaitEvent(meta.RegistrationsLeft, id)
	s.ExpectRegistered(v1)
	s.Equal("deregistrations", proxy.Count(Deregister), 0)
}

func TestOrphanedVersionsRunOnForASuccessor(t *testing.T) {
	s, v1, v2, invocation := draining(world(t), `spec: {restate: {deletePolicy: orphan}}`)
	pods, id := s.PodUIDs(nil), s.Get().Status.DeploymentID
	s.Delete(s.Ref(), metav1.DeletePropagationForeground)
	s.AwaitGone()
	s.AwaitMetric(2, "restate_operator_unclaimed_versions", s.Name)
	s.Greet("v2")

	s.Create(s.Image("greeter:2"))
	s.Equal("the version", s.AwaitReady(), v2)
	s.Equal("its id", s.Get().Status.DeploymentID, id)
	s.Equal("the pods", s.PodUIDs(nil), pods)
	s.Equal("the old version's first owner", s.ReplicaSet(v1).OwnerReferences[0].UID, s.Get().UID)
	s.Release(invocation, "v1")
	s.AwaitPods(v1, 0)
}

func TestADeletedNamespaceFinishesAndSaysWhatWasLost(t *testing.T) {
	w := world(t)
	idle := w.Service("idle")
	idle.Create()
	idle.AwaitReady()
	idle.RollOut("greeter:2")
	busy, v1 := w.Deploy()
	busy.Hold()

	w.Kubectl("", "delete", "namespace", w.Name, "--wait=false")
	AwaitGone[corev1.Namespace](w, w.Name)
	idle.ExpectRegistered()
	busy.ExpectRegistered(v1)
	w.AwaitEvent(meta.RegistrationsLeft, v1)
}

func TestANamespaceThatHoldsDeploymentsAndTheirClusterFinishes(t *testing.T) {
	c := cluster(t)
	c.Create()
	c.AwaitReady()
	for name, register := range map[string]string{
		"by-name": "{cluster: " + c.Name + "}", "by-service": "{cluster: null, service: {name: restate, namespace: " + c.Name + "}}",
	} {
		s := c.Service(name)
		s.Restate = c.Restate
		s.Create("spec: {restate: {register: "+register+"}}", `spec: {template: {metadata: {labels: {allow.restate.dev/`+c.Name+`: "true"}}}}`)
		s.AwaitReady()
		s.Hold()
	}
	c.Kubectl("", "delete", "namespace/"+c.Name, "restatecluster/"+c.Name, "--wait=false")
	AwaitGone[corev1.Namespace](c.World, c.Name)
}

func TestAPrunedClusterAndDeploymentResumeAfterARevert(t *testing.T) {
	c := cluster(t)
	c.Create()
	s := New(t).Service("greeter")
	s.Restate = c.Restate
	s.Create()
	v1, invocation := s.AwaitReady(), s.Hold()
	v2 := s.RollOut("greeter:2")

	s.Delete(s.Ref(), metav1.DeletePropagationForeground)
	c.Prune()
	s.AwaitGone()
	s.AwaitEvent(meta.VersionsKept, v1, v2)
	s.AwaitPods(v1, 0)
	s.AwaitPods(v2, 0)

	s.Create(s.Image("greeter:2"))
	c.Create()
	s.Equal("the version", s.AwaitReady(), v2)
	s.Release(invocation, "v1")
	s.ExpectRegistered(v1, v2)
}

func TestVersionsGoWithTheirClustersData(t *testing.T) {
	c := cluster(t)
	c.Create(`spec: {storage: {deletionPolicy: Delete}}`)
	s := New(t).Service("greeter")
	s.Restate = c.Restate
	s.Create()
	v1 := s.AwaitReady()
	s.Hold()

	s.Delete(s.Ref(), metav1.DeletePropagationBackground)
	c.Prune()
	s.AwaitGone()
	AwaitGone[appsv1.ReplicaSet](s.World, v1)
	AwaitGone[v1alpha1.RestateVersion](s.World, v1)
	AwaitGone[corev1.Namespace](c.World, c.Name)
}

func TestADeletionThatCannotRestoreSettingsShowsItsProgress(t *testing.T) {
	w := world(t)
	proxy := w.Proxy(Shared)
	s, _ := w.Deploy(proxy.Use(), `spec: {restate: {drainDelaySeconds: 3600}}`)
	s.RollOut("greeter:2")
	s.Admin("PATCH", "/services/"+s.Handler, `{"idempotency_retention":"3h"}`, nil)
	proxy.Inject("PATCH /services", Answer(503, ""))
	s.Change("%s", s.Image("greeter:1"))
	s.Await(InProgress, meta.AdminCallRejected)

	s.Delete(s.Ref(), metav1.DeletePropagationBackground)
	s.Await(Terminating, meta.AdminCallRejected)
	Await(w, s.Object, func(d *v1beta1.RestateDeployment) bool { return d.Status.Deletion != nil })
	proxy.Heal()
	s.Change(`spec: {restate: {drainDelaySeconds: 0}}`)
	s.AwaitGone()
}
