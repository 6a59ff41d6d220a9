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
	"github.com/restate-gitops/restate-operator/internal/frame"
	"github.com/restate-gitops/restate-operator/internal/metrics"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/remote"
	"github.com/restate-gitops/restate-operator/internal/watch"
)

// +kubebuilder:rbac:roleName=remote-global,groups=operator.restate.dev,resources=remoteoperators,verbs=get;list;watch;patch
// +kubebuilder:rbac:roleName=remote-global,groups=operator.restate.dev,resources=remoteoperators/status,verbs=patch

const (
	targetIndex = "target"
	// Neither CRDs nor roles are watched. waitingRecheck looks for them to appear, and runningRecheck for them to go.
	waitingRecheck = 3 * time.Second
	runningRecheck = time.Minute
)

type controller struct {
	process   *frame.Process
	settings  target.Settings
	directory *Directory
	cache     *watch.Cache
	wake      func(types.NamespacedName)
}

type pass = frame.Pass[*v1alpha1.RemoteOperator]

// Start runs the controller until ctx ends.
func Start(ctx context.Context, process *frame.Process, directory *Directory, settings target.Settings) error {
	f := frame.New(ctx, process, &v1alpha1.RemoteOperator{}, v1alpha1.RemoteFinalizer)
	c := &controller{process: process, settings: settings, directory: directory, cache: f.Cache, wake: f.Wake}
	metrics.OnScrape(ctx, directory.collect)
	return f.Start(ctx, c, watch.Source{
		Indexes: map[string]func(client.Object) []string{targetIndex: func(o client.Object) []string { return []string{kindOf(o)} }},
		Concerns: func(changed client.Object) (keys []types.NamespacedName) {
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

// rivals returns all RemoteOperators for one's kind.
func (c *controller) rivals(operator client.Object) []*v1alpha1.RemoteOperator {
	return watch.Find[v1alpha1.RemoteOperator](c.cache, targetIndex, kindOf(operator))
}

// Reconcile keeps the controller running while its spec works, its CRDs exist and its account has its rights.
func (c *controller) Reconcile(ctx context.Context, p *pass) (outcome.Outcome, error) {
	p.Object.Status = v1alpha1.RemoteOperatorStatus{Status: p.Object.Status.Status, Health: v1alpha1.HealthNotStarted}
	runner, objection, err := c.run(ctx, p)
	if objection.Objects() {
		c.Forget(p.Key)
		return objection, nil
	}
	if runner = cmp.Or(runner, c.directory.runner(p.Key.Name)); runner != nil {
		p.Object.Status.Health, p.Object.Status.LastError, p.Object.Status.Targets = runner.Report()
	}
	return outcome.Finish(meta.Running, "Reconciles %s", kindOf(p.Object)).Within(runningRecheck), err
}

// run returns the running controller. An error leaves one that runs as it is.
func (c *controller) run(ctx context.Context, p *pass) (*target.Runner, outcome.Outcome, error) {
	oldest := slices.MinFunc(append(c.rivals(p.Object), p.Object), func(a, b *v1alpha1.RemoteOperator) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), strings.Compare(a.Name, b.Name))
	})
	if oldest.Name != p.Key.Name {
		return nil, outcome.Stall(meta.TargetTaken, "The older RemoteOperator %s reconciles %s. Remove one of the two", oldest.Name, kindOf(oldest)), nil
	}
	spec, problems := remote.Parse(p.Object)
	if len(problems) > 0 {
		return nil, outcome.Stall(meta.InvalidSpec, "%v", problems), nil
	}
	running := c.directory.runner(p.Key.Name)
	if running != nil && running.Target() != spec.Target.GroupVersionKind().GroupKind() {
		c.releaseTargets(ctx, p, running)
	}
	current := running != nil && running.Runs(p.Object)
	if current && !running.DueForCheck(runningRecheck) {
		return running, outcome.Outcome{}, nil
	}

	access, objection, err := c.grant(ctx, p, spec)
	if current || objection.Objects() || err != nil {
		return running, objection, err
	}
	if p.NewGeneration() {
		for _, warning := range slices.Concat(spec.Warnings, access.Warnings) {
			p.Warn(meta.SpecAdvice, "%s", warning)
		}
	}
	running, err = c.directory.replace(p.Key.Name, spec.Target.GroupVersionKind().GroupKind(), func() (*target.Runner, error) {
		return target.Start(ctx, c.cache.Lifetime(), p.Object, spec, access, c.settings, func() { c.wake(p.Key) })
	})
	return running, outcome.Outcome{}, err
}

// Finalize lets the targets that are being deleted finish, and frees the others, whose deletion nothing could finish later.
func (c *controller) Finalize(ctx context.Context, p *pass) (outcome.Outcome, error) {
	runner, objection, err := c.run(ctx, p)
	switch {
	case err != nil:
		return outcome.Outcome{}, err
	case objection.Reason == meta.RightsMissing || objection.Reason == meta.InvalidSpec:
		p.Warn(meta.TargetsInUse, "Finalizers that it set stay on its targets, because it cannot run: %s", objection.Message)
	case objection.Objects():
	case len(runner.Finalizing()) > 0:
		return outcome.Wait(meta.TargetsInUse, "Waiting for the deletion of %s", strings.Join(runner.Finalizing(), ", ")).Within(waitingRecheck), nil
	default:
		c.releaseTargets(ctx, p, runner)
	}
	return outcome.Finish(meta.DeleteRequested, "Nothing holds the deletion"), nil
}

func (c *controller) releaseTargets(ctx context.Context, p *pass, runner *target.Runner) {
	c.Forget(p.Key)
	if err := runner.Release(ctx); err != nil {
		p.Warn(meta.TargetsInUse, "Finalizers that it set stay on some targets: %v", err)
	}
}

// Forget stops the object's controller.
func (c *controller) Forget(key types.NamespacedName) { c.directory.stop(key.Name) }
