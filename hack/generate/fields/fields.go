// Package fields lists the text fields in the specs of the kinds that users write.
package fields

import (
	"path"
	"reflect"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/remote"
)

// Field is one field that holds text.
type Field struct {
	Group, Kind string
	// Path is as kustomize writes it, with no mark for a list.
	Path string
	// Lists are the paths on the way to it that hold a list.
	Lists []string
	// Parent is the struct that has the field.
	Parent reflect.Type
}

// rawTypes says what each field holds that the API passes through untyped. nil means that it names no object.
var rawTypes = map[string]reflect.Type{
	"spec/template/spec":               reflect.TypeFor[corev1.PodSpec](),
	"spec/rollout/gates/job":           reflect.TypeFor[batchv1.JobTemplateSpec](),
	"spec/rollout/analysis/checks/job": reflect.TypeFor[batchv1.JobTemplateSpec](),
	"spec/operatorBox":                 reflect.TypeFor[remote.Box](),
	"spec/autoscaling":                 nil,
	"spec/admission":                   nil,
	"spec/notes":                       nil,
}

// All returns the fields of every kind.
func All() []Field {
	var all []Field
	add := func(group, kind string, spec reflect.Type) {
		all = append(all, walk(Field{Group: group, Kind: kind, Path: "spec"}, spec)...)
	}
	add(v1beta1.GroupVersion.Group, v1beta1.DeploymentKind, reflect.TypeFor[v1beta1.RestateDeploymentSpec]())
	add(v1.GroupVersion.Group, v1.ClusterKind, reflect.TypeFor[v1.RestateClusterSpec]())
	add(v1beta1.GroupVersion.Group, v1beta1.CloudEnvironmentKind, reflect.TypeFor[v1beta1.RestateCloudEnvironmentSpec]())
	add(v1alpha1.GroupVersion.Group, v1alpha1.BackupKind, reflect.TypeFor[v1alpha1.RestateBackupSpec]())
	add(v1alpha1.GroupVersion.Group, v1alpha1.RemoteKind, reflect.TypeFor[v1alpha1.RemoteOperatorSpec]())
	return all
}

func walk(at Field, typ reflect.Type) []Field {
	if typ == reflect.TypeFor[runtime.RawExtension]() {
		held, known := rawTypes[at.Path]
		if !known {
			panic("say in rawTypes what " + at.Path + " holds")
		}
		typ = held
	}
	// A pod template may not have ephemeral containers, and the conditions of a gate nest without end.
	name := path.Base(at.Path)
	if typ == nil || name == "ephemeralContainers" || name == "preReconcile" || name == "emit" {
		return nil
	}

	switch typ.Kind() {
	case reflect.String:
		return []Field{at}
	case reflect.Pointer:
		return walk(at, typ.Elem())
	case reflect.Slice:
		at.Lists = append([]string{at.Path}, at.Lists...)
		return walk(at, typ.Elem())
	case reflect.Struct:
		return walkStruct(at, typ)
	default:
		return nil
	}
}

func walkStruct(at Field, typ reflect.Type) []Field {
	var found []Field
	for field := range typ.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "-" || (name == "" && !field.Anonymous) {
			continue
		}
		inner := at
		inner.Path, inner.Parent = path.Join(at.Path, name), typ
		found = append(found, walk(inner, field.Type)...)
	}
	return found
}
