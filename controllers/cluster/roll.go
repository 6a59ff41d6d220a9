package cluster

import (
	"context"
	"encoding/json"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/apply"
	"github.com/restate-gitops/restate-operator/internal/outcome"
)

// For the length of a roll, the StatefulSet's strategy is OnDelete, and the operator deletes the pods. A partition
// would force an order, and so keep a broken node waiting behind healthy ones. The strategy to return to is
// noted on the headless Service, which outlasts a recreated StatefulSet.

func (p *pass) pacing() bool { return p.headless.Annotations[meta.PacedAnnotation] != "" }

// holdPods keeps Kubernetes from rolling the pods, if desired is about to change their template.
func (p *pass) holdPods(ctx context.Context, desired *appsv1.StatefulSet) error {
	live := p.live
	if live == nil || *live.Spec.Replicas < 2 || p.givenUp() || live.Annotations[meta.TemplateDigestAnnotation] == desired.Annotations[meta.TemplateDigestAnnotation] {
		return nil
	}
	if !p.pacing() {
		strategy := live.Spec.UpdateStrategy
		if strategy.Type == appsv1.OnDeleteStatefulSetStrategyType || (strategy.RollingUpdate != nil && ptr.Deref(strategy.RollingUpdate.Partition, 0) > 0) {
			// A person has taken the roll into their own hands.
			return nil
		}
		next, err := apply.Preview(ctx, p.process.Client, desired)
		if err != nil || equality.Semantic.DeepEqual(next.Spec.Template, live.Spec.Template) {
			return err
		}
		note, err := json.Marshal(strategy)
		if err != nil {
			return err
		}
		if err := p.notePacing(ctx, string(note)); err != nil {
			return err
		}
	}
	return p.setStrategy(ctx, appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType})
}

func (p *pass) notePacing(ctx context.Context, note string) (err error) {
	p.headless, err = apply.Amend(ctx, p.Writer, p.headless, func(service *corev1.Service) { apply.SetAnnotation(service, meta.PacedAnnotation, note) })
	return err
}

// setStrategy is no apply, which could not remove the rollingUpdate that the API server has defaulted.
func (p *pass) setStrategy(ctx context.Context, strategy appsv1.StatefulSetUpdateStrategy) (err error) {
	p.live, err = apply.Amend(ctx, p.Writer, p.live, func(set *appsv1.StatefulSet) { set.Spec.UpdateStrategy = strategy })
	return err
}

// roll restarts the next node, once Restate says that the others can do without it.
func (p *pass) roll(ctx context.Context) (outcome.Outcome, error) {
	if !p.pacing() {
		return proceed(nil)
	}
	// Only then does the survey know which pods are outdated.
	if p.live.Generation != p.surveyedGeneration {
		return outcome.Wait(meta.NodesRolling, "Kubernetes has not acted on the changed StatefulSet yet").Within(briskSurveys), nil
	}
	restart, report := p.seen.Roll(p.steady)
	switch {
	case !report.Objects(), p.givenUp(), len(p.seen.Pods) < 2:
		var strategy appsv1.StatefulSetUpdateStrategy
		_ = json.Unmarshal([]byte(p.headless.Annotations[meta.PacedAnnotation]), &strategy) // An empty one is the default.
		if err := p.setStrategy(ctx, strategy); err != nil {
			return proceed(err)
		}
		return proceed(p.notePacing(ctx, ""))
	case p.unreachable():
		return outcome.Wait(meta.NodesRolling, "The roll waits for the nodes to answer on port 5122"), nil
	case restart != "":
		if err := p.Confirm(ctx); err != nil {
			return proceed(err)
		}
		p.Note(meta.NodeRestarted, "%s", report.Message)
		return report.Within(time.Millisecond), p.Writer.Delete(ctx, p.pod(restart), metav1.DeletePropagationBackground)
	}
	return report, nil
}
