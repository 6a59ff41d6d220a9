package rollout

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/kube/diagnose"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/restate/urls"
)

// knative runs a version as a Configuration and a Route. Knative itself starts and stops the pods.
type knative struct{}

func (knative) mode() v1beta1.DeploymentMode { return v1beta1.KnativeMode }

func (knative) propagation() metav1.DeletionPropagation { return metav1.DeletePropagationForeground }

func (knative) describe(record *v1alpha1.RestateVersion, workload kube.Object) (err error) {
	record.Spec.Workload, err = build.Canonical(workload.(*unstructured.Unstructured).Object["spec"])
	return err
}

func (knative) looksRetired(workload kube.Object, now time.Time) bool {
	at := annotatedRemoveAt(workload)
	return !at.IsZero() && at.Before(now)
}

func (k knative) url(seen Observed, v Version, server Server) (string, error) {
	if KnativeStatusOf(v.Frontend).URL == "" || (server.Cloud == nil && server.Endpoint.Cloud != "") {
		return "", nil
	}
	url, err := k.localURL(seen, v)
	if err != nil || server.Cloud == nil {
		return url, err
	}
	return server.Cloud.ThroughTunnel(url)
}

// expectedURL is not known, because Knative chooses it.
func (knative) expectedURL(Observed, *v1alpha1.RestateVersion, Server) string { return "" }

func (knative) localURL(_ Observed, v Version) (string, error) {
	return urls.Route(KnativeStatusOf(v.Frontend).URL)
}

// isObservable is false until the Configuration is adopted, since no change can be applied to it before.
func (knative) isObservable(seen Observed, v Version) bool {
	return v.Workload != nil && len(adoptForRecord(seen, v, v.Workload)) == 0
}

func (knative) observed(v Version) Knative {
	observed := Knative{
		Name: v.Name(), Generation: v.Workload.GetGeneration(),
		Configuration: KnativeStatusOf(v.Workload), Route: KnativeStatusOf(v.Frontend),
	}
	if v.Revision != nil {
		observed.Revision = new(KnativeStatusOf(v.Revision))
	}
	return observed
}

func (k knative) pods(seen Observed, v Version, _ int32) podStatus {
	observed := k.observed(v)
	desired, actual := observed.Replicas(seen.Deployment.Spec.Template.Metadata)
	status := podStatus{
		desired: desired, existing: actual, ready: actual, available: actual, readiness: observed.Readiness(),
		knative: &v1beta1.KnativeStatus{
			ConfigurationName: v.Name(), RouteName: v.Name(), LatestRevision: observed.Configuration.LatestCreatedRevisionName,
		},
	}
	if !status.readiness.Blocks() {
		status.knative.URL = observed.Route.URL
	}
	return status
}

// runsPods wants no number of pods, since Knative scales a Revision to zero.
func (k knative) runsPods(v Version) (diagnose.Workload, bool) {
	if v.Workload == nil || v.Revision == nil {
		return diagnose.Workload{}, false
	}
	selector := map[string]string{"serving.knative.dev/revision": v.Revision.GetName()}
	return diagnose.Workload{Object: v.Revision, Selector: selector}, k.observed(v).Readiness().Blocks()
}

func (k knative) hasReadyPod(v Version) bool {
	return v.Workload != nil && !k.observed(v).Readiness().Blocks()
}

func (k knative) runCurrent(seen Observed, v Version) []Task {
	all := k.runOld(seen, v, Verdict{})
	if seen.newGeneration() && seen.Deployment.Spec.Restate.ServicePath != "" {
		ignored := action.Warning(meta.SettingIgnored,
			"spec.restate.servicePath is not part of the registered URL in knative mode")
		all = append(all, Task{Purpose: ForNotes, Actions: action.List{ignored}})
	}
	return all
}

func (k knative) runOld(seen Observed, v Version, _ Verdict) []Task {
	// The Route comes first, so that it is rebuilt even if admission refuses the Configuration by now.
	var route action.List
	if v.Workload != nil && len(adoptFrontend(v)) == 0 {
		route = action.List{action.Apply{Object: build.Route(parentFor(seen, v, v.Frontend), v.Record, v.Workload)}}
	}
	all := []Task{workloadTask(seen, v, route, nil)}
	if v.Workload != nil && !k.isObservable(seen, v) {
		return all
	}

	configuration, err := build.Configuration(parentFor(seen, v, v.Workload), v.Record)
	if err != nil {
		return append(all, workloadTask(seen, v, nil, err))
	}
	// The status that was observed says nothing about a new generation.
	changesStatus := v.Workload != nil && v.Name() == seen.Current.Name
	actions := action.List{action.Apply{Object: configuration, Invalidates: changesStatus}}
	if v.Workload == nil {
		actions = append(actions, announceRebuild(v, "Configuration")...)
	}
	return append(all, workloadTask(seen, v, actions, nil))
}

func (k knative) keep(seen Observed, v Version) []Task {
	if v.Workload == nil {
		return nil
	}
	return k.runOld(seen, v, Verdict{})
}

func (k knative) stop(seen Observed, v Version, verdict Verdict) []Task {
	all := k.keep(seen, v)
	if v.Workload == nil || verdict.HeldBy != meta.HeldByHistory {
		return all
	}
	content := v.Workload.(*unstructured.Unstructured).Object
	annotations, _, _ := unstructured.NestedStringMap(content, "spec", "template", "metadata", "annotations")
	least := annotations[build.MinScaleAnnotation]
	if least == "" || least == "0" {
		return all
	}
	stillRuns := action.Warning(meta.SettingIgnored,
		"%s is retired, but its minScale keeps %s pods. Lower spec.revisionHistoryLimit to remove it", v.Name(), least)
	return append(all, Task{Purpose: ForNotes, Actions: action.List{stillRuns}})
}

func (knative) noteRecord(seen Observed, v Version) action.List {
	if v.Workload == nil {
		return nil
	}
	notes, present := recordNotes(v), v.Workload.GetAnnotations()
	if id := v.ID(); id != "" && id != present[meta.DeploymentIDAnnotation] {
		notes[meta.RegisteredAtAnnotation] = seen.Now.UTC().Format(annotationTime)
	} else if registeredAt, isSet := present[meta.RegisteredAtAnnotation]; isSet {
		notes[meta.RegisteredAtAnnotation] = registeredAt
	}
	return action.EnsureAnnotations(v.Workload, meta.RegistrationManager, notes)
}
