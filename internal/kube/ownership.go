package kube

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// Ours reports whether the operator may overwrite a live object with desired. Owners match by kind and name
// and not by UID, so that a recreated parent adopts its predecessor's children. An object without a
// controller is ours if the operator wrote it.
func Ours(live, desired Object) bool {
	controller := metav1.GetControllerOfNoCopy(live)
	if controller == nil {
		return WrittenByOperator(live)
	}
	return slices.ContainsFunc(desired.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		return owner.Kind == controller.Kind && owner.Name == controller.Name
	})
}

// conflictRecheck is how often a conflict is checked again. Someone else's object is not in the cache, so
// its deletion does not enqueue a reconcile.
const conflictRecheck = 15 * time.Second

// Conflict is the error for an object that has a child's name but is someone else's.
func Conflict(live Object) error {
	const message = "%s exists and is not this object's child. Remove it, or use another name"
	return result.Invalid(meta.ChildConflict, message, Describe(live)).RecheckAfter(conflictRecheck)
}

// WrittenByOperator reports whether one of an object's field managers is this operator, or the Rust one.
func WrittenByOperator(live Object) bool {
	return slices.ContainsFunc(live.GetManagedFields(), byOperator)
}

// IsRestored reports whether an object with the name and the labels of an owner's child has come back from
// a backup, which drops field managers, and either drops owners or leaves their old UIDs.
//
// A Helm chart can give an unrelated object the same name and labels. So an object without a controller counts
// only if marked is true, which says that the restore also brought back a mark that only this operator sets.
func IsRestored(child, owner Object, marked bool) bool {
	if WrittenByOperator(child) || child.GetDeletionTimestamp() != nil {
		return false
	}
	controller := metav1.GetControllerOfNoCopy(child)
	if controller == nil {
		return marked
	}
	hasSameName := controller.Kind == scheme.KindOf(owner).Kind && controller.Name == owner.GetName()
	return hasSameName && controller.UID != owner.GetUID()
}

// Claim returns a managedFields entry that makes the operator an owner of every field that any manager has
// set under the given paths of an object.
func Claim(live Object, paths ...[]string) metav1.ManagedFieldsEntry {
	// The API server has written the fields, so they are JSON objects, and merging two gives their union.
	union := []byte("{}")
	for _, entry := range live.GetManagedFields() {
		if entry.FieldsV1 != nil {
			union, _ = jsonpatch.MergePatch(union, entry.FieldsV1.GetRawBytes())
		}
	}
	var fields map[string]any
	_ = json.Unmarshal(union, &fields)

	claimed := map[string]any{}
	for _, path := range paths {
		subtree, found, _ := unstructured.NestedMap(fields, fieldKeys(path)...)
		if found {
			_ = unstructured.SetNestedMap(claimed, subtree, fieldKeys(path)...) // Every step is a map.
		}
	}
	data, _ := json.Marshal(claimed) // It was decoded from JSON.
	return metav1.ManagedFieldsEntry{
		Manager: meta.Operator, Operation: metav1.ManagedFieldsOperationApply,
		APIVersion: scheme.KindOf(live).GroupVersion().String(),
		FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(string(data)),
	}
}

// fieldKeys converts a path to the keys that managedFields use, such as "f:spec".
func fieldKeys(path []string) []string {
	keys := make([]string, len(path))
	for i, step := range path {
		keys[i] = "f:" + step
	}
	return keys
}

// OwnerReference refers to a child's owner. It never blocks the owner's deletion.
func OwnerReference(owner Object, controller bool) metav1.OwnerReference {
	apiVersion, kind := scheme.KindOf(owner).ToAPIVersionAndKind()
	reference := metav1.OwnerReference{APIVersion: apiVersion, Kind: kind, Name: owner.GetName(), UID: owner.GetUID()}
	if controller {
		reference.Controller = &controller
	}
	return reference
}

// OwnKeys returns the label and annotation keys that this operator, or the Rust one, put on an object.
func OwnKeys(live Object) (labels, annotations []string) {
	return keysOf(live, byOperator)
}

// DeclaredKeys returns the label and annotation keys that come with the object's spec, and so from Git.
func DeclaredKeys(live Object) (labels, annotations []string) {
	return keysOf(live, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Subresource == "" && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:spec":`))
	})
}

func keysOf(live Object, counts func(metav1.ManagedFieldsEntry) bool) (labels, annotations []string) {
	for _, entry := range live.GetManagedFields() {
		var fields struct {
			Metadata struct {
				Labels      map[string]struct{} `json:"f:labels"`
				Annotations map[string]struct{} `json:"f:annotations"`
			} `json:"f:metadata"`
		}
		if counts(entry) && json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) == nil {
			labels = appendKeys(labels, fields.Metadata.Labels)
			annotations = appendKeys(annotations, fields.Metadata.Annotations)
		}
	}
	return labels, annotations
}

func appendKeys(keys []string, fields map[string]struct{}) []string {
	for field := range fields {
		key, isField := strings.CutPrefix(field, "f:")
		if isField {
			keys = append(keys, key)
		}
	}
	return keys
}

// HasScaled reports whether a manager has set spec.replicas through the scale subresource. It is true of the
// operator too, where that has restored an autoscaler's count.
func HasScaled(entry metav1.ManagedFieldsEntry) bool {
	isRestored := entry.Subresource == "" && byOperator(entry) &&
		bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:replicas"`))
	return entry.Subresource == "scale" || isRestored
}

func byOperator(entry metav1.ManagedFieldsEntry) bool {
	return entry.Manager == meta.Operator || strings.HasPrefix(entry.Manager, meta.Operator+"/")
}

// Applied reports whether the operator's last apply set a field, and nobody has taken it since.
func Applied(live Object, path ...string) bool {
	var fields map[string]any
	_ = json.Unmarshal(AppliedFields(live, meta.Operator), &fields)
	_, found, _ := unstructured.NestedFieldNoCopy(fields, fieldKeys(path)...)
	return found
}

// AppliedFields returns the fields that a manager has applied, in a form that compares by bytes.
func AppliedFields(object Object, manager string) []byte {
	for _, entry := range object.GetManagedFields() {
		isApply := entry.Operation == metav1.ManagedFieldsOperationApply && entry.Subresource == ""
		if entry.Manager != manager || !isApply {
			continue
		}
		// Key order depends on whether the object came as JSON or as protobuf.
		var fields any
		_ = json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields)
		sorted, _ := json.Marshal(fields)
		return sorted
	}
	return nil
}

// IsOwnedBy reports whether any of an object's owners has the given UID.
func IsOwnedBy(object Object, uid types.UID) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		return owner.UID == uid
	})
}

// TrimManagedFields keeps only what WrittenByOperator reads, and which inherited annotations OwnKeys finds.
// managedFields can be larger than the rest of an object. An object that the operator applies needs them whole.
func TrimManagedFields(object Object) {
	if !WrittenByOperator(object) {
		object.SetManagedFields(nil)
		return
	}
	kept := metav1.ManagedFieldsEntry{Manager: meta.Operator}
	if inherit.HasOtherKeys(object.GetAnnotations()) {
		_, keys := OwnKeys(object)
		annotations := map[string]struct{}{}
		for _, key := range keys {
			annotations["f:"+key] = struct{}{}
		}
		fields, _ := json.Marshal(annotations) // It holds only text.
		kept.FieldsV1 = metav1.NewFieldsV1(`{"f:metadata":{"f:annotations":` + string(fields) + `}}`)
	}
	object.SetManagedFields([]metav1.ManagedFieldsEntry{kept})
}
