package target

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/reconciler"
	"github.com/restate-gitops/restate-operator/internal/remote"
)

// Target is an object of any kind, with the part of its status that the reconciler keeps.
type Target struct {
	*unstructured.Unstructured
	common meta.Status
	// status is the stored status, with whatever its schema has pruned from our last write.
	status map[string]any
	// patch is what this reconcile adds to status.
	patch map[string]any
	// endsCall is true if this reconcile has the result of a durable call, whose saved key can then be removed.
	endsCall bool
}

// ownConditions are those that the reconciler keeps. Any other stays as its writer left it.
var ownConditions = []string{
	meta.ReadyCondition, meta.ReconcilingCondition, meta.StalledCondition,
	meta.ValidationFailedCondition, meta.ValidationWarningCondition,
}

// DeepCopyObject copies a target.
func (t *Target) DeepCopyObject() runtime.Object {
	return &Target{Unstructured: t.DeepCopy(), common: *t.common.DeepCopy(), status: t.status}
}

// CommonStatus returns the part of status that all kinds share.
func (t *Target) CommonStatus() *meta.Status { return &t.common }

// GetConditions returns the reconciler's conditions.
func (t *Target) GetConditions() []metav1.Condition { return t.common.Conditions }

// SetConditions replaces the reconciler's conditions.
func (t *Target) SetConditions(conditions []metav1.Condition) { t.common.Conditions = conditions }

// memory is what the runner keeps between the reconciles of a target. Losing it is harmless.
type memory struct {
	uid types.UID
	// pruned is set if the CRD's schema dropped part of the last status that was written. Without it, each
	// reconcile would send that part again.
	pruned atomic.Pointer[prunedStatus]
	// notices are the events of the last cycle, or nil before the first.
	notices []remote.Notice
	durable durable
}

type prunedStatus struct{ sent, kept map[string]any }

func (r *Runner) memoryOf(object client.Object) *memory {
	key, fresh := client.ObjectKeyFromObject(object), &memory{uid: object.GetUID()}
	stored, known := r.memories.LoadOrStore(key, fresh)
	if !known {
		r.health.recount()
	}
	if stored.(*memory).uid != object.GetUID() {
		r.Forget(key)
		return r.memoryOf(object)
	}
	return stored.(*memory)
}

// Forget drops what is remembered of a target. A durable call keeps running in Restate, and the runner attaches
// to it again if the target returns.
func (r *Runner) Forget(key types.NamespacedName) {
	r.memories.Delete(key)
	r.secrets.Release(key)
	r.health.forget(key)
	r.health.recount()
}

// Load reads the reconciler's part of a target's status. A field of an unexpected type counts as absent.
func (r *Runner) Load(cached client.Object) *Target {
	t := &Target{Unstructured: cached.(*unstructured.Unstructured)}
	t.status, _ = t.Object["status"].(map[string]any)
	pruned := r.prunedStatusOf(cached)
	if pruned != nil && reflect.DeepEqual(pruned.kept, t.status) {
		t.status = pruned.sent
	}
	t.common.ObservedGeneration, _ = t.status["observedGeneration"].(int64)
	t.common.LastHandledReconcileAt, _ = t.status["lastHandledReconcileAt"].(string)
	state, _ := t.status["reconciliation"].(string)
	t.common.Reconciliation = meta.Reconciliation(state)
	for _, fields := range conditionsIn(t.status) {
		var condition metav1.Condition
		err := runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &condition)
		if err == nil && slices.Contains(ownConditions, condition.Type) {
			t.common.Conditions = append(t.common.Conditions, condition)
		}
	}
	return t
}

// prunedStatusOf returns nil unless the schema has pruned the last status written to this very object.
func (r *Runner) prunedStatusOf(object client.Object) *prunedStatus {
	stored, known := r.memories.Load(client.ObjectKeyFromObject(object))
	if !known || stored.(*memory).uid != object.GetUID() {
		return nil
	}
	return stored.(*memory).pruned.Load()
}

func conditionsIn(status map[string]any) (all []map[string]any) {
	items, _ := status["conditions"].([]any)
	for _, item := range items {
		if fields, isMap := item.(map[string]any); isMap {
			all = append(all, fields)
		}
	}
	return all
}

func isOwn(condition map[string]any) bool {
	conditionType, _ := condition["type"].(string)
	return slices.Contains(ownConditions, conditionType)
}

// WriteStatus sends the difference as a merge patch, so that it undoes nobody else's write.
func (r *Runner) WriteStatus(ctx context.Context, request *reconciler.Request[*Target]) error {
	t, remembered := request.Object, r.memoryOf(request.Object)
	wanted, difference, err := t.statusChange(request.Now)
	if err != nil {
		return err
	}
	if string(difference) != "{}" {
		written := t.Unstructured
		if r.access.HasStatus {
			if written, err = request.Writer.PatchStatus(ctx, t, difference); err != nil {
				return err
			}
		}
		var pruned *prunedStatus
		kept, _ := written.Object["status"].(map[string]any)
		if !reflect.DeepEqual(kept, wanted) {
			pruned = &prunedStatus{sent: wanted, kept: kept}
		}
		remembered.pruned.Store(pruned)
	}
	if t.endsCall {
		return r.removeCallKey(ctx, request)
	}
	return nil
}

// statusChange returns status as this reconcile leaves it, and the merge patch that leads there.
func (t *Target) statusChange(now time.Time) (wanted map[string]any, difference []byte, err error) {
	common := t.common
	// The kind is someone else's, and may have a field of this name.
	common.State = ""
	if common.Reconciliation == meta.ReconciliationActive && t.status["reconciliation"] == nil {
		// Most schemas lack the field, so it appears only with the first suspension.
		common.Reconciliation = ""
	}
	patch, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&common)
	if err != nil {
		return nil, nil, err
	}
	others := mergeConditions(conditionsIn(t.status), conditionsIn(t.patch), now)
	conditions := append(conditionsIn(patch), others...)
	maps.Copy(patch, t.patch)
	delete(patch, "conditions")
	if len(conditions) > 0 {
		patch["conditions"] = inStoredOrder(conditions, conditionsIn(t.status))
	}

	stored := map[string]any{}
	maps.Copy(stored, t.status)
	before, beforeErr := json.Marshal(stored)
	change, changeErr := json.Marshal(patch)
	after, err := jsonpatch.MergePatch(before, change)
	if err := errors.Join(beforeErr, changeErr, err); err != nil {
		return nil, nil, err
	}
	difference, err = jsonpatch.CreateMergePatch(before, after)
	err = errors.Join(err, utiljson.Unmarshal(after, &wanted))
	return wanted, difference, err
}

// mergeConditions lays the server's conditions over the stored ones by type, and leaves out the reconciler's.
// lastTransitionTime changes only with a condition's status, even if the server sends a new time in each reply.
func mergeConditions(stored, servers []map[string]any, now time.Time) []map[string]any {
	merged := slices.DeleteFunc(slices.Clone(stored), isOwn)
	for _, condition := range slices.DeleteFunc(slices.Clone(servers), isOwn) {
		condition = maps.Clone(condition)
		at := indexOf(merged, condition)
		switch {
		case at < 0:
			at, merged = len(merged), append(merged, nil)
		case reflect.DeepEqual(merged[at]["status"], condition["status"]):
			condition["lastTransitionTime"] = merged[at]["lastTransitionTime"]
		}
		if condition["lastTransitionTime"] == nil {
			condition["lastTransitionTime"] = now.UTC().Format(time.RFC3339)
		}
		merged[at] = condition
	}
	return merged
}

func indexOf(conditions []map[string]any, like map[string]any) int {
	return slices.IndexFunc(conditions, func(other map[string]any) bool {
		return reflect.DeepEqual(other["type"], like["type"])
	})
}

// inStoredOrder sorts conditions as they are stored, so that a different order alone causes no write. New
// conditions come last.
func inStoredOrder(conditions, stored []map[string]any) []map[string]any {
	place := func(condition map[string]any) int {
		return (indexOf(stored, condition) + len(stored) + 1) % (len(stored) + 1)
	}
	slices.SortStableFunc(conditions, func(a, b map[string]any) int { return place(a) - place(b) })
	return conditions
}
