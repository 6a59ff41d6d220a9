package target

import (
	"cmp"
	"context"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
	"github.com/restate-gitops/restate-operator/internal/reconciler"
	"github.com/restate-gitops/restate-operator/internal/reconciler/apply"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/remote"
)

// cycle is one reconcile of one target. docs/remote-protocol.md describes its steps.
type cycle struct {
	*reconciler.Request[*Target]
	*Runner
	memory *memory
	// finalizing is true if a deletion waits for the server's ok.
	finalizing bool
	// denials are the messages of the validation rules that deny the target.
	denials []string
	// requeued is true if the server has asked for another call.
	requeued bool
}

// step is one part of a cycle. Any result but Proceed ends the cycle.
type step func(context.Context) result.Result

func (r *Runner) begin(request *reconciler.Request[*Target]) *cycle {
	return &cycle{Request: request, Runner: r, memory: r.memoryOf(request.Object)}
}

// Reconcile runs one cycle.
func (r *Runner) Reconcile(ctx context.Context, request *reconciler.Request[*Target]) result.Result {
	c := r.begin(request)
	return c.run(ctx, c.checkGates, c.admit, c.cleanUp, c.mark, c.checkDenials, c.callServer)
}

func (c *cycle) run(ctx context.Context, steps ...step) (res result.Result) {
	for _, next := range steps {
		res = next(ctx)
		if res.Class != result.Proceed {
			break
		}
	}
	if res.Class == result.Fault {
		return res
	}
	return res.RequeueAfter(c.spec.Reconcile.Resync.Duration)
}

func (c *cycle) scope() remote.Scope {
	scope := c.spec.Scope(c.Object.Object, c.settings.Process, c.Now)
	scope.Others = func(visit func(map[string]any) bool) {
		for _, other := range c.all() {
			if other.GetUID() != c.Object.GetUID() && !visit(other.(*unstructured.Unstructured).Object) {
				return
			}
		}
	}
	return scope
}

// patchLocked patches the target with an optimistic lock. It sends nothing if change changes nothing.
func (c *cycle) patchLocked(ctx context.Context, change func(*unstructured.Unstructured)) error {
	edited, err := apply.PatchLocked(ctx, c.Writer, c.Object.Unstructured, change)
	if err == nil {
		c.Object.Unstructured = edited
	}
	return err
}

func (c *cycle) checkGates(context.Context) result.Result {
	gates, scope := c.spec.PreReconcile, c.scope()
	switch {
	case gates.EnqueueGate.Open(scope) && gates.ReconcileGate.Open(scope):
		return result.Result{}
	case c.NewGeneration():
		return result.Expect(meta.GateShut,
			"A preReconcile gate of RemoteOperator %s is shut. The object is reconciled once its conditions hold", c.spec.Name)
	}
	return result.KeepStatus()
}

// admit applies the mutation rules, and then the validation rules. It only records a denial, which checkDenials
// acts on later, so that a denied target is still cleaned up.
func (c *cycle) admit(ctx context.Context) result.Result {
	scope := c.scope()
	changes, err := c.spec.Admission.Mutate(scope)
	if err != nil {
		return c.fail(err, nil)
	}
	err = c.patchLocked(ctx, func(object *unstructured.Unstructured) {
		for _, change := range changes {
			change.Apply(object.Object)
		}
	})
	if err != nil {
		return c.fail(err, nil)
	}
	mutateFirst := ptr.Deref(c.spec.Admission.Mutation.MutateFirst, true)
	if len(changes) > 0 && mutateFirst {
		scope = c.scope()
	}

	var warnings []string
	c.denials, warnings, err = c.spec.Admission.Validate(scope)
	if err != nil {
		return c.fail(err, nil)
	}
	setCondition := func(conditionType string, messages []string, violated, passed meta.Reason) {
		reason := passed
		if len(messages) > 0 {
			reason = violated
		}
		kube.SetCondition(c.Object, kube.Condition{
			Type:    conditionType,
			Holds:   len(messages) > 0,
			Reason:  reason,
			Message: brief(strings.Join(messages, "; ")),
		}, c.Now)
	}
	setCondition(meta.ValidationFailedCondition, c.denials, meta.DenyRuleViolation, meta.ValidationPassed)
	setCondition(meta.ValidationWarningCondition, warnings, meta.WarnRuleViolation, meta.NoWarnings)
	return result.Result{}
}

func (c *cycle) checkDenials(context.Context) result.Result {
	if len(c.denials) == 0 {
		return result.Result{}
	}
	return c.fail(result.Invalid(meta.ReconcileError, "%s", strings.Join(c.denials, "; ")), nil)
}

// cleanUp deletes a target once the conditions of runtime.cleanup have held for its delay. The server is not
// called during that delay.
func (c *cycle) cleanUp(ctx context.Context) result.Result {
	rule := c.spec.Runtime.Cleanup
	due, err := rule.Holds(c.scope())
	if err != nil {
		return c.fail(err, nil)
	}
	if !due || !rule.IsSet() {
		return c.check(c.saveCleanupStart(ctx, ""))
	}
	since, err := time.Parse(time.RFC3339, c.Object.GetAnnotations()[remote.CleanupAnnotation])
	if err != nil {
		// The annotation is missing or unreadable, so the delay starts now.
		since = c.Now
	}
	left := since.Add(rule.DeleteAfter.Duration).Sub(c.Now)
	if left > 0 {
		err := c.saveCleanupStart(ctx, since.UTC().Format(time.RFC3339))
		return result.First(c.check(err), result.KeepStatus().RequeueAfter(left))
	}
	err = c.patchLocked(ctx, func(object *unstructured.Unstructured) {
		unstructured.RemoveNestedField(object.Object, "metadata", "labels", remote.DeletionProtectionLabel)
	})
	if err != nil {
		return c.fail(err, nil)
	}
	// The conditions were evaluated on this resourceVersion, so a target that has changed since must not be deleted.
	err = c.Writer.DeleteUnchanged(ctx, c.Object, metav1.DeletePropagationForeground)
	return result.First(c.check(err), result.KeepStatus())
}

func (c *cycle) saveCleanupStart(ctx context.Context, since string) error {
	return c.patchLocked(ctx, func(object *unstructured.Unstructured) {
		kube.SetAnnotation(object, remote.CleanupAnnotation, since)
	})
}

// managedSince returns the time that an object was first managed, which never changes.
func (c *cycle) managedSince(live metav1.Object) string {
	if live != nil && live.GetAnnotations()[remote.ManagedSinceAnnotation] != "" {
		return live.GetAnnotations()[remote.ManagedSinceAnnotation]
	}
	return c.Now.UTC().Format(time.RFC3339)
}

// mark gives the target the label and the annotations that Orkestra puts on what it manages.
func (c *cycle) mark(ctx context.Context) result.Result {
	err := c.patchLocked(ctx, func(object *unstructured.Unstructured) {
		object.SetLabels(inherit.Merge(object.GetLabels(), map[string]string{remote.ManagedLabel: "true"}))
		kube.SetAnnotation(object, remote.ManagedSinceAnnotation, c.managedSince(object))
		// A target that is the child of another keeps its parent's annotation, or the two would overwrite each other.
		if len(object.GetOwnerReferences()) == 0 || object.GetAnnotations()[remote.ManagedByAnnotation] == "" {
			kube.SetAnnotation(object, remote.ManagedByAnnotation, c.spec.ManagedBy)
		}
	})
	return c.check(err)
}

// callServer calls the server, and carries out its reply.
func (c *cycle) callServer(ctx context.Context) result.Result {
	if c.server == nil {
		return c.succeed(nil, 0)
	}
	request, err := c.server.Request(c.scope(), c.Object.Unstructured, c.ownedChildren())
	if err != nil {
		return c.fail(err, nil)
	}
	request.Finalizing = c.finalizing
	ask := c.call
	if c.server.Restate != nil {
		ask = c.callDurably
	}
	got, err := ask(ctx, request)
	if err != nil {
		return c.fail(err, nil)
	}
	if got.pending.Class != result.Proceed {
		return got.pending
	}

	reply, err := remote.ParseReply(got.body)
	if err != nil {
		return c.fail(err, nil)
	}
	after, failure := reply.Verdict()
	isComplete := failure == nil && !got.outdated
	if err := c.applyAll(ctx, reply.Resources, isComplete); err != nil {
		return c.fail(err, nil)
	}
	switch {
	case got.outdated:
		c.Object.patch = reply.Status
		waiting := result.Wait(meta.HandlerRunning, "The handler has answered for an earlier generation, and is called again")
		return waiting.Requeue()
	case failure != nil && c.server.StatusOnError:
		return c.fail(failure, reply.Status)
	case failure != nil:
		return c.fail(failure, nil)
	}
	c.requeued = reply.Result == remote.Requeue
	if c.requeued && c.finalizing {
		// A requeue without a delay still holds the deletion, and no event may come to enqueue the target again.
		after = cmp.Or(after, time.Second)
	}
	return c.succeed(reply.Status, after)
}
