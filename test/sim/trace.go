package sim

import (
	"encoding/json"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
)

// traceChange logs a write. Of Kubernetes' own updates it shows only those of pods, which are the news.
func (w *world) traceChange(change kubemodel.Change) {
	pod, isPod := change.After.(*corev1.Pod)
	switch {
	case change.Before == nil:
		w.engine.Logf("  %s creates %s", change.Actor, nameOf(change.After))
	case change.After == nil:
		w.engine.Logf("  %s removes %s", change.Actor, nameOf(change.Before))
	case isPod:
		w.engine.Logf("  %s: %s is %s, ready=%v, terminating=%v",
			change.Actor, nameOf(pod), pod.Status.Phase, kubemodel.IsReady(pod), isGoing(pod))
	case change.Actor != kubemodel.Kubernetes:
		difference, _ := jsonpatch.CreateMergePatch(briefJSON(change.Before), briefJSON(change.After))
		w.engine.Logf("  %s changes %s: %s", change.Actor, nameOf(change.After), difference)
	}
}

func briefJSON(object client.Object) []byte {
	brief := object.DeepCopyObject().(client.Object)
	brief.SetManagedFields(nil)
	brief.SetResourceVersion("")
	data, _ := json.Marshal(brief) // It was decoded from JSON.
	return data
}

func nameOf(object client.Object) string { return scheme.KindOf(object).Kind + " " + object.GetName() }

func (w *world) onEvent(event *eventsv1.Event) {
	w.events = append(w.events, event.DeepCopy())
	w.engine.Logf("  event %s on %s: %s", event.Reason, event.Regarding.Name, event.Note)
	for _, a := range w.apps {
		// A version can pass while status is about a later commit.
		t := a.history.trial
		if t != nil && event.Reason == string(meta.AnalysisPassed) && strings.HasPrefix(event.Note, t.version.name+" ") {
			a.checkTrialPassed(t.version)
		}
	}
}
