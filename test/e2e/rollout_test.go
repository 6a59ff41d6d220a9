//go:build linux

package e2e

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	deploymentbuild "github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func TestCallsFlowThroughRolloutsAndARollback(t *testing.T) {
	s, v1 := world(t).Deploy()
	firstID := s.Get().Status.DeploymentID
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var callers errgroup.Group
	var answers sync.Map
	for range 2 {
		callers.Go(func() error {
			for ctx.Err() == nil {
				answer, err := s.Restate.Call(t.Context(), s.Handler+"/greet", "")
				if err != nil {
					return err
				}
				answers.Store(answer, true)
				time.Sleep(20 * time.Millisecond)
			}
			return nil
		})
	}

	held := map[string]string{s.Hold(): "v1"}
	var names []string
	for _, step := range []string{"2", "1", "3"} {
		names = append(names, s.RollOut("greeter:"+step))
		s.Greet("v" + step)
		held[s.Hold()] = "v" + step
		if step == "1" {
			s.Equal("the id after the rollback", s.Get().Status.DeploymentID, firstID)
		}
	}
	v2, v3 := names[0], names[2]
	s.Equal("the version that was rolled back to", names[1], v1)
	s.AwaitEvent(meta.Promoted, v1, firstID)
	for _, old := range []string{v1, v2} {
		s.AwaitVersion(old, v1beta1.VersionDraining, meta.HeldByInvocations)
	}
	s.AwaitReady()
	s.AwaitMetric(2, "restate_operator_pending_invocations", s.Name, v1, `"pinned"`)

	for invocation, version := range held {
		s.Release(invocation, version)
	}
	s.AwaitPods(v1, 0)
	s.AwaitPods(v2, 0)
	stop()
	s.Must(callers.Wait())
	_, reached := answers.Load("v3")
	s.Equal("whether the callers reached v3", reached, true)
	s.ExpectRegistered(v1, v2, v3)
}

func TestAVersionsChildren(t *testing.T) {
	s, v1 := world(t).Deploy(`
metadata:
  labels: {team: a, kustomize.toolkit.fluxcd.io/name: apps, applyset.kubernetes.io/part-of: set, app.kubernetes.io/instance: apps}
  annotations: {note: first, argocd.argoproj.io/tracking-id: apps, restate.dev/deployment-id: dp_wrong, restate.dev/reconcile: enabled}`)
	d, replicaSet, front := s.Get(), s.ReplicaSet(v1), Await(s.World, v1, func(service *corev1.Service) bool { return len(service.Annotations) > 1 })
	record, hash := Get[v1alpha1.RestateVersion](s.World, v1), strings.TrimPrefix(v1, "greeter-")
	s.Equal("the managed fields of the record", len(record.ManagedFields), 0)

	s.Equal("the ReplicaSet's labels", replicaSet.Labels, map[string]string{
		"app": "greeter", "pod-template-hash": hash, "allow.restate.dev/restate": "true",
		"restate.dev/owned-by": "greeter", "app.kubernetes.io/managed-by": "restate-operator",
	})
	s.Contains(replicaSet.Annotations[meta.RecordAnnotation], d.Status.DeploymentID)
	delete(replicaSet.Annotations, meta.RecordAnnotation)
	s.Equal("the ReplicaSet's annotations", replicaSet.Annotations, map[string]string{
		"note": "first", "restate.dev/deployment-id": d.Status.DeploymentID, "restate.dev/pod-template": record.Spec.Template,
	})
	s.Equal("the first owner", replicaSet.OwnerReferences[0].UID, d.UID)
	s.Equal("the controller", metav1.GetControllerOf(replicaSet).UID, record.UID)
	s.Equal("the record's owners", len(record.OwnerReferences), 0)
	s.Equal("the Service's labels", front.Labels, map[string]string{
		"team": "a", "restate.dev/owned-by": "greeter", "app.kubernetes.io/managed-by": "restate-operator",
	})
	s.Equal("the Service's annotations", front.Annotations, map[string]string{"note": "first", "restate.dev/deployment-id": d.Status.DeploymentID})
	s.Equal("the registered URL", record.Spec.Registrations[0].URL, "http://"+v1+"."+s.Name+".svc.cluster.local:9080/")
	s.Equal("the finalizers", d.Finalizers, []string{"deployments.restate.dev"})
	s.Contains(s.Kubectl("", "get", "restateversions"), v1, "Latest", d.Status.DeploymentID)

	// Edits of the deployment reach the children, and edits of the children are undone.
	s.Change(`{metadata: {annotations: {note: null, later: "yes"}}, spec: {minReadySeconds: 1, selector: {matchLabels: {app: null}}}}`)
	Await(s.World, v1, func(r *appsv1.ReplicaSet) bool {
		return r.Annotations["note"] == "" && r.Annotations["later"] == "yes" && r.Spec.MinReadySeconds == 1
	})
	s.Patch(front, `{"spec":{"selector":{"app":"other"}}}`)
	Await(s.World, v1, func(service *corev1.Service) bool { return service.Spec.Selector["app"] == "greeter" })
	s.Equal("the version", s.AwaitReady(), v1)
}

func TestAVersionIsRegisteredOnlyOnceItsPodsAreReady(t *testing.T) {
	s, v1 := world(t).Deploy()
	s.Change(`spec: {progressDeadlineSeconds: 1}`)
	s.Change("%s", s.Image("late-"+s.Name))
	s.Contains(s.Await(Failed, meta.ProgressDeadlineExceeded), "did not get ready")
	s.ExpectRegistered(v1)
	s.Greet("v1")
	s.AwaitVersion(v1, v1beta1.VersionLatest, meta.HeldByRouting)

	// A new generation looks at the pods again, which have their reason by now.
	s.Eventually(func() error {
		return Differ("whether the pod has its reason", strings.Contains(s.Kubectl("", "get", "pods"), "ErrImagePull"), true)
	})
	s.Change(`spec: {revisionHistoryLimit: 5}`)
	s.Contains(s.Await(Failed, meta.ProgressDeadlineExceeded), "ErrImagePull")

	Bed.AddImage("late-"+s.Name, bed.Image{Program: bed.Program("greeter-v2")})
	s.AwaitReady()
	s.Greet("v2")
}

func TestAnObjectIsInProgressFromItsCreationUntilItsClusterExists(t *testing.T) {
	c := cluster(t)
	s := New(t).Service("greeter")
	s.Restate = c.Restate
	created := s.Manifest()
	s.World.Create(created)
	s.Equal("kstatus of the new object", s.Verdict(created), InProgress)
	s.Await(InProgress, meta.ClusterNotFound)

	c.Create(`spec: {compute: {image: late-` + c.Name + `}}`)
	s.Await(InProgress, meta.ClusterNotReady)
	c.Change(`spec: {compute: {image: "restatedev/restate:1.8"}}`)
	// A StatefulSet does not replace a pod that never got ready.
	Await(c.World, "restate", func(nodes *appsv1.StatefulSet) bool { return nodes.Status.ObservedGeneration == 2 })
	s.Must(client.IgnoreNotFound(Bed.Client.Delete(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: c.Name, Name: "restate-0"}})))
	s.AwaitReady()
	s.Greet("v1")
}

func TestTwentyRolloutsKeepPodsOnlyForUnfinishedWork(t *testing.T) {
	s, first := world(t).Deploy(`spec: {revisionHistoryLimit: 2}`)
	versions, held := []string{first}, map[string]string{}
	for i := 1; i <= 20; i++ {
		// Restate retains it after it completes, with its pin.
		s.Release(s.Hold(), "v1")
		if i == 4 || i == 11 {
			held[versions[i-1]] = s.Hold()
		}
		versions = append(versions, s.RollOut("greeter:1", fmt.Sprint("BUILD=", i)))
	}

	want := map[string]int32{versions[20]: 1, versions[19]: 0, versions[18]: 0, versions[10]: 1, versions[3]: 1}
	s.Eventually(func() error {
		var replicaSets appsv1.ReplicaSetList
		err := Bed.Client.List(t.Context(), &replicaSets, client.InNamespace(s.Name))
		got := map[string]int32{}
		for _, replicaSet := range replicaSets.Items {
			got[replicaSet.Name] = *replicaSet.Spec.Replicas
		}
		return errors.Join(err, Differ("pods by version", got, want))
	})
	s.ExpectRegistered(slices.Collect(maps.Keys(want))...)
	var retained struct{ Rows []struct{ N int } }
	s.Admin(http.MethodPost, "/query", `{"query":"SELECT count(*) AS n FROM sys_invocation_status WHERE status = 'completed' `+
		`AND pinned_deployment_id IS NOT NULL AND target_service_name = '`+s.Handler+`'"}`, &retained)
	s.Equal("whether completed invocations are retained", retained.Rows[0].N >= 20, true)
	for _, invocation := range held {
		s.Release(invocation, "v1")
	}
	AwaitGone[corev1.Service](s.World, versions[0])
	AwaitGone[v1alpha1.RestateVersion](s.World, versions[3])
}

func TestAnAutoscalerKeepsItsCapacityThroughARollout(t *testing.T) {
	s, v1 := world(t).Deploy()
	selector := func() string {
		scale := &autoscalingv1.Scale{}
		s.Must(Bed.Client.SubResource("scale").Get(t.Context(), s.Ref(), scale))
		return scale.Status.Selector
	}
	s.Kubectl("", "scale", "rsd/greeter", "--replicas=2")
	Await(s.World, "greeter", func(d *v1beta1.RestateDeployment) bool {
		return *d.Status.AvailableReplicas == 2 && d.Status.Replicas == 2
	})

	s.Change("%s", s.Image("late-"+s.Name))
	s.Await(InProgress, meta.ReplicaSetPodNotReady)
	s.Equal("the selector during the rollout", selector(), "app=greeter,pod-template-hash="+strings.TrimPrefix(v1, "greeter-"))
	s.Kubectl("", "scale", "rsd/greeter", "--replicas=3")
	s.AwaitPods(v1, 3)

	Bed.AddImage("late-"+s.Name, bed.Image{Program: bed.Program("greeter-v2")})
	v2 := s.AwaitReady()
	s.Equal("the new version's pods", s.ReplicaSet(v2).Status.AvailableReplicas, int32(3))
	s.Equal("the selector", selector(), "app=greeter,pod-template-hash="+strings.TrimPrefix(v2, "greeter-"))
}

func TestATakenNameIsLeftAloneAndTheVersionSurvivesALostCollisionCount(t *testing.T) {
	s := world(t).Service("greeter")
	var d v1beta1.RestateDeployment
	s.Must(runtime.DefaultUnstructuredConverter.FromUnstructured(s.Manifest().Object, &d))
	inputs, err := deploymentbuild.Inputs(&d, nil, nil)
	s.Must(err)
	labels := map[string]string{"stranger": "yes"}
	stranger := &appsv1.ReplicaSet{ObjectMeta: metav1.ObjectMeta{Name: d.VersionName(inputs.Hash(nil))}, Spec: appsv1.ReplicaSetSpec{
		Replicas: new(int32(0)), Selector: &metav1.LabelSelector{MatchLabels: labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: corev1.PodSpec{
			Containers: []corev1.Container{{Name: "app", Image: "idler"}},
		}},
	}}
	s.World.Create(stranger)

	s.Create(`spec: {restate: {deletePolicy: orphan}}`)
	v1 := s.AwaitReady()
	s.Equal("the version", v1, d.VersionName(inputs.Hash(new(int32(1)))))
	s.Equal("the stranger's owners", len(s.ReplicaSet(stranger.Name).OwnerReferences), 0)

	s.Delete(stranger, metav1.DeletePropagationBackground)
	s.Delete(s.Ref(), metav1.DeletePropagationBackground)
	s.AwaitGone()
	s.Create()
	s.Equal("the successor's version", s.AwaitReady(), v1)
}

func TestTheLatestServiceFollowsTheRouting(t *testing.T) {
	w := world(t)
	stranger := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "greeter-latest"}, Spec: corev1.ServiceSpec{Ports: []corev1.ServicePort{{Port: 1}}}}
	w.Create(stranger)
	s, v1 := w.Deploy(`spec: {latestService: {enabled: true}}`)
	s.AwaitEvent(meta.LatestServiceFailed, "greeter-latest")
	s.Equal("the stranger's port", Get[corev1.Service](w, stranger.Name).Spec.Ports[0].Port, int32(1))
	s.Delete(stranger, metav1.DeletePropagationBackground)
	target := func() string {
		return "greeter-" + Get[corev1.Service](w, "greeter-latest").Spec.Selector[meta.PodTemplateHashLabel]
	}

	s.Change("%s", s.Image("missing"))
	s.Await(InProgress, meta.ReplicaSetPodNotReady)
	s.Equal("the target during a rollout", target(), v1)
	v2 := s.RollOut("greeter:2")
	s.Equal("the target", target(), v2)
	s.Change(`spec: {latestService: {enabled: false}}`)
	AwaitGone[corev1.Service](w, "greeter-latest")
}

func TestTwoDeploymentsThatSelectEachOthersPodsAreWarned(t *testing.T) {
	w := world(t)
	for _, name := range []string{"one", "two"} {
		s := w.Service(name)
		s.Create(`spec: {selector: null, template: {metadata: null}}`, s.Image("missing", "SERVICES=Same"))
		s.Await(InProgress, meta.ReplicaSetPodNotReady)
	}
	w.AwaitEvent(meta.SelectorOverlap, "one-", "two-")
}

func TestPodsThatFailLaterShowInTheirOwnCondition(t *testing.T) {
	w := world(t)
	s, image := w.Service("greeter"), "failing-"+w.Name
	Bed.AddImage(image, bed.Image{Program: bed.Program("greeter-v1")})
	s.Create(s.Image(image))
	s.AwaitReady()
	Bed.AddImage(image, bed.Image{Program: "/bin/false"})
	w.Kubectl("", "delete", "pods", "--all", "--wait=false")
	Await(w, "greeter", func(d *v1beta1.RestateDeployment) bool {
		return conditions.IsFalse(d, meta.PodsAvailableCondition) && *d.Status.UnavailableReplicas == 1
	})
	w.Equal("kstatus", w.Verdict(s.Get()), Current)
}
