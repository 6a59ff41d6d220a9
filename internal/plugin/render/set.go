// Package render turns manifests into the children that the operator would make of them. It needs no cluster.
package render

import (
	"cmp"
	"context"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	deploymentbuild "github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
	"github.com/restate-gitops/restate-operator/internal/plugin/admit"
	"github.com/restate-gitops/restate-operator/internal/plugin/manifest"
)

// Key names an object.
type Key struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
}

// KeyOf returns an object's key.
func KeyOf(object client.Object) Key {
	return Key{Kind: scheme.KindOf(object).Kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

func (k Key) String() string { return k.Kind + " " + path.Join(k.Namespace, k.Name) }

// Compare orders keys by kind, namespace and name.
func (k Key) Compare(other Key) int {
	return cmp.Or(
		cmp.Compare(k.Kind, other.Kind),
		cmp.Compare(k.Namespace, other.Namespace),
		cmp.Compare(k.Name, other.Name),
	)
}

// Item is an object as the API server would store it.
type Item struct {
	manifest.Document
	// Typed is nil if the object does not fit its type.
	Typed client.Object
	// Mistakes say why the API server would refuse it, each with file, line and field.
	Mistakes []string
	// Doubts are the rules that it may break, depending on the state of the cluster.
	Doubts []string
}

// Set holds the objects that the operator acts on or reads.
type Set map[Key]*Item

// Keys returns the set's keys, in order.
func (s Set) Keys() []Key { return slices.SortedFunc(maps.Keys(s), Key.Compare) }

// HasOurs reports whether the set has an object of the operator's.
func (s Set) HasOurs() bool {
	for _, item := range s {
		if IsOurs(item.GroupVersionKind()) {
			return true
		}
	}
	return false
}

// Lookup returns a typed object of a set, or nil.
func Lookup[T client.Object](s Set, kind, namespace, name string) (typed T) {
	item := s[Key{Kind: kind, Namespace: namespace, Name: name}]
	if item != nil {
		typed, _ = item.Typed.(T)
	}
	return typed
}

// IsOurs reports whether a kind is one that users write for this operator.
func IsOurs(kind schema.GroupVersionKind) bool {
	if kind.Group == v1alpha1.GroupVersion.Group {
		return kind.Kind != v1alpha1.VersionKind
	}
	// A mistyped group is then reported, and the object not taken for another program's.
	kinds := []string{v1.ClusterKind, v1beta1.DeploymentKind, v1beta1.CloudEnvironmentKind, v1alpha1.BackupKind}
	isMistyped := strings.Contains(kind.Group, "restate") && slices.Contains(kinds, kind.Kind)
	return kind.Group == v1.GroupVersion.Group || isMistyped
}

// The kinds whose deletion takes the operator's objects with it.
const (
	NamespaceKind = "Namespace"
	CRDKind       = "CustomResourceDefinition"
)

// IsRead reports whether a set holds the objects of a kind.
func IsRead(kind schema.GroupVersionKind) bool {
	core := []string{deploymentbuild.ConfigMapKind, deploymentbuild.SecretKind, NamespaceKind}
	isCRD := kind.Group == "apiextensions.k8s.io" && kind.Kind == CRDKind
	return IsOurs(kind) || isCRD || (kind.Group == "" && slices.Contains(core, kind.Kind))
}

// Admitter turns documents into a Set, by defaulting and validating them as the API server would.
type Admitter struct {
	// Namespace is for objects that name none.
	Namespace string
	schemas   map[schema.GroupVersionKind]*admit.Schema
}

// NewAdmitter returns an admitter for the CRDs of this release.
func NewAdmitter(namespace string) (*Admitter, error) {
	schemas, err := admit.Own()
	return &Admitter{Namespace: namespace, schemas: schemas}, err
}

// Admit checks documents against the CRDs, as changes of the objects in old, which may be nil.
func (a *Admitter) Admit(ctx context.Context, documents []manifest.Document, old Set) Set {
	set := Set{}
	for _, document := range documents {
		kind := document.GroupVersionKind()
		if !IsOurs(kind) {
			set.addOther(document, a.Namespace)
			continue
		}
		item := &Item{Document: document}
		known := a.schemas[kind]
		if known != nil && !known.Namespaced {
			item.SetNamespace("")
		} else if item.GetNamespace() == "" {
			item.SetNamespace(a.Namespace)
		}
		key := KeyOf(item.Unstructured)
		if known == nil {
			item.mistake("kind", "this operator has no "+kind.Kind+" in "+item.GetAPIVersion())
		} else {
			item.admit(ctx, known, old[key])
		}
		first := set[key]
		if first != nil && !equality.Semantic.DeepEqual(first.Object, item.Object) {
			message := "it is also defined at " + first.Position("") + ". If these are overlays, name just one"
			item.mistake("metadata.name", message)
		}
		set[key] = item
	}
	return set
}

// addOther keeps a Namespace, a CRD, or a ConfigMap or a Secret, of which a version may take a snapshot.
func (s Set) addOther(document manifest.Document, namespace string) {
	if !IsRead(document.GroupVersionKind()) {
		return
	}
	item := &Item{Document: document}
	if kind := document.GetKind(); kind == NamespaceKind || kind == CRDKind {
		s[Key{Kind: kind, Name: document.GetName()}] = item
		return
	}
	document.SetNamespace(cmp.Or(document.GetNamespace(), namespace))
	_ = item.decode() // One that does not fit its type is left out.
	secret, isSecret := item.Typed.(*corev1.Secret)
	if isSecret && len(secret.StringData) > 0 {
		secret.Data = kube.SecretData(secret.Data, secret.StringData)
	}
	if item.Typed != nil {
		s[KeyOf(item.Typed)] = item
	}
}

func (i *Item) admit(ctx context.Context, known *admit.Schema, old *Item) {
	var before *unstructured.Unstructured
	delete(i.Object, "status")
	if old != nil {
		before = old.Unstructured
		status, found := before.Object["status"]
		if found {
			i.Object["status"] = status
		}
		i.keepRecordOfBackup(before)
	}
	i.fitPlaceholders()
	problems := known.Admit(ctx, i.Unstructured, before)
	for _, problem := range check(i).problems {
		// The CRD's own message is enough.
		isKnown := slices.ContainsFunc(problems, func(other admit.Problem) bool { return other.Field == problem.Field })
		if !isKnown && (i.Typed != nil || len(problems) == 0) {
			problems = append(problems, problem)
		}
	}
	for _, problem := range problems {
		switch {
		case problem.DependsOnStatus && old.GetUID() == "":
			i.Doubts = append(i.Doubts, strings.TrimPrefix(problem.Message, "Invalid value: "))
		case problem.Unknown || i.Typed == nil || !i.mayBeDueToPlaceholder(problem.Field):
			i.mistake(problem.Field, problem.Message)
		}
	}
}

// keepRecordOfBackup gives a RestateBackup the fields that the operator has written into the spec of the stored one.
// An apply leaves them as they are.
func (i *Item) keepRecordOfBackup(stored *unstructured.Unstructured) {
	spec, hasSpec := i.Object["spec"].(map[string]any)
	if !hasSpec || i.GetKind() != v1alpha1.BackupKind || stored.GetUID() == "" {
		return
	}
	for _, field := range []string{"attempt", "contents"} {
		value, found, _ := unstructured.NestedFieldCopy(stored.Object, "spec", field)
		if found && spec[field] == nil {
			spec[field] = value
		}
	}
}

func (i *Item) decode() error {
	typed, err := scheme.Scheme.New(i.GroupVersionKind())
	if err != nil {
		return err
	}
	_, err = i.Decode(typed)
	if err == nil {
		i.Typed = typed.(client.Object)
	}
	return err
}

func (i *Item) mistake(field, message string) {
	i.Mistakes = append(i.Mistakes, i.Describe(field, message))
}

var namedField = regexp.MustCompile(`\b(?:spec|metadata)(?:\.\w+|\[\d+\])+`)

// Describe gives a mistake its file and line. If no field is given, that is the first one which the message names.
func (i *Item) Describe(field, message string) string {
	if field != "" {
		return i.Errorf(field, "%s", message).Error()
	}
	return i.Position(namedField.FindString(message)) + ": " + i.String() + ": " + message
}

// Stored returns the item of an object from a cluster.
func Stored(object *unstructured.Unstructured) *Item {
	item := &Item{Document: manifest.Document{Unstructured: object}}
	_ = item.decode() // If the object does not fit its type, Typed stays nil, which is how callers find out.
	return item
}
