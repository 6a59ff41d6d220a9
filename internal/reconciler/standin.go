package reconciler

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// StandInController is a Controller whose deletions can go on after their object is gone. It then
// supplies a stand-in: a terminating object that exists only in memory, and that gets Finalize.
//
// A stand-in has the key of the deleted object. So it is never reconciled at the same time as a new object
// of that name, which replaces it.
type StandInController[T Object] interface {
	Controller[T]
	// StandIn returns the stand-in for a deleted object, or false if nothing is left to do for it.
	StandIn(key types.NamespacedName) (T, bool)
	// StandInKeys returns the keys for which StandIn may return something.
	StandInKeys() []types.NamespacedName
	// ConfirmStandIn asks the API server whether the data from which the stand-in was made is unchanged.
	ConfirmStandIn(ctx context.Context, request *Request[T]) error
	// WriteStandInStatus stores what the reconcile has changed in status, where StandIn finds it again.
	WriteStandInStatus(ctx context.Context, request *Request[T]) error
}

// find returns what to reconcile under a key: the cached object, or else a stand-in.
func (r *Reconciler[T]) find(key types.NamespacedName) (object T, isStandIn, exists bool) {
	cached := r.Cache.Lookup(r.kind, key)
	if r.standIns != nil && (cached == nil || r.isReleased(cached)) {
		if standIn, exists := r.standIns.StandIn(key); exists {
			return standIn, true, true
		}
	}
	if cached == nil || r.ignores(cached) {
		return object, false, false
	}
	return r.load(cached), false, true
}

// All returns the cached objects, and the stand-ins for deleted ones.
func (r *Reconciler[T]) All() []T {
	var objects []T
	for _, cached := range r.Cache.Find(r.kind, "", "") {
		object, isStandIn, exists := r.find(client.ObjectKeyFromObject(cached))
		if exists && !isStandIn {
			objects = append(objects, object)
		}
	}
	if r.standIns == nil {
		return objects
	}
	for _, key := range r.standIns.StandInKeys() {
		if object, isStandIn, _ := r.find(key); isStandIn {
			objects = append(objects, object)
		}
	}
	return objects
}

// isReleased reports whether only the finalizers of others keep an object.
func (r *Reconciler[T]) isReleased(object metav1.Object) bool {
	return object.GetDeletionTimestamp() != nil && !slices.ContainsFunc(object.GetFinalizers(), r.isOurFinalizer)
}

// confirmStandIn fails if a new object has the stand-in's name, or has had it meanwhile.
// live is empty if the API server has no such object.
func (r *Reconciler[T]) confirmStandIn(ctx context.Context, request *Request[T], live metav1.Object) error {
	if live.GetUID() != "" && !r.isReleased(live) {
		return result.Outdated(request.Key.Name)
	}
	return r.standIns.ConfirmStandIn(ctx, request)
}
