// Package action describes writes as data. A decision returns them, and its controller carries them out.
package action

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/kube"
)

// ErrInvalidated means that an Apply has changed a child from which the later actions were decided.
var ErrInvalidated = errors.New("the observation is out of date")

// Action is one thing to do. This package has those on Kubernetes, and each kind adds its own.
type Action interface {
	// Describe names the action in the debug log.
	Describe() string
}

// List holds actions to carry out in order. The first that fails ends the list.
type List []Action

// Confirm asks the API server whether the reconciled object is still as it was observed. It comes before
// anything that cannot be undone, because a cache can lag behind writes that this process did not make.
type Confirm struct{}

// ConfirmExists asks the API server whether a child still exists, and has not been replaced.
type ConfirmExists struct{ Object kube.Object }

// Create creates a child.
type Create struct{ Object kube.Object }

// Apply makes a child match Object. It sends nothing if the child is known to match already.
type Apply struct {
	Object kube.Object
	// Manager is the field manager, if that is not the operator's main one.
	Manager string
	// Invalidates is true if the actions after this one were decided from the child as it was. If the
	// apply changes the child, they are dropped and the object is reconciled again.
	Invalidates bool
	// AdoptUID, if set, is the UID of an existing object that the decision has found to be the child.
	AdoptUID types.UID
}

// ApplySpec sets the fields of a child's spec that a field manager owns.
type ApplySpec struct {
	Object  kube.Object
	Manager string
	Spec    json.RawMessage
}

// Patch sends the difference between two states of a child.
type Patch struct {
	Before, After kube.Object
	// Locked makes it fail if the child has changed since Before was read.
	Locked bool
}

// Annotate sets the annotations that a field manager owns on a child.
type Annotate struct {
	Object      kube.Object
	Manager     string
	Annotations map[string]string
}

// Scale sets a workload's replicas through its scale subresource.
type Scale struct {
	Object   kube.Object
	Manager  string
	Replicas int32
}

// Delete deletes this very child, and not a successor of the same name.
type Delete struct {
	Object kube.Object
	// Propagation is Background if it is empty.
	Propagation metav1.DeletionPropagation
	// Locked makes it fail if the child has changed since it was read.
	Locked bool
}

// ForceDelete deletes a pod without waiting for its kubelet.
type ForceDelete struct{ Pod kube.Object }

// Event records an event. A warning is left out if the previous reconcile gave the same one.
type Event struct {
	Warning bool
	Reason  meta.Reason
	Note    string
	// About is the object that gets the event, if that is not the reconciled one.
	About kube.Object
}

// Normal returns a Normal event.
func Normal(reason meta.Reason, format string, args ...any) Event {
	return Event{Reason: reason, Note: fmt.Sprintf(format, args...)}
}

// Warning returns a Warning event.
func Warning(reason meta.Reason, format string, args ...any) Event {
	return Event{Warning: true, Reason: reason, Note: fmt.Sprintf(format, args...)}
}

// Edit returns the patch that a change of a child takes, or nothing if it changes nothing.
func Edit[T kube.Object](live T, change func(T)) List { return edit(live, change, false) }

// EditLocked is Edit for a change that depends on the rest of the child, or replaces a whole list.
func EditLocked[T kube.Object](live T, change func(T)) List { return edit(live, change, true) }

func edit[T kube.Object](live T, change func(T), locked bool) List {
	edited := live.DeepCopyObject().(T)
	change(edited)
	if reflect.DeepEqual(live, edited) {
		return nil
	}
	return List{Patch{Before: live, After: edited, Locked: locked}}
}

// SetAnnotation returns the patch that sets an annotation, if it differs. An empty value removes it.
func SetAnnotation(live kube.Object, key, value string) List {
	current, isSet := live.GetAnnotations()[key]
	if current == value && isSet == (value != "") {
		return nil
	}
	return Edit(live, func(edited kube.Object) { kube.SetAnnotation(edited, key, value) })
}

// EnsureAnnotations returns an Annotate, unless the child has those annotations already.
func EnsureAnnotations(live kube.Object, manager string, annotations map[string]string) List {
	if kube.HasAll(live.GetAnnotations(), annotations) {
		return nil
	}
	return List{Annotate{Object: live, Manager: manager, Annotations: annotations}}
}

// Describe implements Action.
func (Confirm) Describe() string { return "confirm" }

// Describe implements Action.
func (a ConfirmExists) Describe() string { return "confirm " + kube.Describe(a.Object) }

// Describe implements Action.
func (a Create) Describe() string { return "create " + kube.Describe(a.Object) }

// Describe implements Action.
func (a Apply) Describe() string { return "apply " + kube.Describe(a.Object) }

// Describe implements Action.
func (a ApplySpec) Describe() string { return "apply the spec of " + kube.Describe(a.Object) }

// Describe implements Action.
func (a Patch) Describe() string { return "patch " + kube.Describe(a.Before) }

// Describe implements Action.
func (a Annotate) Describe() string { return "annotate " + kube.Describe(a.Object) }

// Describe implements Action.
func (a Scale) Describe() string {
	return fmt.Sprintf("scale %s to %d", kube.Describe(a.Object), a.Replicas)
}

// Describe implements Action.
func (a Delete) Describe() string { return "delete " + kube.Describe(a.Object) }

// Describe implements Action.
func (a ForceDelete) Describe() string { return "force the deletion of " + kube.Describe(a.Pod) }

// Describe implements Action.
func (a Event) Describe() string { return "event " + string(a.Reason) }
