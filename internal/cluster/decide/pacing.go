package decide

import (
	"cmp"
	"encoding/json"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/cluster/nodes"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// For the length of a roll, the StatefulSet's strategy is OnDelete, and the operator deletes the pods. A
// partition would force an order, and so keep a broken node waiting behind healthy ones.
//
// The strategy to return to is noted twice: on the headless Service, which outlasts a recreated StatefulSet,
// and on the StatefulSet, whose OnDelete would look hand-set if that Service were deleted.

// savedStrategy returns the strategy that a roll has replaced, as JSON, or "" if there is no roll.
func savedStrategy(seen Observed) string {
	var onService, onStatefulSet string
	if headless := seen.headless(); headless != nil {
		onService = headless.Annotations[meta.PacedAnnotation]
	}
	if seen.StatefulSet != nil {
		onStatefulSet = seen.StatefulSet.Annotations[meta.PacedAnnotation]
	}
	return cmp.Or(onService, onStatefulSet)
}

func rollerOf(seen Observed) nodes.Roller {
	if savedStrategy(seen) != "" {
		return nodes.RolledByOperator
	}
	if seen.StatefulSet == nil {
		return nodes.RolledByKubernetes
	}
	strategy := seen.StatefulSet.Spec.UpdateStrategy
	hasPartition := strategy.RollingUpdate != nil && ptr.Deref(strategy.RollingUpdate.Partition, 0) > 0
	if strategy.Type == appsv1.OnDeleteStatefulSetStrategyType || hasPartition {
		return nodes.RolledByHand
	}
	return nodes.RolledByKubernetes
}

// holdPods keeps Kubernetes from rolling the pods, if desired is about to change their template.
func holdPods(seen Observed, state nodes.State, desired *appsv1.StatefulSet) step {
	live, saved := seen.StatefulSet, savedStrategy(seen)
	sameTemplate := live.Annotations[meta.TemplateDigestAnnotation] == desired.Annotations[meta.TemplateDigestAnnotation]
	if state.Live < 2 || state.PortTimedOut || state.Roller == nodes.RolledByHand || sameTemplate {
		return step{}
	}
	if saved == "" {
		preview, answered := seen.Answers.Previews[desired.Name]
		switch {
		case !answered:
			return ask(AskPreview{Desired: desired})
		case preview.Err != nil:
			return blocked(result.Of(preview.Err))
		case equality.Semantic.DeepEqual(preview.StatefulSet.Spec.Template, live.Spec.Template):
			return step{}
		}
		data, _ := json.Marshal(live.Spec.UpdateStrategy) // It was decoded from JSON.
		saved = string(data)
	}

	onDelete := appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType}
	actions := action.SetAnnotation(seen.headless(), meta.PacedAnnotation, saved)
	actions = append(actions, setStrategy(live, onDelete, saved)...)
	if len(actions) == 0 {
		return step{}
	}
	// The next reconcile changes the template, and finds the strategy that a recreation must keep.
	return blocked(requeueNow, actions...)
}

func endRoll(seen Observed) action.List {
	var strategy appsv1.StatefulSetUpdateStrategy
	_ = json.Unmarshal([]byte(savedStrategy(seen)), &strategy) // An empty one is the default.
	actions := setStrategy(seen.StatefulSet, strategy, "")
	return append(actions, action.SetAnnotation(seen.headless(), meta.PacedAnnotation, "")...)
}

// setStrategy is no apply, which could not remove the rollingUpdate that the API server has defaulted.
func setStrategy(live *appsv1.StatefulSet, strategy appsv1.StatefulSetUpdateStrategy, saved string) action.List {
	return action.Edit(live, func(edited *appsv1.StatefulSet) {
		edited.Spec.UpdateStrategy = strategy
		kube.SetAnnotation(edited, meta.PacedAnnotation, saved)
	})
}
