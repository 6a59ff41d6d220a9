package target

import (
	"cmp"
	"context"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/apply"
	"github.com/restate-gitops/restate-operator/internal/frame"
	"github.com/restate-gitops/restate-operator/internal/inherit"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/remote"
)

// cycle is one pass of one target.
type cycle struct {
	*frame.Pass[*Target]
	*Runner
	memory *memory
	// finalizing is true if a deletion waits for the server's ok.
	finalizing bool
	// denials are the messages of the validation rules that deny the target.
	denials []string
	// requeued is true if the server has asked for another call.
	requeued bool
}

// A step ends the cycle with any outcome but Proceed, or with an error.
type step func(context.Context) (outcome.Outcome, error)

func (r *Runner) begin(pass *frame.Pass[*Target]) *cycle {
	return &cycle{Pass: pass, Runner: r, memory: r.memoryOf(pass.Object)}
}

// Reconcile runs one cycle.
func (r *Runner) Reconcile(ctx context.Context, pass *frame.Pass[*Target]) (outcome.Outcome, error) {
	c := r.begin(pass)
	return c.run(ctx, c.checkGates, c.admit, c.cleanUp, c.mark, c.checkDenials, c.consult), nil
}

func (c *cycle) run(ctx context.Context, steps ...step) (result outcome.Outcome) {
	for _, next := range steps {
		var err error
		if result, err = next(ctx); err != nil {
			result = c.fail(err, nil)
		}
		if result.Class != outcome.Proceed {
			break
		}
	}
	if result.Class == outcome.Fault {
		return result
	}
	return result.Within(c.spec.Reconcile.Resync.Duration)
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
	edited, err := apply.Edit(ctx, c.Writer, c.Object.Unstructured, change)
	if err == nil {
		c.Object.Unstructured = edited
	}
	return err
}

func (c *cycle) checkGates(context.Context) (outcome.Outcome, error) {
	gates, scope := c.spec.PreReconcile, c.scope()
	switch {
	case gates.EnqueueGate.Open(scope) && gates.ReconcileGate.Open(scope):
		return outcome.Outcome{}, nil
	case c.NewGeneration():
		return outcome.Wait(meta.GateShut, "A preReconcile gate of RemoteOperator %s is shut", c.spec.Name), nil
	}
	return outcome.Defer(), nil
}

// admit mutates, and validates the result. A denial stops the cycle only after cleanup has had its turn.
func (c *cycle) admit(ctx context.Context) (outcome.Outcome, error) {
	judged := c.scope()
	changes, err := c.spec.Admission.Mutate(judged)
	if err != nil {
		return outcome.Outcome{}, err
	}
	err = c.edit(ctx, func(object *unstructured.Unstructured) {
		for _, change := range changes {
			change.Apply(object.Object)
		}
	})
	if err != nil {
		return outcome.Outcome{}, err
	}
	if first := c.spec.Admission.Mutation.MutateFirst; len(changes) > 0 && (first == nil || *first) {
		judged = c.scope()
	}

	var warnings []string
	if c.denials, warnings, err = c.spec.Admission.Validate(judged); err != nil {
		return outcome.Outcome{}, err
	}
	verdict := func(conditionType string, messages []string, violated, passed meta.Reason) {
		reason := passed
		if len(messages) > 0 {
			reason = violated
		}
		frame.SetCondition(c.Object, conditionType, len(messages) > 0, reason, brief(strings.Join(messages, "; ")))
	}
	verdict(meta.ValidationFailedCondition, c.denials, meta.DenyRuleViolation, meta.ValidationPassed)
	verdict(meta.ValidationWarningCondition, warnings, meta.WarnRuleViolation, meta.NoWarnings)
	return outcome.Outcome{}, nil
}

func (c *cycle) checkDenials(context.Context) (outcome.Outcome, error) {
	if len(c.denials) == 0 {
		return outcome.Outcome{}, nil
	}
	return outcome.Outcome{}, outcome.Stall(meta.ReconcileError, "%s", strings.Join(c.denials, "; ")).Err()
}

// cleanUp deletes a target once the conditions of runtime.cleanup have held for its delay. The server is not called meanwhile.
func (c *cycle) cleanUp(ctx context.Context) (outcome.Outcome, error) {
	rule := c.spec.Runtime.Cleanup
	due, err := rule.Holds(c.scope())
	if err != nil {
		return outcome.Outcome{}, err
	}
	if !due || !rule.IsSet() {
		return outcome.Outcome{}, c.edit(ctx, func(object *unstructured.Unstructured) { apply.SetAnnotation(object, remote.CleanupAnnotation, "") })
	}
	since, err := time.Parse(time.RFC3339, c.Object.GetAnnotations()[remote.CleanupAnnotation])
	if err != nil {
		// An unreadable stamp starts the clock again.
		since = c.Now
	}
	if left := since.Add(rule.DeleteAfter.Duration).Sub(c.Now); left > 0 {
		return outcome.Defer().Within(left), c.edit(ctx, func(object *unstructured.Unstructured) {
			apply.SetAnnotation(object, remote.CleanupAnnotation, since.UTC().Format(time.RFC3339))
		})
	}
	err = c.edit(ctx, func(object *unstructured.Unstructured) {
		unstructured.RemoveNestedField(object.Object, "metadata", "labels", remote.DeletionProtectionLabel)
	})
	if err != nil {
		return outcome.Outcome{}, err
	}
	// The conditions were judged on this very state of it.
	return outcome.Defer(), c.Writer.DeleteUnchanged(ctx, c.Object, metav1.DeletePropagationForeground)
}

// since returns the time that an object was first managed, which never changes.
func (c *cycle) since(live metav1.Object) string {
	if live != nil && live.GetAnnotations()[remote.ManagedSinceAnnotation] != "" {
		return live.GetAnnotations()[remote.ManagedSinceAnnotation]
	}
	return c.Now.UTC().Format(time.RFC3339)
}

func (c *cycle) mark(ctx context.Context) (outcome.Outcome, error) {
	return outcome.Outcome{}, c.edit(ctx, func(object *unstructured.Unstructured) {
		object.SetLabels(inherit.Merge(object.GetLabels(), map[string]string{remote.ManagedLabel: "true"}))
		apply.SetAnnotation(object, remote.ManagedSinceAnnotation, c.since(object))
		// A target that is another's child has that one's mark.
		if len(object.GetOwnerReferences()) == 0 || object.GetAnnotations()[remote.ManagedByAnnotation] == "" {
			apply.SetAnnotation(object, remote.ManagedByAnnotation, c.spec.ManagedBy)
		}
	})
}

// consult calls the server, and carries out its reply.
func (c *cycle) consult(ctx context.Context) (outcome.Outcome, error) {
	if c.server == nil {
		return c.succeed(nil, 0), nil
	}
	request, err := c.server.Request(c.scope(), c.Object.Unstructured, c.ownedChildren())
	if err != nil {
		return outcome.Outcome{}, err
	}
	request.Finalizing = c.finalizing
	ask := c.call
	if c.server.Restate != nil {
		ask = c.callDurably
	}
	got, err := ask(ctx, request)
	if err != nil || got.pending.Class != outcome.Proceed {
		return got.pending, err
	}

	reply, err := remote.ParseReply(got.body)
	if err != nil {
		return outcome.Outcome{}, err
	}
	after, failure := reply.Verdict()
	if err := c.applyAll(ctx, reply.Resources, failure == nil && !got.outdated); err != nil {
		return outcome.Outcome{}, err
	}
	switch {
	case got.outdated:
		c.Object.patch = reply.Status
		return outcome.Wait(meta.HandlerRunning, "The handler has answered for an earlier generation, and is called again").Within(time.Millisecond), nil
	case failure != nil && c.server.StatusOnError:
		return c.fail(failure, reply.Status), nil
	case failure != nil:
		return outcome.Outcome{}, failure
	}
	if c.requeued = reply.Result == remote.Requeue; c.requeued && c.finalizing {
		// Even with no delay it is no ok, and nothing else may come to wake the deletion.
		after = cmp.Or(after, time.Second)
	}
	return c.succeed(reply.Status, after), nil
}
