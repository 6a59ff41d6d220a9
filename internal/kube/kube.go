// Package kube holds small helpers for Kubernetes objects. None of them makes a request.
package kube

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"path"
	"time"

	"github.com/fluxcd/pkg/runtime/conditions"
	corev1 "k8s.io/api/core/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
	"github.com/restate-gitops/restate-operator/internal/kube/text"
)

const messageLimit = 2048

// Object is any Kubernetes object. The packages that decide and build use this alias, because they may not
// import controller-runtime.
type Object = client.Object

// Describe names an object for people, as in "Service shop/cart".
func Describe(object Object) string {
	return scheme.KindOf(object).Kind + " " + path.Join(object.GetNamespace(), object.GetName())
}

// SetAnnotation changes an object in memory. An empty value removes the annotation.
func SetAnnotation(object metav1.Object, key, value string) {
	annotations := object.GetAnnotations()
	if value != "" {
		object.SetAnnotations(inherit.Merge(annotations, map[string]string{key: value}))
		return
	}
	_, isSet := annotations[key]
	if isSet {
		delete(annotations, key)
		object.SetAnnotations(annotations)
	}
}

// TrimAnnotation empties an annotation of an object that is about to be cached. The key stays, because a patch that
// removes the last key of a copy would remove all annotations of the stored object.
func TrimAnnotation(object metav1.Object, key string) {
	if annotations := object.GetAnnotations(); annotations[key] != "" {
		annotations[key] = ""
	}
}

// HasAll reports whether labels or annotations have each of the wanted keys, with its value.
func HasAll(present, wanted map[string]string) bool {
	for key, value := range wanted {
		current, isSet := present[key]
		if !isSet || current != value {
			return false
		}
	}
	return true
}

// Condition is a status condition without the transition time and the generation, which SetCondition fills in.
type Condition struct {
	Type    string
	Holds   bool
	Reason  meta.Reason
	Message string
}

// SetCondition sets a condition. Its lastTransitionTime moves to now only if its status changes.
func SetCondition(object conditions.Setter, c Condition, now time.Time) {
	status := metav1.ConditionFalse
	if c.Holds {
		status = metav1.ConditionTrue
	}
	since := metav1.NewTime(now.UTC().Truncate(time.Second))
	before := conditions.Get(object, c.Type)
	if before != nil && before.Status == status && !before.LastTransitionTime.IsZero() {
		since = before.LastTransitionTime
	}
	conditions.Set(object, &metav1.Condition{
		Type: c.Type, Status: status, Reason: string(c.Reason), Message: text.Cut(c.Message, messageLimit),
	})
	apimeta.FindStatusCondition(object.GetConditions(), c.Type).LastTransitionTime = since
}

// WithStatus is a kind that has the status which all of the operator's kinds share.
type WithStatus interface {
	conditions.Getter
	CommonStatus() *meta.Status
}

// IsReady reports whether an object is ready at its current generation.
func IsReady(object WithStatus) bool {
	isCurrent := object.CommonStatus().ObservedGeneration == object.GetGeneration()
	return isCurrent && conditions.IsTrue(object, meta.ReadyCondition)
}

// TemplateDigest identifies a pod template as it was built. A stored template cannot be compared with a
// built one, because defaults and admission have changed it.
func TemplateDigest(template *corev1.PodTemplateSpec) string {
	data, _ := json.Marshal(template) // The type has no value that cannot be encoded.
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:8])
}
