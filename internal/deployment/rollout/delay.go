package rollout

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
)

// annotationTime is how the Rust operator writes times in annotations.
const annotationTime = "2006-01-02T15:04:05.999999999-07:00"

// RemoveAt returns the end of a version's drain delay, or zero if that has not begun.
//
// The time is in an annotation of the workload, where the Rust operator has it too and a person may edit
// it. It moves with drainDelaySeconds. The record has the beginning of the delay as well, for a workload
// that is gone, or that admission lets nobody annotate.
func RemoveAt(v Version, delay time.Duration, now time.Time) time.Time {
	annotated := annotatedRemoveAt(v.Workload)
	if annotated.IsZero() {
		if since := v.Record.Status.IdleSince; since != nil {
			return since.Add(delay)
		}
		return time.Time{}
	}
	if v.State() == v1beta1.VersionRetired {
		return annotated
	}
	annotatedDelay, err := time.ParseDuration(v.Workload.GetAnnotations()[meta.DrainDelayAnnotation])
	if err == nil {
		return annotated.Add(delay - annotatedDelay)
	}
	// It is not known when the delay began, but it has.
	if latestEnd := now.Add(delay); annotated.After(latestEnd) {
		return latestEnd
	}
	return annotated
}

func annotatedRemoveAt(workload kube.Object) time.Time {
	if workload == nil {
		return time.Time{}
	}
	// A time that does not parse counts as none.
	at, _ := time.Parse(time.RFC3339Nano, workload.GetAnnotations()[meta.RemoveAtAnnotation])
	return at
}

// withIdleSince notes in the record when a drain delay began. Zero for its end means that there is none.
func withIdleSince(seen Observed, v Version, removeAt time.Time) Version {
	noted := v.Record.Status.IdleSince
	switch {
	case noted == nil && removeAt.After(seen.Now) && v.State() == v1beta1.VersionDraining:
		noted = &metav1.Time{Time: removeAt.Add(-seen.Deployment.Spec.Restate.DrainDelay())}
	case noted != nil && (removeAt.IsZero() || v.State() != v1beta1.VersionDraining):
		noted = nil
	default:
		return v
	}
	return v.withRecord(func(record *v1alpha1.RestateVersion) { record.Status.IdleSince = noted })
}

// noteRemoveAt puts the end of a drain delay on the workload. Zero clears it, whoever has set it.
func noteRemoveAt(seen Observed, v Version, at time.Time) action.List {
	switch {
	case v.Workload == nil:
		return nil
	case at.IsZero():
		return dropAnnotations(v.Workload, []string{meta.RemoveAtAnnotation, meta.DrainDelayAnnotation})
	case at.Equal(annotatedRemoveAt(v.Workload)):
		return nil
	}
	return action.EnsureAnnotations(v.Workload, meta.RemoveAtManager, map[string]string{
		meta.RemoveAtAnnotation:   at.UTC().Format(annotationTime),
		meta.DrainDelayAnnotation: seen.Deployment.Spec.Restate.DrainDelay().String(),
	})
}

// dropAnnotations removes annotations by name, whichever field manager has them.
func dropAnnotations(child kube.Object, keys []string) action.List {
	isSet := func(key string) bool {
		_, set := child.GetAnnotations()[key]
		return set
	}
	if !slices.ContainsFunc(keys, isSet) {
		return nil
	}
	return action.Edit(child, func(edited kube.Object) {
		for _, key := range keys {
			kube.SetAnnotation(edited, key, "")
		}
	})
}
