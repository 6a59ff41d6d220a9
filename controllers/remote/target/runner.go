// Package target reconciles the objects of one RemoteOperator's kind, by asking its server.
package target

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/reconciler"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
	"github.com/restate-gitops/restate-operator/internal/remote"
	"github.com/restate-gitops/restate-operator/internal/restate/admin"
)

// Settings are the operator's flags that this controller needs.
type Settings struct {
	remote.Process
	ClusterDNS string
	Policy     admin.Policy
}

// Access is what a controller may work with, and what the API server says of its kinds.
type Access struct {
	// Shared impersonates the RemoteOperator's ServiceAccount.
	Shared     *reconciler.Shared
	Reach      remote.Reach
	Namespaced map[schema.GroupKind]bool
	HasStatus  bool
	Warnings   []string
}

// Runner is the controller of one generation of one RemoteOperator.
type Runner struct {
	uid        types.UID
	generation int64
	checked    time.Time

	spec       *remote.Spec
	server     *remote.Server
	kind       schema.GroupVersionKind
	finalizers []string
	access     Access
	settings   Settings
	reconciler *reconciler.Reconciler[*Target]
	secrets    *cache.Secrets
	caller     caller
	health     *health
	// memories holds a *memory per target.
	memories sync.Map

	cancel  context.CancelFunc
	running sync.WaitGroup
}

// Start fills the caches within ctx, and then runs until lifetime ends or Stop is called. It calls changed
// whenever Report would return something new.
func Start(
	ctx, lifetime context.Context,
	operator *v1alpha1.RemoteOperator, spec *remote.Spec, access Access, settings Settings, changed func(),
) (*Runner, error) {
	r := &Runner{
		uid:        operator.UID,
		generation: operator.Generation,
		checked:    time.Now(),
		spec:       spec,
		server:     spec.Reconcile.Remote,
		kind:       spec.Target.GroupVersionKind(),
		access:     access,
		settings:   settings,
		health:     newHealth(spec.Reconcile.Queue.FailureThreshold, changed),
	}
	lifetime, r.cancel = context.WithCancel(lifetime)
	r.finalizers = slices.Clone(spec.Runtime.Finalizers)
	if r.server != nil && r.server.Finalize != nil {
		r.finalizers = append(r.finalizers, v1alpha1.TargetFinalizer)
	}
	r.reconciler = reconciler.NewDynamic[*Target](lifetime, access.Shared, r.kind, r.finalizers)
	r.reconciler.Released = []string{v1alpha1.TargetFinalizer}
	r.reconciler.Ignore = func(object client.Object) bool { return !spec.Covers(object.GetNamespace()) }
	r.secrets = cache.NewNamed[corev1.Secret](r.reconciler.Cache)

	run, err := r.reconciler.StartDynamic(ctx, r, r.targets(), r.children()...)
	if err == nil {
		err = r.watchOthers(ctx, lifetime)
	}
	if err != nil {
		r.cancel()
		return nil, err
	}
	r.running.Go(func() { run(lifetime) })
	r.running.Go(func() { _ = access.Shared.Events.Start(lifetime) }) // It never fails.
	return r, nil
}

// Stop ends all watches and calls, and waits for the last reconcile.
func (r *Runner) Stop() {
	r.cancel()
	r.running.Wait()
	r.caller.close()
}

// Runs reports whether the runner was started for the RemoteOperator's current spec.
func (r *Runner) Runs(operator *v1alpha1.RemoteOperator) bool {
	// A deletion raises the generation by one without changing the spec.
	isOnlyDeleted := operator.DeletionTimestamp != nil && r.generation+1 == operator.Generation
	return r.uid == operator.UID && (r.generation == operator.Generation || isOnlyDeleted)
}

// Target returns the kind that it reconciles.
func (r *Runner) Target() schema.GroupKind { return r.kind.GroupKind() }

// DueForCheck returns true at most once per interval, when the CRDs and permissions should be checked again.
func (r *Runner) DueForCheck(interval time.Duration) bool {
	due := time.Since(r.checked) >= interval
	if due {
		r.checked = time.Now()
	}
	return due
}

func (r *Runner) all() []client.Object {
	return slices.DeleteFunc(r.reconciler.Cache.Find(r.kind, "", ""), r.reconciler.Ignore)
}

// Report returns what the RemoteOperator's status shows.
func (r *Runner) Report() (state v1alpha1.Health, lastError string, counts v1alpha1.TargetCounts) {
	state, lastError, counts = r.health.report()
	counts.Total = int32(len(r.all())) //nolint:gosec // A cache never holds two billion objects.
	return state, lastError, counts
}

func (r *Runner) isOurs(finalizer string) bool {
	return finalizer == v1alpha1.TargetFinalizer || slices.Contains(r.finalizers, finalizer)
}

func (r *Runner) hasOurFinalizer(object client.Object) bool {
	return slices.ContainsFunc(object.GetFinalizers(), r.isOurs)
}

// Finalizing names some of the targets whose deletion waits for this controller.
func (r *Runner) Finalizing() (names []string) {
	const shown = 5
	for _, object := range r.all() {
		isWaiting := object.GetDeletionTimestamp() != nil && r.hasOurFinalizer(object)
		if isWaiting && len(names) < shown {
			names = append(names, remote.KeyOf(client.ObjectKeyFromObject(object)))
		}
	}
	return names
}

// Release takes this controller's finalizers off all targets. Call it after Stop.
func (r *Runner) Release(ctx context.Context) (failures error) {
	for _, cached := range r.reconciler.Cache.Find(r.kind, "", "") {
		// A controller that adds finalizers reads every target live, because the cache may not show the last one added.
		if len(r.finalizers) == 0 && !r.hasOurFinalizer(cached) {
			continue
		}
		err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
			return r.removeFinalizers(ctx, client.ObjectKeyFromObject(cached))
		})
		failures = errors.Join(failures, client.IgnoreNotFound(err))
	}
	return failures
}

func (r *Runner) removeFinalizers(ctx context.Context, key types.NamespacedName) error {
	api := r.access.Shared.Client
	live := &unstructured.Unstructured{}
	live.SetGroupVersionKind(r.kind)
	if err := api.Get(ctx, key, live); err != nil {
		return err
	}
	if !r.hasOurFinalizer(live) {
		return nil
	}
	patch := client.MergeFromWithOptions(live.DeepCopy(), client.MergeFromWithOptimisticLock{})
	live.SetFinalizers(slices.DeleteFunc(live.GetFinalizers(), r.isOurs))
	return api.Patch(ctx, live, patch)
}
