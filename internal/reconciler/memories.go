package reconciler

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"
)

// Memories holds, for each object, the state that is kept between its reconciles. Two reconciles of an
// object never run at once, so a memory needs no lock of its own.
type Memories[M any] struct{ byKey sync.Map }

// Of returns an object's memory, which begins as the zero value.
func (m *Memories[M]) Of(key types.NamespacedName) *M {
	stored, _ := m.byKey.LoadOrStore(key, new(M))
	return stored.(*M)
}

// Forget drops an object's memory.
func (m *Memories[M]) Forget(key types.NamespacedName) { m.byKey.Delete(key) }
