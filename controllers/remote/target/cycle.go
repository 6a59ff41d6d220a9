package target

import (
	"cmp"
	"context"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
	"github.com/restate-gitops/restate-operator/internal/reconciler"
	"github.com/restate-gitops/restate-operator/internal/reconciler/apply"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/remote"
)

// cycle is one pass of one target.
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

// A step ends the cycle with any outcome but Proceed.
type step func(context.Context) result.Result

func (r *Runner) begin(request *reconciler.Request[*Target]) *cycle {
	return &cycle{Request: request, Runner: r, memory: r.memoryOf(request.Object)}
}

// Reconcile runs one cycle.
func (r *Runner) Reconcile(ctx context.Context, request *reconciler.Request[*Target]) result.Result {
	c := r.begin(request)
	return c.run(ctx, c.checkGates, c.admit, c.cleanUp, c.mark, c.checkDenials, c.consult)
}

func (c *cycle) run(ctx context.Context, steps ...step) (outcome result.Result) {
	for _, next := range steps {
		outcome = next(ctx)
		if outcome.Class != result.Proceed {
			break
		}
	}
	if outcome.Class == result.Fault {
		return outcome
	}
	return outcome.RequeueAfter(c.spec.Reconcile.Resync.Duration)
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

// edit changes the target itself, if that changes anything.
func (c *cycle) edit(ctx context.Context, change func(*unstructured.Unstructured)) error {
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
		return result.Wait(meta.GateShut, "A preReconcile gate of RemoteOperator %s is shut", c.spec.Name)
	}
	return result.KeepStatus()
}

// admit mutates, and validates the result. A denial stops the cycle only after cleanup has had its turn.
func (c *cycle) admit(ctx context.Context) result.Result {
	judged := c.scope()
	changes, err := c.spec.Admission.Mutate(judged)
	if err != nil {
		return c.fail(err, nil)
	}
	err = c.edit(ctx, func(object *unstructured.Unstructured) {
		for _, change := range changes {
			change.Apply(object.Object)
		}
	})
	if err != nil {
		return c.fail(err, nil)
	}
	if first := c.spec.Admission.Mutation.MutateFirst; len(changes) > 0 && (first == nil || *first) {
		judged = c.scope()
	}

	var warnings []string
	if c.denials, warnings, err = c.spec.Admission.Validate(judged); err != nil {
		return c.fail(err, nil)
	}
	verdict := func(conditionType string, messages []string, violated, passed meta.Reason) {
		reason := passed
		if len(messages) > 0 {
			reason = violated
		}
		message := brief(strings.Join(messages, "; "))
		kube.SetCondition(c.Object, kube.Condition{Type: conditionType, Holds: len(messages) > 0, Reason: reason, Message: message}, c.Now)
	}
	verdict(meta.ValidationFailedCondition, c.denials, meta.DenyRuleViolation, meta.ValidationPassed)
	verdict(meta.ValidationWarningCondition, warnings, meta.WarnRuleViolation, meta.NoWarnings)
	return result.Result{}
}

func (c *cycle) checkDenials(context.Context) result.Result {
	if len(c.denials) == 0 {
		return result.Result{}
	}
	return c.fail(result.Invalid(meta.ReconcileError, "%s", strings.Join(c.denials, "; ")), nil)
}

// cleanUp deletes a target once the conditions of runtime.cleanup have held for its delay. The server is not called meanwhile.
func (c *cycle) cleanUp(ctx context.Context) result.Result {
	rule := c.spec.Runtime.Cleanup
	due, err := rule.Holds(c.scope())
	if err != nil {
		return c.fail(err, nil)
	}
	if !due || !rule.IsSet() {
		return c.check(c.noteCleanup(ctx, ""))
	}
	since, err := time.Parse(time.RFC3339, c.Object.GetAnnotations()[remote.CleanupAnnotation])
	if err != nil {
		// An unreadable stamp starts the clock again.
		since = c.Now
	}
	if left := since.Add(rule.DeleteAfter.Duration).Sub(c.Now); left > 0 {
		err := c.noteCleanup(ctx, since.UTC().Format(time.RFC3339))
		return result.First(c.check(err), result.KeepStatus().RequeueAfter(left))
	}
	err = c.edit(ctx, func(object *unstructured.Unstructured) {
		unstructured.RemoveNestedField(object.Object, "metadata", "labels", remote.DeletionProtectionLabel)
	})
	if err != nil {
		return c.fail(err, nil)
	}
	// The conditions were judged on this very state of it.
	err = c.Writer.DeleteUnchanged(ctx, c.Object, metav1.DeletePropagationForeground)
	return result.First(c.check(err), result.KeepStatus())
}

func (c *cycle) noteCleanup(ctx context.Context, since string) error {
	return c.edit(ctx, func(object *unstructured.Unstructured) { kube.SetAnnotation(object, remote.CleanupAnnotation, since) })
}

// since returns the time that an object was first managed, which never changes.
func (c *cycle) since(live metav1.Object) string {
	if live != nil && live.GetAnnotations()[remote.ManagedSinceAnnotation] != "" {
		return live.GetAnnotations()[remote.ManagedSinceAnnotation]
	}
	return c.Now.UTC().Format(time.RFC3339)
}

func (c *cycle) mark(ctx context.Context) result.Result {
	err := c.edit(ctx, func(object *unstructured.Unstructured) {
		object.SetLabels(inherit.Merge(object.GetLabels(), map[string]string{remote.ManagedLabel: "true"}))
		kube.SetAnnotation(object, remote.ManagedSinceAnnotation, c.since(object))
		// A target that is another's child has that one's mark.
		if len(object.GetOwnerReferences()) == 0 || object.GetAnnotations()[remote.ManagedByAnnotation] == "" {
			kube.SetAnnotation(object, remote.ManagedByAnnotation, c.spec.ManagedBy)
		}
	})
	return c.check(err)
}

// consult calls the server, and carries out its reply.
func (c *cycle) consult(ctx context.Context) result.Result {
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
	if err := c.applyAll(ctx, reply.Resources, failure == nil && !got.outdated); err != nil {
		return c.fail(err, nil)
	}
	switch {
	case got.outdated:
		c.Object.patch = reply.Status
		return result.Wait(meta.HandlerRunning, "The handler has answered for an earlier generation, and is called again").Requeue()
	case failure != nil && c.server.StatusOnError:
		return c.fail(failure, reply.Status)
	case failure != nil:
		return c.fail(failure, nil)
	}
	c.requeued = reply.Result == remote.Requeue
	if c.requeued && c.finalizing {
		// Even with no delay it is no ok, and nothing else may come to wake the deletion.
		after = cmp.Or(after, time.Second)
	}
	return c.succeed(reply.Status, after)
}
