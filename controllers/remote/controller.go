// Package remote reconciles RemoteOperators: it starts, restarts and stops the controller that each describes.
package remote

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/controllers/remote/target"
	"github.com/restate-gitops/restate-operator/internal/metrics"
	"github.com/restate-gitops/restate-operator/internal/reconciler"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/remote"
)

// +kubebuilder:rbac:roleName=remote-global,groups=operator.restate.dev,resources=remoteoperators,verbs=get;list;watch;patch
// +kubebuilder:rbac:roleName=remote-global,groups=operator.restate.dev,resources=remoteoperators/status,verbs=patch

const (
	targetIndex = "target"
	// CRDs and roles are polled, not watched. waitingRecheck is the interval while one is missing, and
	// runningRecheck is the interval at which a running controller checks that they are still there.
	waitingRecheck = 3 * time.Second
	runningRecheck = time.Minute
)

type controller struct {
	shared    *reconciler.Shared
	settings  target.Settings
	directory *Directory
	cache     *cache.Cache
	enqueue   func(types.NamespacedName)
}

type request = reconciler.Request[*v1alpha1.RemoteOperator]

// Start runs the controller until ctx ends.
func Start(ctx context.Context, shared *reconciler.Shared, directory *Directory, settings target.Settings) error {
	r := reconciler.New(ctx, shared, &v1alpha1.RemoteOperator{}, v1alpha1.RemoteFinalizer)
	c := &controller{shared: shared, settings: settings, directory: directory, cache: r.Cache, enqueue: r.Enqueue}
	metrics.OnScrape(ctx, directory.collect)
	return r.Start(ctx, c, cache.Source{
		Indexes: cache.Indexes{targetIndex: func(o client.Object) []string { return []string{kindOf(o)} }},
		MapFunc: func(changed client.Object) (keys []types.NamespacedName) {
			for _, rival := range c.rivals(changed) {
				keys = append(keys, client.ObjectKeyFromObject(rival))
			}
			return keys
		},
	})
}

func kindOf(operator client.Object) string {
	return operator.(*v1alpha1.RemoteOperator).Spec.Target.GroupVersionKind().GroupKind().String()
}

// rivals returns all RemoteOperators that have the same target kind as the given one.
func (c *controller) rivals(operator client.Object) []*v1alpha1.RemoteOperator {
	return cache.Find[v1alpha1.RemoteOperator](c.cache, targetIndex, kindOf(operator))
}

// Reconcile keeps the controller running while its spec works, its CRDs exist and its account has its permissions.
func (c *controller) Reconcile(ctx context.Context, r *request) result.Result {
	status := &r.Object.Status
	*status = v1alpha1.RemoteOperatorStatus{Status: status.Status, Health: v1alpha1.HealthNotStarted}
	res := c.ensureRunning(ctx, r)
	// A failed API request says nothing about the spec or the permissions, so it does not stop the controller.
	if res.Blocks() && res.Class != result.Fault {
		c.Forget(r.Key)
		return res
	}
	runner := c.directory.runner(r.Key.Name)
	if runner != nil {
		status.Health, status.LastError, status.Targets = runner.Report()
	}
	running := result.Ready(meta.Running, "Reconciles %s", kindOf(r.Object))
	return result.First(res, running.RequeueAfter(runningRecheck))
}

// ensureRunning blocks unless the directory has a controller for the object as it is now.
func (c *controller) ensureRunning(ctx context.Context, r *request) result.Result {
	oldest := slices.MinFunc(append(c.rivals(r.Object), r.Object), func(a, b *v1alpha1.RemoteOperator) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
	})
	if oldest.Name != r.Key.Name {
		return result.Stall(meta.TargetTaken,
			"The older RemoteOperator %s reconciles %s. Remove one of the two", oldest.Name, kindOf(oldest))
	}
	spec, problems := remote.Parse(r.Object)
	if len(problems) > 0 {
		return result.Stall(meta.InvalidSpec, "%v", problems)
	}
	kind := spec.Target.GroupVersionKind().GroupKind()
	running := c.directory.runner(r.Key.Name)
	if running != nil && running.Target() != kind {
		c.releaseTargets(ctx, r, running)
	}
	isCurrent := running != nil && running.Runs(r.Object)
	if isCurrent && !running.DueForCheck(runningRecheck) {
		return result.Result{}
	}

	access, res := c.checkAccess(ctx, r, spec)
	if isCurrent || res.Blocks() {
		return res
	}
	if r.NewGeneration() {
		for _, warning := range slices.Concat(spec.Warnings, access.Warnings) {
			r.Warn(meta.SpecAdvice, "%s", warning)
		}
	}
	enqueue := func() { c.enqueue(r.Key) }
	err := c.directory.replace(r.Key.Name, kind, func() (targetRunner, error) {
		return target.Start(ctx, c.cache.Lifetime(), r.Object, spec, access, c.settings, enqueue)
	})
	return result.Of(err)
}

// Finalize waits for the targets that are being deleted. It then removes its finalizers from the other targets,
// because no controller would be left to remove them later.
func (c *controller) Finalize(ctx context.Context, r *request) result.Result {
	res := c.ensureRunning(ctx, r)
	runner := c.directory.runner(r.Key.Name)
	switch {
	case res.Class == result.Fault:
		return res
	case res.Reason == meta.RightsMissing || res.Reason == meta.InvalidSpec:
		r.Warn(meta.TargetsInUse, "Finalizers that it set stay on its targets, because it cannot run: %s", res.Message)
	case res.Blocks(), runner == nil:
	case len(runner.Finalizing()) > 0:
		// Each of them has a deadline of its own.
		waiting := result.Expect(meta.TargetsInUse,
			"Waiting for the deletion of %s. Their conditions say what holds them", strings.Join(runner.Finalizing(), ", "))
		return waiting.RequeueAfter(waitingRecheck)
	default:
		c.releaseTargets(ctx, r, runner)
	}
	return result.Ready(meta.DeleteRequested, "Nothing holds the deletion")
}

func (c *controller) releaseTargets(ctx context.Context, r *request, runner targetRunner) {
	c.Forget(r.Key)
	if err := runner.Release(ctx); err != nil {
		r.Warn(meta.TargetsInUse, "Finalizers that it set stay on some targets: %v", err)
	}
}

// Forget stops the object's controller.
func (c *controller) Forget(key types.NamespacedName) { c.directory.stop(key.Name) }
