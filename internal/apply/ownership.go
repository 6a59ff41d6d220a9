package apply

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/scheme"
)

// Ours reports whether an existing object may become desired. Owners match by kind and name, so that
// a recreated parent finds its predecessor's children. An object without a controller is ours if
// the operator wrote it.
func Ours(live, desired client.Object) bool {
	controller := metav1.GetControllerOfNoCopy(live)
	if controller == nil {
		return slices.ContainsFunc(live.GetManagedFields(), byOperator)
	}
	return slices.ContainsFunc(desired.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
		return owner.Kind == controller.Kind && owner.Name == controller.Name
	})
}

// OwnerReference refers to a child's owner. It never blocks the owner's deletion.
func OwnerReference(owner client.Object, controller bool) metav1.OwnerReference {
	apiVersion, kind := scheme.KindOf(owner).ToAPIVersionAndKind()
	reference := metav1.OwnerReference{APIVersion: apiVersion, Kind: kind, Name: owner.GetName(), UID: owner.GetUID()}
	if controller {
		reference.Controller = &controller
	}
	return reference
}

// OwnKeys returns the label and annotation keys that this operator, or the Rust one, put on an object.
func OwnKeys(live client.Object) (labels, annotations []string) {
	return keysOf(live, byOperator)
}

// DeclaredKeys returns the label and annotation keys that come with the object's spec, and so from Git.
func DeclaredKeys(live client.Object) (labels, annotations []string) {
	return keysOf(live, func(entry metav1.ManagedFieldsEntry) bool {
		return entry.Subresource == "" && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:spec":`))
	})
}

func keysOf(live client.Object, counts func(metav1.ManagedFieldsEntry) bool) (labels, annotations []string) {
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
func Applied(live client.Object, path ...string) bool {
	var fields map[string]any
	_ = json.Unmarshal(appliedFields(live, meta.Operator), &fields)
	for _, step := range path {
		fields, _ = fields["f:"+step].(map[string]any)
	}
	return fields != nil
}

// appliedFields returns the fields that a manager has applied, in a form that compares by bytes.
func appliedFields(object client.Object, manager string) []byte {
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
