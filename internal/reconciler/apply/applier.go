// Package apply is the one way in which controllers write children.
package apply

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"sync"

	"github.com/fluxcd/pkg/ssa"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
)

// Cache is what the applier needs to know of a cache.
type Cache interface {
	Covers(object client.Object) bool
	Lookup(kind schema.GroupVersionKind, key types.NamespacedName) client.Object
}

// Log is told of every write, so that the next reconcile can wait until the cache shows it.
type Log interface {
	WroteAt(owner types.NamespacedName, written client.Object)
	Deleted(owner types.NamespacedName, deleted client.Object)
}

// Applier writes the children of one controller's objects, and remembers what it applied.
type Applier struct {
	client client.Client
	cache  Cache
	log    Log

	mu       sync.Mutex
	memories map[types.NamespacedName]map[childKey]memory
}

type childKey struct {
	kind schema.GroupVersionKind
	key  types.NamespacedName
}

// memory is the state after an apply. An edit by anyone else takes fields from our manager, so while the desired
// child, its UID and our fields are as they were, the child needs nothing.
type memory struct {
	desired [sha256.Size]byte
	uid     types.UID
	fields  [sha256.Size]byte
	// resourceVersion is the last one at which the fields were compared.
	resourceVersion string
}

// holdsFor reports whether the child needs nothing.
func (m memory) holdsFor(desired [sha256.Size]byte, live client.Object, manager string) bool {
	if m.desired != desired || m.uid != live.GetUID() {
		return false
	}
	return m.resourceVersion == live.GetResourceVersion() || m.fields == sha256.Sum256(kube.AppliedFields(live, manager))
}

// New returns an applier. The client must not read from a cache.
func New(c client.Client, cache Cache, log Log) *Applier {
	return &Applier{client: c, cache: cache, log: log, memories: map[types.NamespacedName]map[childKey]memory{}}
}

// For returns the writer for a reconcile of one object. Only one may be in use per object.
func (a *Applier) For(owner types.NamespacedName) *Writer {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.memories[owner] == nil {
		a.memories[owner] = map[childKey]memory{}
	}
	return &Writer{client: a.client, cache: a.cache, log: a.log, owner: owner, memories: a.memories[owner]}
}

// Forget drops what is remembered of an object's children.
func (a *Applier) Forget(owner types.NamespacedName) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.memories, owner)
}

// Writer writes the children of one object.
type Writer struct {
	client   client.Client
	cache    Cache
	log      Log
	owner    types.NamespacedName
	memories map[childKey]memory
}

// Option changes one Apply.
type Option func(*options)

type options struct {
	manager   string
	noForce   bool
	mayChange func(live client.Object) bool
}

// As applies under another field manager.
func As(manager string) Option { return func(o *options) { o.manager = manager } }

// Forcing with false makes the apply fail where another manager owns a field that it would change.
func Forcing(force bool) Option { return func(o *options) { o.noForce = !force } }

// Claiming replaces kube.Ours as the test of whether an existing object may be changed.
func Claiming(mayChange func(live client.Object) bool) Option {
	return func(o *options) { o.mayChange = mayChange }
}

// Apply makes a child match desired, and returns it as it then is. The result may be the cache's own
// copy. Nothing is sent while neither desired nor our fields on the child have changed.
func Apply[T client.Object](ctx context.Context, w *Writer, desired T, opts ...Option) (T, error) {
	live, _, err := w.apply(ctx, desired, opts)
	if err != nil {
		var none T
		return none, err
	}
	if typed, ok := live.(T); ok {
		return typed, nil
	}
	typed := desired.DeepCopyObject().(T)
	return typed, convert(live, typed)
}

// Ensure is Apply for callers that need no result.
func (w *Writer) Ensure(ctx context.Context, desired client.Object, opts ...Option) error {
	_, _, err := w.apply(ctx, desired, opts)
	return err
}

// ApplyIfChanged is Ensure that reports whether it had to write.
func (w *Writer) ApplyIfChanged(ctx context.Context, desired client.Object, opts ...Option) (bool, error) {
	_, wrote, err := w.apply(ctx, desired, opts)
	return wrote, err
}

func (w *Writer) apply(ctx context.Context, desired client.Object, opts []Option) (client.Object, bool, error) {
	o := options{
		manager:   meta.Operator,
		mayChange: func(live client.Object) bool { return kube.Ours(live, desired) },
	}
	for _, set := range opts {
		set(&o)
	}
	live, wrote, err := w.exchange(ctx, desired, o)
	if err != nil {
		return nil, false, fmt.Errorf("applying %s: %w", kube.Describe(desired), replaced(err, desired))
	}
	return live, wrote, nil
}

func (w *Writer) exchange(ctx context.Context, desired client.Object, o options) (client.Object, bool, error) {
	data, err := json.Marshal(desired)
	if err != nil {
		return nil, false, err
	}
	digest := sha256.Sum256(data)
	live, err := w.Current(ctx, desired)
	if err != nil {
		return nil, false, err
	}
	last, remembered := w.memories[keyOf(desired)]
	if live != nil && remembered && last.holdsFor(digest, live, o.manager) {
		last.resourceVersion = live.GetResourceVersion()
		w.memories[keyOf(desired)] = last
		return live, false, nil
	}

	manifest, err := kube.Manifest(desired)
	if err != nil {
		return nil, false, err
	}
	if live != nil {
		if !o.mayChange(live) {
			return nil, false, kube.Conflict(live)
		}
		if !remembered && isApplied(manifest, live, o.manager) {
			w.memories[keyOf(desired)] = remember(digest, live, o.manager)
			return live, false, nil
		}
		// The UID makes the apply fail if the object was recreated meanwhile, perhaps by someone else.
		manifest.SetUID(live.GetUID())
	}

	e := &exchange{
		Client:  w.client,
		live:    live,
		manager: o.manager,
		noForce: o.noForce,
		// A remembered child gets here only if it, or what is desired of it, has changed.
		mustWrite: live == nil || remembered,
	}
	manager := ssa.NewResourceManager(e, nil, ssa.Owner{Field: o.manager})
	if _, err := manager.Apply(ctx, manifest, ssa.DefaultApplyOptions()); err != nil {
		return nil, false, cmp.Or(e.err, err)
	}
	wrote := e.written != nil && (live == nil || e.written.GetResourceVersion() != live.GetResourceVersion())
	if e.written != nil {
		live = e.written
		w.log.WroteAt(w.owner, live)
	}
	w.memories[keyOf(desired)] = remember(digest, live, o.manager)
	return live, wrote, nil
}

// Current returns the object that has the kind and the name of another, or nil.
func (w *Writer) Current(ctx context.Context, like client.Object) (client.Object, error) {
	return Current(ctx, w.cache, w.client, like)
}

// Current looks in the cache first. The cache holds only objects with the operator's labels, so after a
// miss it asks the API server whether someone else's object has the name.
func Current(ctx context.Context, cache Cache, api client.Reader, like client.Object) (client.Object, error) {
	child := keyOf(like)
	if cached := cache.Lookup(child.kind, child.key); cached != nil {
		return cached, nil
	}
	live := blank(like)
	if err := api.Get(ctx, child.key, live); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return live, nil
}

func remember(desired [sha256.Size]byte, live client.Object, manager string) memory {
	return memory{
		desired: desired, uid: live.GetUID(), resourceVersion: live.GetResourceVersion(),
		fields: sha256.Sum256(kube.AppliedFields(live, manager)),
	}
}

func keyOf(object client.Object) childKey {
	return childKey{kind: scheme.KindOf(object), key: client.ObjectKeyFromObject(object)}
}
