package cluster

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/cluster/decide"
	"github.com/restate-gitops/restate-operator/internal/reconciler/apply"
)

// answer returns the observation's answers with that to one more question.
func (r reader) answer(ctx context.Context, seen decide.Observed, question decide.Question) (decide.Answers, error) {
	var err error
	answers := seen.Answers.Clone()
	switch q := question.(type) {
	case decide.AskJobPods:
		answers.JobPods[q.GetName()], err = r.Evidence(ctx, q.Workload)
	case decide.AskConfigUsers:
		answers.ConfigUsers, err = r.configUsers(ctx, seen.Cluster.Name)
	case decide.AskHeld:
		templateOf := func(set *appsv1.StatefulSet) *corev1.PodTemplateSpec { return &set.Spec.Template }
		refusal := apply.HoldTemplate(ctx, r.DryRun, q.Desired, seen.StatefulSet, templateOf, seen.Builder().KeepPlainCombine)
		answers.Held = &decide.DryRun{StatefulSet: q.Desired, Err: refusal}
	case decide.AskPreview:
		preview, refusal := apply.Preview(ctx, r.DryRun, q.Desired)
		answers.Previews[q.Desired.Name] = decide.DryRun{StatefulSet: preview, Err: refusal}
	}
	return answers, err
}

func (r reader) configUsers(ctx context.Context, cluster string) (*decide.ConfigUsers, error) {
	pods, err := r.Pods(ctx, cluster, v1.SelectorLabels(cluster))
	if err != nil {
		return nil, err
	}
	var revisions appsv1.ControllerRevisionList
	err = r.API.List(ctx, &revisions, client.InNamespace(cluster), client.MatchingLabels(v1.SelectorLabels(cluster)))
	return &decide.ConfigUsers{Pods: pods, Revisions: revisions.Items}, err
}
