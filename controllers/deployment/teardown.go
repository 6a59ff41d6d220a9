package deployment

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/build/service"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/rollout"
)

// teardownPatience is how long a terminating namespace waits for a Restate that does not answer.
const teardownPatience = 2 * time.Minute

// tearDown is the deletion in a terminating namespace, which takes pods and records at once and lets
// nothing be rebuilt. Idle versions are deregistered. Those with work stay registered, so that the
// work can resume if the namespace returns, or be moved to another version.
func (p *pass) tearDown(ctx context.Context, deletion rollout.Deletion) (outcome.Outcome, error) {
	p.inTeardown = true
	p.recallVersions()
	lost := "The namespace of RestateDeployment " + p.Key.String() + " was deleted"
	patience := p.Object.DeletionTimestamp.Add(teardownPatience).Sub(p.Now)
	if deletion.Policy == v1beta1.DeleteAbandon || deletion.Policy == v1beta1.DeleteOrphan {
		p.warnOfRegistrations(lost)
		return deleted, nil
	}
	if err := p.observe(ctx); err != nil {
		return outcome.Outcome{}, err
	}
	defer p.follow(ctx)

	before := p.observed(everyVersion)
	if _, err := p.carryOut(ctx, deletion.Drain(before).Decide()); err != nil {
		return outcome.Outcome{}, err
	}
	p.warnOfAbandonedWork(before)

	// A removal may free the version that was waiting for it.
	unsettled := (len(p.versions) > 0 && len(p.versions) < len(before)) ||
		slices.ContainsFunc(p.versions, func(v *tracked) bool { return v.verdict.HeldBy == "" || v.verdict.Fault.Objects() })
	if unsettled && (patience > 0 || len(p.versions) < len(before)) {
		return p.reportDeletion(deletion).Within(max(min(patience, time.Second), time.Millisecond)), nil
	}
	p.warnOfRegistrations(lost)
	return deleted, nil
}

// recallVersions makes a stand-in record of each version that status lists. It has no UID, and is never stored.
func (p *pass) recallVersions() {
	for _, listed := range p.Stored.Status.Versions {
		if listed.DeploymentID == "" {
			continue
		}
		record := service.EmptyRecord(p.Object, listed.Name, p.Object.Spec.Mode(), p.Now)
		record.Status.State = v1beta1.VersionRetired
		record.Spec.Registrations = []v1alpha1.Registration{{Endpoint: p.Object.Spec.Restate.Register, DeploymentID: listed.DeploymentID}}
		p.versions = append(p.versions, &tracked{record: record})
	}
}

// witness returns the object that gets the events of a deletion. A terminating namespace accepts
// none, but those about the Namespace itself are kept elsewhere.
func (p *pass) witness() client.Object {
	if p.inTeardown {
		return &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: p.Key.Namespace}}
	}
	return p.Object
}
