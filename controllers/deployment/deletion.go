package deployment

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/build/service"
	"github.com/restate-gitops/restate-operator/internal/endpoint"
	"github.com/restate-gitops/restate-operator/internal/frame"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/rollout"
)

var deleted = outcome.Finish(meta.DeleteRequested, "Nothing holds the deletion")

// Finalize removes the versions as the deletePolicy says.
func (c *controller) Finalize(ctx context.Context, framed *frame.Pass[*v1beta1.RestateDeployment]) (outcome.Outcome, error) {
	p := c.begin(framed)
	p.Object.Status.Rollout = nil
	deletion := rollout.NewDeletion(p.Object, p.Now)
	if going, err := p.namespaceIsGoing(ctx, p.Key.Namespace); err != nil {
		return outcome.Outcome{}, err
	} else if going {
		return p.tearDown(ctx, deletion)
	}
	if err := p.gather(ctx); err != nil {
		return outcome.Outcome{}, err
	}

	switch deletion.Policy {
	case v1beta1.DeleteOrphan:
		return p.finish(ctx, "Left %s running and registered, for a successor of the same name")
	case v1beta1.DeleteAbandon:
		return p.abandon(ctx)
	default:
		return p.drainAll(ctx, deletion)
	}
}

func (p *pass) drainAll(ctx context.Context, deletion rollout.Deletion) (outcome.Outcome, error) {
	if stored := p.Stored.Status.Deletion; deletion.Forcing() && (stored == nil || stored.Phase != v1beta1.DeletionForcing) {
		// What cannot be undone is announced first.
		return p.reportDeletion(deletion).Within(time.Millisecond), nil
	}
	if err := p.observe(ctx); err != nil {
		return outcome.Outcome{}, err
	}
	defer p.follow(ctx)
	if failed, err := p.restoreSettings(ctx, true); err != nil || (failed.Objects() && !deletion.Forcing()) {
		p.reportDeletion(deletion)
		return failed, err
	}

	before := p.observed(everyVersion)
	next, err := p.carryOut(ctx, deletion.Drain(before).Decide())
	p.warnOfAbandonedWork(before)
	if err == nil && !slices.ContainsFunc(p.versions, func(v *tracked) bool { return v.verdict.HeldBy != meta.HeldByRetainedData }) {
		return p.finish(ctx, "Scaled %s to zero and kept them, because the data of their RestateCluster was kept. "+
			"Applying both objects again resumes their invocations")
	}
	nextMove := p.moveInvocations(ctx)
	return p.reportDeletion(deletion).Within(next).Within(nextMove), err
}

func (p *pass) reportDeletion(deletion rollout.Deletion) outcome.Outcome {
	var verdicts []rollout.Verdict
	for _, v := range p.versions {
		verdicts = append(verdicts, v.verdict)
	}
	var result outcome.Outcome
	p.Object.Status.Deletion, result = deletion.Report(p.observed(everyVersion), verdicts, p.Stored.Status.Deletion)
	p.reportVersions()
	return result
}

func (p *pass) warnOfAbandonedWork(before []rollout.Version) {
	var abandoned []string
	for _, v := range before {
		if p.find(v.Name) == nil && v.Work().Total() > 0 {
			abandoned = append(abandoned, rollout.DescribePending(v.Pending()))
		}
	}
	if len(abandoned) > 0 {
		p.WarnAbout(p.witness(), meta.ForcedDeletion, "Removed versions with unfinished invocations: %s", strings.Join(abandoned, ", "))
	}
}

// abandon removes the versions without a call to Restate.
func (p *pass) abandon(ctx context.Context) (outcome.Outcome, error) {
	if err := p.Confirm(ctx); err != nil {
		return outcome.Outcome{}, err
	}
	p.warnOfRegistrations("Abandoned")
	for _, v := range slices.Clone(p.versions) {
		if err := p.discard(ctx, v); err != nil {
			return outcome.Outcome{}, err
		}
	}
	return p.finish(ctx, "")
}

func (p *pass) warnOfRegistrations(cause string) {
	var left []string
	for _, v := range p.versions {
		for _, entry := range v.record.Spec.Registrations {
			left = append(left, fmt.Sprintf("%s (%s, in %s)", cmp.Or(entry.DeploymentID, entry.URL), v.name(), endpoint.Describe(entry.Endpoint)))
		}
	}
	if len(left) > 0 {
		p.WarnAbout(p.witness(), meta.RegistrationsLeft, "%s. These stay registered, without pods: %s", cause, strings.Join(left, ", "))
	}
}

// finish ends the deletion, once the API server agrees that no version was overlooked. keptNote
// describes the versions that stay.
func (p *pass) finish(ctx context.Context, keptNote string) (outcome.Outcome, error) {
	var lists []client.ObjectList
	if len(validation.IsValidLabelValue(p.Key.Name)) == 0 {
		lists = append(lists, &v1alpha1.RestateVersionList{}, &appsv1.ReplicaSetList{})
	}
	for _, list := range lists {
		if err := p.API.List(ctx, list, client.InNamespace(p.Key.Namespace), client.MatchingLabels(service.OwnLabels(p.Object))); err != nil {
			return outcome.Outcome{}, err
		}
		err := apimeta.EachListItem(list, func(item runtime.Object) error {
			if object := item.(client.Object); object.GetDeletionTimestamp() == nil && p.isOurs(object) && p.find(object.GetName()) == nil {
				return frame.Outdated(object.GetName())
			}
			return nil
		})
		if err != nil {
			return outcome.Outcome{}, err
		}
	}
	var kept []string
	for _, v := range p.versions {
		kept = append(kept, v.name())
	}
	if len(kept) > 0 {
		p.Note(meta.VersionsKept, keptNote, strings.Join(kept, ", "))
	}
	return deleted, nil
}
