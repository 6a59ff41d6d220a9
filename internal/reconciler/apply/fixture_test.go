package apply

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/test/sim/engine"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
)

// The requests of an apply, as the fixture records them. Those to an existing child carry its UID.
const (
	get      = "get"
	create   = "apply force"
	dryRun   = "dry-run force uid"
	update   = "apply force uid"
	unforced = "apply uid"
)

// fixture is an applier in front of the in-memory API server. controller-runtime's fake client would not
// do, because it answers a dry run with the request and not with what the server would store.
type fixture struct {
	*testing.T
	server  *kubemodel.Server
	api     *recorder
	applier *Applier
	// cached, if set, turns a copy of the stored child into what the cache holds. It may return nil.
	cached func(stored client.Object) client.Object
	// logged holds the resource version of each write that the applier has reported.
	logged []string
}

// withFixture runs a test on synctest's clock, which the in-memory API server needs.
func withFixture(t *testing.T, name string, test func(*fixture)) {
	t.Helper()
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			server := kubemodel.NewServer(engine.New(1))
			// The children's owners do not exist, so the garbage collector would delete them.
			server.Controllers = nil
			link := engine.NewLink(server.Engine, func(engine.Call) engine.Fault { return engine.NoFault })
			f := &fixture{T: t, server: server, api: &recorder{next: &kubemodel.Client{Server: server, Link: link}}}
			f.must(server.Create(kubemodel.User, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}))
			f.restart()
			test(f)
		})
	})
}

// restart replaces the applier with one that remembers nothing.
func (f *fixture) restart() { f.applier = New(f.api, f, f) }

// reconcile calls step with the owner's writer, and serves its requests until it returns.
func (f *fixture) reconcile(step func(*Writer)) {
	f.Helper()
	f.api.requests, f.logged = nil, nil
	var done atomic.Bool
	go func() {
		defer done.Store(true)
		step(f.applier.For(ownerKey))
	}()
	f.server.Engine.Run(time.Minute, done.Load)
}

func (f *fixture) apply(desired client.Object, opts ...Option) (wrote bool, err error) {
	f.Helper()
	f.reconcile(func(w *Writer) { wrote, err = w.ApplyIfChanged(f.Context(), desired, opts...) })
	return wrote, err
}

// given applies a child as the preparation of a test.
func (f *fixture) given(desired client.Object) {
	f.Helper()
	_, err := f.apply(desired)
	f.must(err)
}

func (f *fixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fixture) expectRequests(want ...string) {
	f.Helper()
	if !slices.Equal(f.api.requests, want) {
		f.Errorf("sent %q, want %q", f.api.requests, want)
	}
}

func (*fixture) Covers(client.Object) bool { return true }

func (f *fixture) Lookup(kind schema.GroupVersionKind, key types.NamespacedName) client.Object {
	stored := f.server.Lookup(kind, key.Namespace, key.Name)
	if stored == nil || f.cached == nil {
		return stored
	}
	return f.cached(stored.DeepCopyObject().(client.Object))
}

func (f *fixture) WroteAt(_ types.NamespacedName, written client.Object) {
	f.logged = append(f.logged, written.GetResourceVersion())
}

func (*fixture) Deleted(types.NamespacedName, client.Object) {}

// recorder notes each Get and Patch and passes it on. Its embedded client is nil, so that a version of ssa
// which makes any other call panics.
type recorder struct {
	client.Client
	next     client.Client
	requests []string
}

func (r *recorder) Get(ctx context.Context, key client.ObjectKey, into client.Object, opts ...client.GetOption) error {
	r.requests = append(r.requests, get)
	return r.next.Get(ctx, key, into, opts...)
}

func (r *recorder) Patch(ctx context.Context, object client.Object, p client.Patch, opts ...client.PatchOption) error {
	options := new(client.PatchOptions).ApplyOptions(opts)
	words := []string{"apply"}
	if p.Type() != types.ApplyPatchType {
		words[0] = string(p.Type())
	} else if len(options.DryRun) > 0 {
		words[0] = "dry-run"
	}
	if ptr.Deref(options.Force, false) {
		words = append(words, "force")
	}
	if object.GetUID() != "" {
		words = append(words, "uid")
	}
	r.requests = append(r.requests, strings.Join(words, " "))
	return r.next.Patch(ctx, object, p, opts...)
}

var ownerKey = types.NamespacedName{Name: "prod"}

func ownedBy(name string, uid types.UID) []metav1.OwnerReference {
	return []metav1.OwnerReference{
		{APIVersion: "restate.dev/v1", Kind: "RestateCluster", Name: name, UID: uid, Controller: new(true)},
	}
}

func childMeta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: "shop", Name: "child", OwnerReferences: ownedBy(ownerKey.Name, "first")}
}

// configMap returns the child of most tests, after some changes.
func configMap(changes ...func(*corev1.ConfigMap)) *corev1.ConfigMap {
	child := &corev1.ConfigMap{ObjectMeta: childMeta(), Data: map[string]string{"color": "blue"}}
	for _, change := range changes {
		change(child)
	}
	return child
}

func setData(key, value string) func(*corev1.ConfigMap) {
	return func(child *corev1.ConfigMap) { child.Data[key] = value }
}

// edit changes the stored ConfigMap as a user of kubectl does.
func (f *fixture) edit(change func(*corev1.ConfigMap)) {
	f.Helper()
	f.must(kubemodel.Update(f.server, configMap(), change))
}

func (f *fixture) stored() *corev1.ConfigMap {
	return f.server.Current(configMap()).(*corev1.ConfigMap)
}
