package kube

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// Ours reports whether an existing object may become desired. Owners match by kind and name, so that
// a recreated parent finds its predecessor's children. An object without a controller is ours if
// the operator wrote it.
func Ours(live, desired Object) bool {
	controller := metav1.GetControllerOfNoCopy(live)
	if controller == nil {
		return WrittenByOperator(live)
	}
	return slices.ContainsFunc(desired.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		return owner.Kind == controller.Kind && owner.Name == controller.Name
	})
}

// conflictRecheck is needed because a stranger's object is outside the cache, so its removal wakes nobody.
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
// A chart can give a stranger's object the same name and labels. So one without a controller counts only if
// marked is true: if the restore has also brought back a mark that only this operator makes.
func IsRestored(child, owner Object, marked bool) bool {
	if WrittenByOperator(child) || child.GetDeletionTimestamp() != nil {
		return false
	}
	controller := metav1.GetControllerOfNoCopy(child)
	if controller == nil {
		return marked
	}
	isNamesake := controller.Kind == scheme.KindOf(owner).Kind && controller.Name == owner.GetName()
	return isNamesake && controller.UID != owner.GetUID()
}

// Claim returns the managed-fields entry with which the operator owns what anyone has set under some
// paths of an object.
func Claim(live Object, paths ...[]string) metav1.ManagedFieldsEntry {
	claimed := map[string]any{}
	for _, entry := range live.GetManagedFields() {
		var fields map[string]any
		_ = json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) // The API server has written it.
		for _, path := range paths {
			if subtree, found, _ := unstructured.NestedMap(fields, fieldKeys(path)...); found {
				_ = unstructured.SetNestedMap(claimed, subtree, fieldKeys(path)...) // Every step is a map.
			}
		}
	}
	data, _ := json.Marshal(claimed) // It was decoded from JSON.
	return metav1.ManagedFieldsEntry{
		Manager: meta.Operator, Operation: metav1.ManagedFieldsOperationApply,
		APIVersion: scheme.KindOf(live).GroupVersion().String(),
		FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(string(data)),
	}
}

// fieldKeys spells a path as managed fields do.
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
		if key, ok := strings.CutPrefix(field, "f:"); ok {
			keys = append(keys, key)
		}
	}
	return keys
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
		if entry.Manager != manager || entry.Operation != metav1.ManagedFieldsOperationApply || entry.Subresource != "" {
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

// IsOwnedBy reports whether any of an object's owners has a UID.
func IsOwnedBy(object Object, uid types.UID) bool {
	return slices.ContainsFunc(object.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.UID == uid })
}
