// Package apply is the one way in which controllers write children.
package apply

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"path"
	"sync"
	"time"

	"github.com/fluxcd/pkg/ssa"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/scheme"
)

// Cache returns a cached object, or nil.
type Cache interface {
	Lookup(kind schema.GroupVersionKind, key types.NamespacedName) client.Object
}

// Log hears of every write.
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

// memory is the state after an apply. An edit by anyone else takes fields from our manager, so
// while all three parts are as they were, the child needs nothing.
type memory struct {
	desired [sha256.Size]byte
	uid     types.UID
	fields  [sha256.Size]byte
}

// New returns an applier. The client must not read from a cache.
func New(c client.Client, cache Cache, log Log) *Applier {
	return &Applier{client: c, cache: cache, log: log, memories: map[types.NamespacedName]map[childKey]memory{}}
}

// For returns the writer for a pass of one object. Only one may be in use per object.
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
	manager string
	gentle  bool
	ours    func(live client.Object) bool
}

// As applies under another field manager.
func As(manager string) Option { return func(o *options) { o.manager = manager } }

// Forcing with false makes the apply fail where another manager owns a field that it would change.
func Forcing(force bool) Option { return func(o *options) { o.gentle = !force } }

// Claiming replaces Ours as the test of whether an existing object may be changed.
func Claiming(ours func(live client.Object) bool) Option { return func(o *options) { o.ours = ours } }

// Apply makes a child match desired, and returns it as it then is. The result may be the cache's own
// copy. Nothing is sent while neither desired nor our fields on the child have changed.
func Apply[T client.Object](ctx context.Context, w *Writer, desired T, opts ...Option) (T, error) {
	o := options{manager: meta.Operator, ours: func(live client.Object) bool { return Ours(live, desired) }}
	for _, set := range opts {
		set(&o)
	}
	live, err := w.apply(ctx, desired, o)
	if err != nil {
		var none T
		return none, fmt.Errorf("applying %s: %w", describe(desired), err)
	}
	if typed, ok := live.(T); ok {
		return typed, nil
	}
	typed := desired.DeepCopyObject().(T)
	return typed, convert(live, typed)
}

// Ensure is Apply for callers that need no result.
func (w *Writer) Ensure(ctx context.Context, desired client.Object, opts ...Option) error {
	_, err := Apply(ctx, w, desired, opts...)
	return err
}

func (w *Writer) apply(ctx context.Context, desired client.Object, o options) (client.Object, error) {
	manifest, err := Manifest(desired)
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(manifest.Object)
	if err != nil {
		return nil, err
	}
	digest := sha256.Sum256(data)

	live, err := w.Current(ctx, desired)
	if err != nil {
		return nil, err
	}
	last, remembered := w.memories[keyOf(desired)]
	if live != nil {
		if remembered && last == remember(digest, live, o.manager) {
			return live, nil
		}
		if !o.ours(live) {
			return nil, Conflict(live)
		}
		// If the object was replaced meanwhile, its successor has not passed the test above.
		manifest.SetUID(live.GetUID())
	}

	exchange := &exchange{Client: w.client, live: live, manager: o.manager, gentle: o.gentle, differs: live == nil || remembered}
	manager := ssa.NewResourceManager(exchange, nil, ssa.Owner{Field: o.manager})
	if _, err := manager.Apply(ctx, manifest, ssa.DefaultApplyOptions()); err != nil {
		return nil, cmp.Or(exchange.err, err)
	}
	if exchange.written != nil {
		live = exchange.written
		w.log.WroteAt(w.owner, live)
	}
	w.memories[keyOf(desired)] = remember(digest, live, o.manager)
	return live, nil
}

// Current returns the object that has like's kind and name, or nil. A filtered cache hides
// strangers' objects, so only the API server can say that there is none.
func (w *Writer) Current(ctx context.Context, like client.Object) (client.Object, error) {
	child := keyOf(like)
	if cached := w.cache.Lookup(child.kind, child.key); cached != nil {
		return cached, nil
	}
	live := blank(like)
	if err := w.client.Get(ctx, child.key, live); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return live, nil
}

// Preview returns what Apply would make of a child, without changing it.
func Preview[T client.Object](ctx context.Context, c client.Writer, desired T) (T, error) {
	result := desired.DeepCopyObject().(T)
	manifest, err := Manifest(desired)
	if err != nil {
		return result, err
	}
	if err := serverSideApply(ctx, c, manifest, meta.Operator, client.DryRunAll); err != nil {
		return result, fmt.Errorf("checking %s: %w", describe(desired), err)
	}
	return result, convert(manifest, result)
}

func serverSideApply(ctx context.Context, c client.Writer, manifest *unstructured.Unstructured, manager string, opts ...client.ApplyOption) error {
	opts = append(opts, client.FieldOwner(manager), client.ForceOwnership)
	return c.Apply(ctx, client.ApplyConfigurationFromUnstructured(manifest), opts...)
}

// Conflict is the error for an object that has a child's name but is someone else's.
func Conflict(live client.Object) error {
	return outcome.Stall(meta.ChildConflict,
		"%s exists and is not this object's child. Remove it, or use another name", describe(live)).
		Within(conflictRecheck).Err()
}

// conflictRecheck is needed because a stranger's object is outside the cache, so its removal wakes nobody.
const conflictRecheck = 15 * time.Second

func remember(desired [sha256.Size]byte, live client.Object, manager string) memory {
	return memory{desired: desired, uid: live.GetUID(), fields: sha256.Sum256(appliedFields(live, manager))}
}

func keyOf(object client.Object) childKey {
	return childKey{kind: scheme.KindOf(object), key: client.ObjectKeyFromObject(object)}
}

func describe(object client.Object) string {
	return scheme.KindOf(object).Kind + " " + path.Join(object.GetNamespace(), object.GetName())
}
