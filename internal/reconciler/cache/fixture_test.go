package cache

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	apiwatch "k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/test/sim/engine"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
)

// fixture is a cache in front of the in-memory API server. controller-runtime's fake client would not do,
// because its watches ignore selectors and cannot stream the first list.
type fixture struct {
	*testing.T
	server *kubemodel.Server
	api    *gate
	cache  *Cache

	mu       sync.Mutex
	enqueued []string
	advances int
}

// withFixture runs a test on synctest's clock, so its waits are exact and cost nothing.
func withFixture(t *testing.T, name string, test func(*fixture)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			server := kubemodel.NewServer(engine.New(1))
			link := engine.NewLink(server.Engine, func(engine.Call) engine.Fault { return engine.NoFault })
			f := &fixture{T: t, server: server, api: &gate{WithWatch: &kubemodel.Client{Server: server, Link: link}}}
			f.cache = New(t.Context(), f.api, Listener{Enqueue: f.enqueue, Advanced: f.advance})
			for _, namespace := range []string{"shop", "bank", "farm"} {
				f.create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespace}})
			}
			test(f)
		})
	})
}

func (f *fixture) enqueue(key types.NamespacedName) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.enqueued = append(f.enqueued, key.Name)
}

func (f *fixture) advance() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.advances++
}

// pass lets time pass, while the API server answers requests and delivers events.
func (f *fixture) pass(duration time.Duration) {
	f.server.Engine.Run(duration, func() bool { return false })
}

// await serves the requests of a call until it returns.
func (f *fixture) await(call func()) {
	f.Helper()
	var done atomic.Bool
	go func() {
		defer done.Store(true)
		call()
	}()
	f.server.Engine.Run(time.Minute, done.Load)
	if !done.Load() {
		f.Fatal("the call did not return")
	}
}

func (f *fixture) watch(source Source) (err error) {
	f.Helper()
	f.await(func() { err = f.cache.Watch(f.Context(), source) })
	return err
}

// heard delivers the pending events. It returns the names that were enqueued since the last call, sorted
// and each once as in a work queue, and how often the cache has advanced.
func (f *fixture) heard() (enqueued []string, advances int) {
	f.pass(time.Second)
	f.mu.Lock()
	defer f.mu.Unlock()
	enqueued, advances = slices.Compact(slices.Sorted(slices.Values(f.enqueued))), f.advances
	f.enqueued, f.advances = nil, 0
	return enqueued, advances
}

func (f *fixture) expectEnqueued(want ...string) {
	f.Helper()
	if got, _ := f.heard(); !slices.Equal(got, want) {
		f.Errorf("enqueued %q, want %q", got, want)
	}
}

func (f *fixture) expectOpenWatches(want int32) {
	f.Helper()
	f.pass(time.Second)
	if got := f.api.open.Load(); got != want {
		f.Errorf("%d watches are open, want %d", got, want)
	}
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) create(objects ...client.Object) {
	f.Helper()
	for _, object := range objects {
		f.must(f.server.Create(kubemodel.User, object))
	}
}

// gate stands between the cache and the API server, to count requests and to refuse or delay them.
type gate struct {
	client.WithWatch
	// admit, if set, is called before each list and watch. It may fail the request, or block it.
	admit func(ctx context.Context, options *client.ListOptions) error
	// undiscovered leaves every kind out of discovery.
	undiscovered bool
	// lookups counts the lookups in discovery, of which each attempt to watch a kind makes one.
	lookups, open, gets atomic.Int32
}

func (g *gate) Get(ctx context.Context, key client.ObjectKey, into client.Object, opts ...client.GetOption) error {
	g.gets.Add(1)
	return g.WithWatch.Get(ctx, key, into, opts...)
}

func (g *gate) RESTMapper() apimeta.RESTMapper {
	g.lookups.Add(1)
	if g.undiscovered {
		return apimeta.NewDefaultRESTMapper([]schema.GroupVersion{})
	}
	return g.WithWatch.RESTMapper()
}

func (g *gate) check(ctx context.Context, opts []client.ListOption) error {
	if g.admit == nil {
		return nil
	}
	return g.admit(ctx, new(client.ListOptions).ApplyOptions(opts))
}

func (g *gate) List(ctx context.Context, list client.ObjectList, opts ...client.ListOption) error {
	if err := g.check(ctx, opts); err != nil {
		return err
	}
	return g.WithWatch.List(ctx, list, opts...)
}

func (g *gate) Watch(ctx context.Context, list client.ObjectList, opts ...client.ListOption) (apiwatch.Interface, error) {
	if err := g.check(ctx, opts); err != nil {
		return nil, err
	}
	w, err := g.WithWatch.Watch(ctx, list, opts...)
	if err == nil {
		g.open.Add(1)
		context.AfterFunc(ctx, func() { g.open.Add(-1) })
	}
	return w, err
}

func refuseWith(err error) func(context.Context, *client.ListOptions) error {
	return func(context.Context, *client.ListOptions) error { return err }
}

// configMap returns a ConfigMap whose label "parent" names its parent, unless that is empty.
func configMap(namespace, name, parent string) *corev1.ConfigMap {
	object := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
	if parent != "" {
		object.Labels = map[string]string{"parent": parent}
	}
	return object
}

func parentOf(object client.Object) (types.NamespacedName, bool) {
	name, ok := object.GetLabels()["parent"]
	return types.NamespacedName{Namespace: object.GetNamespace(), Name: name}, ok
}

func touch(object *corev1.ConfigMap) {
	object.Data = map[string]string{"after": object.ResourceVersion}
}

func namesOf[T client.Object](objects []T) []string {
	var names []string
	for _, object := range objects {
		names = append(names, object.GetName())
	}
	return names
}
