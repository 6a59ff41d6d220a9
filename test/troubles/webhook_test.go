//go:build linux

package troubles

import (
	"sync"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// A mutation changes a pod as it is created, or refuses it with an error. That brings any trouble to any pod,
// also to those whose spec only the operator writes.
type mutation func(*corev1.Pod) error

// mutations holds the mutation of each name.
var mutations sync.Map

func mutate(pod client.Object) error {
	for _, change := range mutations.Range {
		if err := change.(mutation)(pod.(*corev1.Pod)); err != nil {
			return err
		}
	}
	return nil
}
