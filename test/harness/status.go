//go:build linux

package harness

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"github.com/fluxcd/pkg/runtime/conditions"
	"github.com/fluxcd/pkg/runtime/conditions/check"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
)

// The verdicts of kstatus, which Flux and Helm wait on.
const (
	Current     = status.CurrentStatus
	InProgress  = status.InProgressStatus
	Failed      = status.FailedStatus
	Terminating = status.TerminatingStatus
)

// Verdict returns what kstatus makes of an object.
func (w *World) Verdict(object client.Object) status.Status {
	w.Helper()
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	w.Must(err)
	result, err := status.Compute(&unstructured.Unstructured{Object: content})
	w.Must(err)
	return result.Status
}

// AwaitStatus waits until kstatus gives a verdict and Ready has a reason, at the object's generation.
// It then holds the status to Flux's rules, and returns Ready's message.
func (w *World) AwaitStatus(object conditions.Getter, verdict status.Status, reason meta.Reason) string {
	w.Helper()
	key := client.ObjectKeyFromObject(object)
	w.Eventually(func() error {
		reflect.ValueOf(object).Elem().SetZero()
		if err := Bed.Client.Get(w.Context(), key, object); err != nil {
			return err
		}
		ready := conditions.Get(object, meta.ReadyCondition)
		if ready == nil || ready.Reason != string(reason) || ready.ObservedGeneration != object.GetGeneration() || w.Verdict(object) != verdict {
			return fmt.Errorf("%s is %s at generation %d with %+v, and not %s with %s", key, w.Verdict(object), object.GetGeneration(), ready, verdict, reason)
		}
		return nil
	})
	rules := &check.Conditions{NegativePolarity: []string{meta.StalledCondition, meta.ReconcilingCondition}}
	checker := check.NewChecker(Bed.Client, rules)
	// It is to judge the very state that was awaited, and not a later one.
	checker.DisableFetch = true
	w.Must(errors.Join(checker.Check(w.Context(), object)))
	return conditions.GetMessage(object, meta.ReadyCondition)
}
