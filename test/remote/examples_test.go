//go:build linux

package remote

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func applyExample(w *World, name string) {
	w.Helper()
	folder := bed.Path("docs", "examples", name)
	w.Equal("the example's roles", w.ReadFile(folder, "roles.yaml"), w.Plugin(0, "", "remote", "rbac", "-f", folder+"/operator.yaml"))
	_, err := Bed.Kubectl(w.Context(), "", "apply", "--server-side", "--force-conflicts", "-k", folder)
	w.Must(err)
	w.AwaitStatus(&v1alpha1.RemoteOperator{ObjectMeta: metav1.ObjectMeta{Name: name + "s"}}, Current, meta.Running)
}

func TestTheWebAppExample(t *testing.T) {
	t.Parallel()
	w := New(t)
	applyExample(w, "webapp")
	app := w.Merge(`{apiVersion: platform.example.com/v1, kind: WebApp, metadata: {name: shop}, spec: {image: idler, replicas: 2}}`)
	w.Create(app)
	w.Equal("the verdict at creation", w.Verdict(app), InProgress)
	await(w, app, Current, meta.ReconcileSucceeded)
	w.Equal("the available pods", field(app.Object, "status.availableReplicas"), int64(2))
	w.Equal("the Service's port", Get[corev1.Service](w, "shop").Spec.Ports[0].Port, int32(8080))

	w.Kubectl("", "scale", "deployment/shop", "--replicas=5")
	Await(w, "shop", func(d *appsv1.Deployment) bool { return *d.Spec.Replicas == 2 })
	w.Delete(app, metav1.DeletePropagationForeground)
	awaitGone(w, app)
	AwaitGone[appsv1.Deployment](w, "shop")
}

const cloudURL = "http://cloud.cachefleets.svc.cluster.local:8000"

// cloud stands between the example's handler and its cloud.
type cloud struct {
	*World
	// afterCreate, if set, runs once between the cloud's create and its reply.
	afterCreate atomic.Pointer[func()]
	refuses     atomic.Bool
	handler     *Service
}

func startCacheFleets(t *testing.T) *cloud {
	t.Helper()
	c := &cloud{World: New(t)}
	applyExample(c.World, "cachefleet")
	Await(c.World, "cachefleets/cloud", func(d *appsv1.Deployment) bool { return d.Status.AvailableReplicas == 1 })
	target, _ := url.Parse(cloudURL)
	proxy := c.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if c.refuses.Load() {
			http.Error(w, "the cache is locked", http.StatusConflict)
			return
		}
		recorded := httptest.NewRecorder()
		httputil.NewSingleHostReverseProxy(target).ServeHTTP(recorded, r)
		if r.Method == http.MethodPost {
			if hook := c.afterCreate.Swap(nil); hook != nil {
				(*hook)()
			}
		}
		w.WriteHeader(recorded.Code)
		_, _ = io.Copy(w, recorded.Body)
	}))
	c.handler = (&World{T: t, Name: "cachefleets"}).Service("handler")
	c.handler.Change(`spec: {template: {spec: {containers: [{name: handler, image: cachefleet-handler, env: [{name: CLOUD_URL, value: %q}],
  readinessProbe: {tcpSocket: {port: 9080}}}]}}}`, proxy.URL)
	c.handler.AwaitReady()
	return c
}

type cache struct{ Replicas, MemoryMiB int }

func (c *cloud) caches() (all map[string]cache) {
	c.Helper()
	c.Must(bed.FetchJSON(c.Context(), http.MethodGet, cloudURL+"/caches", "", &all))
	return all
}

func (c *cloud) fleet(name, spec string) *unstructured.Unstructured {
	return c.Merge(fmt.Sprintf(`{apiVersion: platform.example.com/v1, kind: CacheFleet, metadata: {name: %s, namespace: %s}, spec: {%s}}`, name, c.Name, spec))
}

// invocations counts those that Restate has started for a target.
func invocations(w *World, target *unstructured.Unstructured) (count int) {
	w.Helper()
	var reply struct{ Rows []struct{ N int } }
	query := fmt.Sprintf(`{"query":"SELECT count(*) AS n FROM sys_invocation_status WHERE target_service_key = '%s/%s'"}`, target.GetNamespace(), target.GetName())
	w.Eventually(func() error {
		return bed.FetchJSON(w.Context(), http.MethodPost, Shared.Admin()+"/query", query, &reply)
	})
	return reply.Rows[0].N
}

func TestTheCacheFleetExample(t *testing.T) {
	c := startCacheFleets(t)
	for _, bad := range []string{"replicas: 0, memoryMiB: 64", "replicas: 1, memoryMiB: 100", "replicas: 1"} {
		c.Equal("whether the schema refuses "+bad, apierrors.IsInvalid(Bed.Client.Create(t.Context(), c.fleet("bad", bad))), true)
	}

	want := map[string]cache{}
	for _, victim := range []struct {
		name string
		kill func()
	}{
		{"operator", func() { crashOperator(c.World) }},
		{"handler", func() {
			c.Kill("cachefleets", map[string]string{meta.PodTemplateHashLabel: strings.TrimPrefix(c.handler.AwaitReady(), "handler-")})
		}},
		{"restate", func() { c.Kill(string(Shared), v1.SelectorLabels(string(Shared))) }},
	} {
		created, killed := make(chan struct{}), make(chan struct{})
		c.afterCreate.Store(new(func() {
			close(created)
			<-killed
		}))
		fleet := c.fleet(victim.name, "replicas: 2, memoryMiB: 128")
		c.Create(fleet)
		<-created
		victim.kill()
		if victim.name == "operator" {
			await(c.World, fleet, InProgress, meta.HandlerRunning)
		}
		close(killed)

		await(c.World, fleet, Current, meta.ReconcileSucceeded)
		want[field(fleet.Object, "status.cacheId").(string)] = cache{2, 128}
		c.Equal("the caches after killing the "+victim.name, c.caches(), want)
		c.Equal("the invocations after killing the "+victim.name, invocations(c.World, fleet), 1)
	}

	fleet := c.Read(c.fleet("restate", ""))
	id := field(fleet.Object, "status.cacheId").(string)
	c.Patch(fleet, `{"spec":{"replicas":3}}`)
	await(c.World, fleet, Current, meta.ReconcileSucceeded)
	c.Equal("the generation that it reports", field(fleet.Object, "status.observedGeneration"), int64(2))
	c.Equal("the resized cache", c.caches()[id], cache{3, 128})

	c.refuses.Store(true)
	c.Delete(fleet, metav1.DeletePropagationBackground)
	c.Contains(await(c.World, fleet, Terminating, meta.ReconcileError), "the cloud refuses: the cache is locked")
	c.Contains(c.Plugin(1, "", "why", "cachefleet/restate"), "FinalizerWaits", "the cache is locked")
	c.refuses.Store(false)
	awaitGone(c.World, fleet)
	delete(want, id)

	retained := c.fleet("handler", "")
	c.Patch(retained, `{"spec":{"deletionPolicy":"Retain"}}`)
	c.Delete(retained, metav1.DeletePropagationBackground)
	awaitGone(c.World, retained)
	c.Equal("the caches that are left", c.caches(), want)
	c.Delete(c.fleet("operator", ""), metav1.DeletePropagationBackground)
	awaitGone(c.World, c.fleet("operator", ""))
}
