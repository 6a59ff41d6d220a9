package decide

import (
	"cmp"
	"encoding/json"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/kube/inherit"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// restartedAt is what kubectl rollout restart puts on a pod template.
const restartedAt = "kubectl.kubernetes.io/restartedAt"

// recreateState is what a StatefulSet leaves for its successor, so that no pod restarts. It is kept on the
// headless Service, where it survives a crash.
type recreateState struct {
	From types.UID `json:"from"`
	// Template, with its held leftovers, applies while the spec still gives this Digest.
	Digest   string                 `json:"digest"`
	Template corev1.PodTemplateSpec `json:"template"`
	// Nodes is how many pods run, of which some may not have drained yet.
	Nodes   int32   `json:"nodes,omitempty"`
	HandSet handSet `json:"handSet"`
}

// handSet is the part of a StatefulSet's spec that people set themselves. Losing OnDelete could roll the
// pods, and losing replicas would stop them.
type handSet struct {
	Replicas             *int32                           `json:"replicas,omitempty"`
	UpdateStrategy       appsv1.StatefulSetUpdateStrategy `json:"updateStrategy"`
	MinReadySeconds      int32                            `json:"minReadySeconds,omitempty"`
	RevisionHistoryLimit *int32                           `json:"revisionHistoryLimit,omitempty"`
	Template             struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
	} `json:"template,omitzero"`
}

func recreateStateOf(headless *corev1.Service) (state recreateState, found bool) {
	if headless == nil {
		return state, false
	}
	err := json.Unmarshal([]byte(headless.Annotations[meta.CarriedSettingsAnnotation]), &state)
	return state, err == nil
}

// orphanDeleteStatefulSet deletes the StatefulSet around its running pods, once its successor is known to be valid.
func orphanDeleteStatefulSet(seen Observed, successor *appsv1.StatefulSet) step {
	trial := successor.DeepCopy()
	trial.Name += "-trial"
	preview, answered := seen.Answers.Previews[trial.Name]
	if !answered {
		return ask(AskPreview{Desired: trial})
	}
	if preview.Err != nil {
		return blocked(result.Of(preview.Err))
	}

	live := seen.StatefulSet
	state := recreateState{
		From: live.UID, Digest: successor.Annotations[meta.TemplateDigestAnnotation], Template: successor.Spec.Template,
		Nodes: ptr.Deref(successor.Spec.Replicas, *live.Spec.Replicas),
		HandSet: handSet{
			UpdateStrategy: live.Spec.UpdateStrategy, MinReadySeconds: live.Spec.MinReadySeconds,
			RevisionHistoryLimit: live.Spec.RevisionHistoryLimit,
		},
	}
	if seen.Cluster.Spec.Compute.Replicas == nil {
		state.HandSet.Replicas = live.Spec.Replicas
	}
	if at, found := live.Spec.Template.Annotations[restartedAt]; found {
		state.HandSet.Template.Metadata.Annotations = map[string]string{restartedAt: at}
	}
	data, _ := json.Marshal(state) // Its parts were decoded from JSON.
	save := action.Annotate{
		Object: seen.headless(), Manager: meta.CarriedSettingsManager,
		Annotations: map[string]string{meta.CarriedSettingsAnnotation: string(data)},
	}
	orphan := action.Delete{Object: live, Propagation: metav1.DeletePropagationOrphan}
	return blocked(recreating, save, action.Confirm{}, orphan)
}

// restoreInto gives a successor everything at its creation.
func (s recreateState) restoreInto(desired *appsv1.StatefulSet) {
	spec := &desired.Spec
	if s.Digest == desired.Annotations[meta.TemplateDigestAnnotation] {
		spec.Template = s.Template
	}
	spec.Template.Annotations = inherit.Merge(s.HandSet.Template.Metadata.Annotations, spec.Template.Annotations)
	spec.Replicas = cmp.Or(spec.Replicas, s.HandSet.Replicas)
	spec.UpdateStrategy, spec.MinReadySeconds = s.HandSet.UpdateStrategy, s.HandSet.MinReadySeconds
	spec.RevisionHistoryLimit = s.HandSet.RevisionHistoryLimit
}

// finishRecreation gives the hand-set fields a manager of their own, so that they outlast our next apply.
func finishRecreation(seen Observed, saved recreateState) step {
	var actions action.List
	if live := seen.StatefulSet; saved.From != live.UID {
		spec, _ := json.Marshal(saved.HandSet) // It was decoded from JSON.
		actions = action.List{action.ApplySpec{Object: live, Manager: meta.CarriedSettingsManager, Spec: spec}}
		actions = append(actions, action.SetAnnotation(live, meta.PacedAnnotation, savedStrategy(seen))...)
	}
	actions = append(actions, action.SetAnnotation(seen.headless(), meta.CarriedSettingsAnnotation, "")...)
	return blocked(requeueNow, actions...)
}
