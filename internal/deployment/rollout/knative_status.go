package rollout

import (
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// KnativeStatus is what the operator reads of the status of a Configuration, a Revision or a Route.
type KnativeStatus struct {
	ObservedGeneration        int64              `json:"observedGeneration"`
	Conditions                []knativeCondition `json:"conditions"`
	LatestCreatedRevisionName string             `json:"latestCreatedRevisionName"`
	ActualReplicas            int32              `json:"actualReplicas"`
	DesiredReplicas           *int32             `json:"desiredReplicas"`
	URL                       string             `json:"url"`
	Traffic                   []knativeTraffic   `json:"traffic"`
}

type knativeCondition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

func (c knativeCondition) explain() string {
	if c.Reason == "" && c.Message == "" {
		return "Knative gives no cause yet. If that lasts, read the log of Knative's controller"
	}
	return strings.TrimSpace("Knative says: " + c.Reason + " " + c.Message)
}

type knativeTraffic struct {
	RevisionName string `json:"revisionName"`
}

// KnativeStatusOf reads an object's status. A missing object, or a status that cannot be read, gives an empty one.
func KnativeStatusOf(object runtime.Object) KnativeStatus {
	var status KnativeStatus
	if untyped, ok := object.(*unstructured.Unstructured); ok {
		content, _ := untyped.Object["status"].(map[string]any)
		_ = runtime.DefaultUnstructuredConverter.FromUnstructured(content, &status)
	}
	return status
}

func (s KnativeStatus) ready() (knativeCondition, bool) {
	at := slices.IndexFunc(s.Conditions, func(c knativeCondition) bool { return c.Type == meta.ReadyCondition })
	if at < 0 {
		return knativeCondition{}, false
	}
	return s.Conditions[at], true
}

// Knative is what was observed of a version in knative mode.
type Knative struct {
	Name string
	// Generation is the Configuration's.
	Generation           int64
	Configuration, Route KnativeStatus
	// Revision is the latest that was created, or nil.
	Revision *KnativeStatus
}

// Readiness blocks until the Route leads to a ready Revision of the Configuration as it is now.
func (k Knative) Readiness() result.Result {
	revision := k.Configuration.LatestCreatedRevisionName
	if k.Configuration.ObservedGeneration != k.Generation || k.Revision == nil {
		return result.Wait(meta.ConfigurationNotReady,
			"Knative has not made a Revision of Configuration %s yet. If that lasts, describe the Configuration", k.Name)
	}
	if ready, _ := k.Revision.ready(); ready.Status != "True" {
		return result.Wait(meta.ConfigurationNotReady, "Revision %s is not ready. %s", revision, ready.explain())
	}
	if ready, found := k.Route.ready(); found && ready.Status != "True" {
		return result.Wait(meta.RouteNotReady, "Route %s is not ready. %s", k.Name, ready.explain())
	}
	if !slices.Contains(k.Route.Traffic, knativeTraffic{revision}) || k.Route.URL == "" {
		return result.Wait(meta.RouteNotReady, "Route %s does not lead to Revision %s yet", k.Name, revision)
	}
	return result.Result{}
}

// Replicas returns the pods that the Revision should have, and has. template may be nil.
func (k Knative) Replicas(template *v1beta1.TemplateMetadata) (desired, actual int32) {
	if k.Revision == nil {
		return 0, 0
	}
	annotations := ptr.Deref(template, v1beta1.TemplateMetadata{}).Annotations
	initial, err := strconv.ParseInt(annotations["autoscaling.knative.dev/initial-scale"], 10, 32)
	if err != nil {
		initial = 1
	}
	return ptr.Deref(k.Revision.DesiredReplicas, int32(initial)), k.Revision.ActualReplicas
}
