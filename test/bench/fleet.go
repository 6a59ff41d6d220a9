//go:build linux

package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/test/bed"
)

const (
	namespace = metav1.NamespaceDefault
	patience  = 45 * time.Minute
)

// fleet is the deployments of one run. It watches them, so that waiting costs the servers nothing.
type fleet struct {
	ctx   context.Context //nolint:containedctx // A run is one script.
	bed   *bed.Bed
	cache cache.Cache
	size  int
	// pinsConfig gives each version a copy of its ConfigMap.
	pinsConfig bool
}

func newFleet(ctx context.Context, b *bed.Bed, size int) *fleet {
	watched, err := cache.New(b.Config, cache.Options{Scheme: b.Client.Scheme(), DefaultUnsafeDisableDeepCopy: new(true)})
	must(err)
	go func() { must(watched.Start(ctx)) }()
	watched.WaitForCacheSync(ctx)
	return &fleet{ctx: ctx, bed: b, cache: watched, size: size}
}

func nameOf(i int) string { return fmt.Sprintf("s%d", i) }

func (f *fleet) create() {
	for i := range f.size {
		labels := map[string]string{"app": nameOf(i)}
		if f.pinsConfig {
			must(f.bed.Client.Create(f.ctx, configOf(nameOf(i))))
		}
		must(f.bed.Client.Create(f.ctx, &v1beta1.RestateDeployment{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: nameOf(i)},
			Spec: v1beta1.RestateDeploymentSpec{
				Selector: &metav1.LabelSelector{MatchLabels: labels},
				Template: v1beta1.Template{
					Metadata: &v1beta1.TemplateMetadata{Labels: labels},
					Spec:     runtime.RawExtension{Raw: podSpecOf(nameOf(i))},
				},
				Restate: v1beta1.Restate{Register: v1beta1.Endpoint{URL: countedURL}, DrainDelaySeconds: new(int64(0))},
				Rollout: v1beta1.Rollout{SnapshotConfig: f.pinsConfig},
			},
		}))
	}
	f.awaitReady(1, f.size)
}

// createBare does the least that any operator must, to show what the servers themselves cost.
func (f *fleet) createBare() {
	for i := range f.size {
		labels := map[string]string{"app": nameOf(i)}
		named := metav1.ObjectMeta{Namespace: namespace, Name: nameOf(i) + "-bare"}
		var pod corev1.PodSpec
		must(json.Unmarshal(podSpecOf(nameOf(i)), &pod))
		must(f.bed.Client.Create(f.ctx, &appsv1.ReplicaSet{ObjectMeta: named, Spec: appsv1.ReplicaSetSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: pod,
			},
		}}))
		must(f.bed.Client.Create(f.ctx, &corev1.Service{ObjectMeta: named, Spec: corev1.ServiceSpec{Selector: labels, Ports: []corev1.ServicePort{{Port: 9080}}}}))
	}
	f.awaitPods(f.size)
	for i := range f.size {
		must(bed.FetchJSON(f.ctx, http.MethodPost, adminURL+"/deployments", fmt.Sprintf(`{"uri":"http://%s-bare.%s.svc.cluster.local:9080/"}`, nameOf(i), namespace), nil))
	}
}

// rollAll waits until no more than some old versions have pods.
func (f *fleet) rollAll(version, draining int) {
	for i := range f.size {
		f.setImage(i, version)
	}
	f.awaitReady(int64(version), f.size)
	f.awaitPods(f.size + draining)
}

func (f *fleet) setImage(i, version int) {
	patch := fmt.Appendf(nil, `[{"op":"replace","path":"/spec/template/spec/containers/0/image","value":"app:%d"}]`, version)
	d := &v1beta1.RestateDeployment{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: nameOf(i)}}
	must(f.bed.Client.Patch(f.ctx, d, client.RawPatch(types.JSONPatchType, patch)))
}

func (f *fleet) addClusters(count int) {
	for i := range count {
		must(f.bed.Client.Create(f.ctx, &v1.RestateCluster{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("c%d", i)},
			Spec:       v1.RestateClusterSpec{Compute: v1.Compute{Image: "restate"}, Storage: v1.Storage{StorageRequestBytes: 1 << 30}},
		}))
	}
	var all v1.RestateClusterList
	f.await("ready clusters", count, &all, func() (ready int) {
		for i := range all.Items {
			if conditions.IsTrue(&all.Items[i], "Ready") {
				ready++
			}
		}
		return ready
	})
}

func (f *fleet) awaitReady(generation int64, want int) {
	var all v1beta1.RestateDeploymentList
	f.await("ready deployments", want, &all, func() (ready int) {
		for i := range all.Items {
			if d := &all.Items[i]; d.Status.ObservedGeneration == generation && conditions.IsTrue(d, "Ready") {
				ready++
			}
		}
		return ready
	})
}

// awaitPods waits until a number of ReplicaSets have their pod, and no other asks for one.
func (f *fleet) awaitPods(want int) {
	var all appsv1.ReplicaSetList
	f.await("running versions", want, &all, func() (running int) {
		for i := range all.Items {
			if set := &all.Items[i]; *set.Spec.Replicas != set.Status.ReadyReplicas {
				return -1
			}
			running += int(all.Items[i].Status.ReadyReplicas)
		}
		return running
	})
}

func (f *fleet) await(what string, want int, list client.ObjectList, count func() int) {
	must(bed.Await(f.ctx, patience, func() error {
		must(f.cache.List(f.ctx, list))
		if got := count(); got != want {
			// Counting a large fleet ten times a second would take the CPU from the servers.
			time.Sleep(time.Duration(apimeta.LenList(list)) * 100 * time.Microsecond)
			return fmt.Errorf("there are %d %s, and not %d", got, what, want)
		}
		return nil
	}))
}

// whenNextReady gives the time at which the next ReplicaSet gets its pod.
func (f *fleet) whenNextReady() <-chan time.Time {
	return f.whenNext(func(happened func()) toolscache.ResourceEventHandler {
		return toolscache.ResourceEventHandlerFuncs{UpdateFunc: func(before, after any) {
			if after.(*appsv1.ReplicaSet).Status.AvailableReplicas > before.(*appsv1.ReplicaSet).Status.AvailableReplicas {
				happened()
			}
		}}
	})
}

// whenNextCreated gives the time at which the next ReplicaSet appears.
func (f *fleet) whenNextCreated() <-chan time.Time {
	return f.whenNext(func(happened func()) toolscache.ResourceEventHandler {
		return toolscache.ResourceEventHandlerDetailedFuncs{AddFunc: func(_ any, existed bool) {
			if !existed {
				happened()
			}
		}}
	})
}

func (f *fleet) whenNext(handler func(happened func()) toolscache.ResourceEventHandler) <-chan time.Time {
	informer, err := f.cache.GetInformer(f.ctx, &appsv1.ReplicaSet{})
	must(err)
	first := make(chan time.Time, 1)
	_, err = informer.AddEventHandler(handler(sync.OnceFunc(func() { first <- time.Now() })))
	must(err)
	return first
}
