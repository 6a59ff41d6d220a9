package backup

import (
	"encoding/json"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
)

// restartTimeout is how long nodes that were started again keep their template, if they do not serve before.
const restartTimeout = 5 * time.Minute

// Stop says that a backup has stopped a cluster's nodes. It is written to the StatefulSet in the same request as the
// count of zero, so no node is ever down without it.
type Stop struct {
	Backup string    `json:"backup"`
	UID    types.UID `json:"uid"`
	// Nodes is the count to return to, by Until at the latest.
	Nodes int32       `json:"nodes"`
	Until metav1.Time `json:"until"`
	// Generation is the StatefulSet's after the stop. While it has that, no node can have run.
	Generation int64 `json:"generation"`
	// EndedAt is when the nodes were started again.
	EndedAt *metav1.Time `json:"endedAt,omitempty"`
}

// StopOf returns the stop that a StatefulSet has, or nil. The StatefulSet may be nil.
func StopOf(set *appsv1.StatefulSet) *Stop {
	var stop Stop
	if set == nil || json.Unmarshal([]byte(set.Annotations[meta.BackupStopAnnotation]), &stop) != nil {
		return nil
	}
	return &stop
}

// Holds reports whether nothing else may change the StatefulSet. A stop that has ended still holds for a while, so
// that the nodes start on the template that they had.
func (s *Stop) Holds(now time.Time) bool {
	return s != nil && (s.EndedAt == nil || now.Before(s.EndedAt.Add(restartTimeout)))
}

func (s *Stop) writeTo(set *appsv1.StatefulSet, replicas int32) {
	data, _ := json.Marshal(s) // The type has no value that cannot be encoded.
	kube.SetAnnotation(set, meta.BackupStopAnnotation, string(data))
	set.Spec.Replicas = &replicas
}

// Begin notes the attempt in a backup, and then stops the nodes if there are several.
func Begin(
	b *v1alpha1.RestateBackup, source v1alpha1.BackupSource, set *appsv1.StatefulSet, now time.Time,
) action.List {
	attempt := &v1alpha1.BackupAttempt{StartedAt: metav1.NewTime(now), Source: source}
	actions := action.EditLocked(b, func(b *v1alpha1.RestateBackup) { b.Spec.Attempt = attempt })
	if !attempt.StopsNodes() {
		return actions
	}
	stop := Stop{
		Backup: b.Name, UID: b.UID, Nodes: source.Nodes, Generation: set.Generation + 1,
		Until: metav1.NewTime(now.Add(b.Spec.MaxDowntime.Value())),
	}
	return append(actions, action.Edit(set, func(set *appsv1.StatefulSet) { stop.writeTo(set, 0) })...)
}

// StartNodes ends a StatefulSet's stop, unless it has ended. The lock keeps a stale read from starting nodes that
// something else has stopped since.
func StartNodes(set *appsv1.StatefulSet, now time.Time) action.List {
	stop := StopOf(set)
	if stop == nil || stop.EndedAt != nil {
		return nil
	}
	stop.EndedAt = new(metav1.NewTime(now))
	return action.EditLocked(set, func(set *appsv1.StatefulSet) { stop.writeTo(set, stop.Nodes) })
}
