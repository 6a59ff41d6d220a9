package incident

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
)

// Restart replaces the pods of one ReplicaSet.
type Restart struct {
	// Old are the pods that existed when it began.
	Old sets.Set[types.UID]
	// MaxUnavailable is how many pods may be missing or not ready at once.
	MaxUnavailable int
}

// Next returns the pods to evict now, and how many old ones are left with those. It is done once none is left, and as
// many are ready as the ReplicaSet asks for.
func (r Restart) Next(pods []corev1.Pod, replicas int) (evict []corev1.Pod, left int, isDone bool) {
	var ready int
	var oldAndReady []corev1.Pod
	for _, pod := range pods {
		isOld, isReady := r.Old.Has(pod.UID), diagnose.IsReady(pod)
		if pod.DeletionTimestamp != nil {
			continue
		}
		if isReady {
			ready++
		}
		if isOld && isReady {
			oldAndReady = append(oldAndReady, pod)
		} else if isOld {
			// It takes no calls, so evicting it costs nothing.
			evict = append(evict, pod)
		}
	}
	left = len(evict) + len(oldAndReady)
	spare := min(max(r.MaxUnavailable-max(replicas-ready, 0), 0), len(oldAndReady))
	return append(evict, oldAndReady[:spare]...), left, left == 0 && ready >= replicas
}
