package cluster

import (
	"cmp"
	"context"
	"encoding/json"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/apply"
	"github.com/restate-gitops/restate-operator/internal/inherit"
)

// restartedAt is what kubectl rollout restart puts on a pod template.
const restartedAt = "kubectl.kubernetes.io/restartedAt"

// handover is what a StatefulSet leaves for its successor, so that no pod restarts. It is kept on
// the headless Service, where it survives a crash.
type handover struct {
	From types.UID `json:"from"`
	// Template, with its held leftovers, applies while the spec still gives this Digest.
	Digest   string                 `json:"digest"`
	Template corev1.PodTemplateSpec `json:"template"`
	// Nodes is how many pods run, of which some may not have drained yet.
	Nodes   int32   `json:"nodes,omitempty"`
	HandSet handSet `json:"handSet"`
}

// handSet is the part of a StatefulSet's spec that people set themselves. Losing OnDelete could
// roll the pods, and losing replicas would stop them.
type handSet struct {
	Replicas             *int32                           `json:"replicas,omitempty"`
	UpdateStrategy       appsv1.StatefulSetUpdateStrategy `json:"updateStrategy"`
	MinReadySeconds      int32                            `json:"minReadySeconds,omitempty"`
	RevisionHistoryLimit *int32                           `json:"revisionHistoryLimit,omitempty"`
	Template             struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
	} `json:"template,omitzero"`
}

// dissolve deletes the StatefulSet around its running pods, once its successor is known to be valid.
func (p *pass) dissolve(ctx context.Context, desired, live *appsv1.StatefulSet) error {
	trial := desired.DeepCopy()
	trial.Name += "-trial"
	if _, err := apply.Preview(ctx, p.process.Client, trial); err != nil {
		return err
	}
	note := handover{
		From: live.UID, Digest: desired.Annotations[meta.TemplateDigestAnnotation], Template: desired.Spec.Template, Nodes: ptr.Deref(desired.Spec.Replicas, *live.Spec.Replicas),
		HandSet: handSet{
			UpdateStrategy: live.Spec.UpdateStrategy, MinReadySeconds: live.Spec.MinReadySeconds,
			RevisionHistoryLimit: live.Spec.RevisionHistoryLimit,
		},
	}
	if p.Object.Spec.Compute.Replicas == nil {
		note.HandSet.Replicas = live.Spec.Replicas
	}
	if at, found := live.Spec.Template.Annotations[restartedAt]; found {
		note.HandSet.Template.Metadata.Annotations = map[string]string{restartedAt: at}
	}
	data, err := json.Marshal(note)
	if err != nil {
		return err
	}
	err = p.Writer.Annotate(ctx, p.headless, meta.CarriedSettingsManager, map[string]string{meta.CarriedSettingsAnnotation: string(data)})
	if err != nil {
		return err
	}
	if err := p.Confirm(ctx); err != nil {
		return err
	}
	return p.Writer.Delete(ctx, live, metav1.DeletePropagationOrphan)
}

func (p *pass) handover() (note handover, found bool) {
	err := json.Unmarshal([]byte(p.headless.Annotations[meta.CarriedSettingsAnnotation]), &note)
	return note, err == nil
}

// inheritInto gives a successor everything at its creation.
func (h handover) inheritInto(desired *appsv1.StatefulSet) {
	spec := &desired.Spec
	if h.Digest == desired.Annotations[meta.TemplateDigestAnnotation] {
		spec.Template = h.Template
	}
	spec.Template.Annotations = inherit.Merge(h.HandSet.Template.Metadata.Annotations, spec.Template.Annotations)
	spec.Replicas = cmp.Or(spec.Replicas, h.HandSet.Replicas)
	spec.UpdateStrategy, spec.MinReadySeconds = h.HandSet.UpdateStrategy, h.HandSet.MinReadySeconds
	spec.RevisionHistoryLimit = h.HandSet.RevisionHistoryLimit
}

// completeHandover gives the hand-set fields a manager of their own, so that they outlast our next apply.
func (p *pass) completeHandover(ctx context.Context, note handover, live *appsv1.StatefulSet) error {
	if note.From != live.UID {
		spec, err := json.Marshal(note.HandSet)
		if err != nil {
			return err
		}
		if err := p.Writer.ApplySpec(ctx, live, meta.CarriedSettingsManager, spec); err != nil {
			return err
		}
	}
	var err error
	p.headless, err = apply.Amend(ctx, p.Writer, p.headless, func(service *corev1.Service) {
		delete(service.Annotations, meta.CarriedSettingsAnnotation)
	})
	return err
}
