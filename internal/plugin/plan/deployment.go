package plan

import (
	"bytes"
	"context"
	"reflect"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	deploymentbuild "github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
	"github.com/restate-gitops/restate-operator/internal/restate/urls"
)

func (o *objectPlan) deployment(ctx context.Context, before, after *v1beta1.RestateDeployment) error {
	existing, err := o.liveVersions(ctx, after)
	if err != nil {
		return err
	}
	next, err := o.after.Version(after, existing)
	if err != nil {
		return err
	}
	template, exists := existing[next.Name]
	exists = exists && template == next.Spec.Template
	o.checkPinned(after)
	// named is "version NAME", or "version" if the name may be wrong.
	named, isExact := "version", o.after.KnowsVersionName(after)
	if isExact {
		named += " " + next.Name
	}
	if before == nil {
		switch {
		case exists:
			o.add(Create, "created, and adopts the running %s", next.Name)
		case isExact:
			o.add(Create, "created as %s%s", named, describeGates(after, next.Name))
		default:
			o.add(Create, "created%s", describeGates(after, next.Name))
		}
		return nil
	}

	// previous is nil if the old spec was invalid, since such a spec never made a version.
	previous, _ := o.before.Version(before, existing)
	same := previous != nil && previous.Name == next.Name
	switch {
	case o.Live != nil && !isExact && !exists:
		o.add(Unknown, "it may get a new version, since not all that the version's name depends on is known")
	case !same && exists:
		o.add(NewVersion, "rolls back to %s, the newer one drains", next.Name)
	case !same, o.Live != nil && !exists:
		o.add(NewVersion, "new %s, the old one drains%s", named, describeRollout(after, next.Name))
		o.lostConfig(before)
	case next.Spec.Mode == v1beta1.KnativeMode && !bytes.Equal(previous.Spec.Workload.Raw, next.Spec.Workload.Raw):
		o.add(Restart, "changes %s in place, also for its running invocations", next.Name)
	case next.Spec.Replicas != previous.Spec.Replicas:
		o.add(Scale, "scales from %d to %s", previous.Spec.Replicas, count(next.Spec.Replicas, "pod"))
	}
	o.rolloutSettings(before, after, next.Name)
	was, is := before.Spec.Restate.Register, after.Spec.Restate.Register
	if !reflect.DeepEqual(was, is) {
		o.add(Update, "registers with %s, and drains against %s", urls.Describe(is), urls.Describe(was))
	}
	return nil
}

// liveVersions returns the template text of each version, by name. It reads the workloads, since the
// Rust operator creates no RestateVersions.
func (o *objectPlan) liveVersions(ctx context.Context, d *v1beta1.RestateDeployment) (map[string]string, error) {
	if o.Live == nil {
		return nil, nil
	}
	selector := deploymentbuild.OwnLabels(d)
	kind := appsv1.SchemeGroupVersion.WithKind("ReplicaSet")
	if d.Spec.Mode() == v1beta1.KnativeMode {
		kind = deploymentbuild.ConfigurationKind
		delete(selector, meta.OwnedByLabel)
	}
	workloads := &metav1.PartialObjectMetadataList{}
	workloads.SetGroupVersionKind(kind.GroupVersion().WithKind(kind.Kind + "List"))
	err := o.Live.List(ctx, workloads, client.InNamespace(d.Namespace), client.MatchingLabels(selector))
	if err != nil && !apimeta.IsNoMatchError(err) {
		return nil, err
	}
	templates := map[string]string{}
	for _, workload := range workloads.Items {
		templates[workload.Name] = workload.Annotations[meta.PodTemplateAnnotation]
	}
	return templates, nil
}

// rolloutSettings reports what the operator does because rollout settings changed, even without a new version.
func (o *objectPlan) rolloutSettings(before, after *v1beta1.RestateDeployment, version string) {
	progress := before.Status.Rollout
	wasRolledBack := progress != nil && progress.Version == version && progress.Phase == v1beta1.RolloutRolledBack
	if wasRolledBack && !equality.Semantic.DeepEqual(before.Spec.Rollout, after.Spec.Rollout) {
		o.add(NewVersion, "tries %s again, which failed its analysis, because spec.rollout changed", version)
	}
	for _, gate := range after.Spec.Rollout.Gates {
		approves := gate.Approval != nil && gate.Approval.Version == version
		isUnchanged := slices.ContainsFunc(before.Spec.Rollout.Gates, func(old v1beta1.Gate) bool {
			return reflect.DeepEqual(old, gate)
		})
		if approves && !isUnchanged {
			o.add(Update, "approves %s at the gate %s", version, gate.Name)
		}
	}
	move := after.Spec.Restate.MoveInvocations
	if move != nil && before.Spec.Restate.MoveInvocations == nil {
		o.add(Update, "from now on, moves the waiting invocations of versions that have drained for %s", move.After)
	}
}

// describeGates returns a sentence to append to a message, about the gates that a new version must still pass.
func describeGates(d *v1beta1.RestateDeployment, version string) string {
	var names []string
	for _, gate := range d.Spec.Rollout.Gates {
		if gate.Approval == nil || !deploymentbuild.Approved(d, gate, version) {
			names = append(names, gate.Name)
		}
	}
	if len(names) == 0 {
		return ""
	}
	return ". It gets traffic only after " + list(names)
}

// describeRollout is describeGates, followed by a sentence about the analysis if there is one.
func describeRollout(d *v1beta1.RestateDeployment, version string) string {
	text := describeGates(d, version)
	analysis := d.Spec.Rollout.Analysis
	if analysis != nil {
		text += ". It is rolled back if it fails within " + string(analysis.Window)
	}
	return text
}

// lostConfig warns of a ConfigMap or Secret that the change removes while the old version may still need it.
func (o *objectPlan) lostConfig(old *v1beta1.RestateDeployment) {
	if old.Spec.Rollout.SnapshotConfig || o.Live != nil {
		return
	}
	for _, reference := range deploymentbuild.References(old.Spec.Template.Spec.Raw) {
		key := render.Key{Kind: reference.Kind, Namespace: old.Namespace, Name: reference.Name}
		if o.isPruned(key) {
			o.add(Remove, "%s is pruned, and the old version's pods need it to start again. "+
				"spec.rollout.snapshotConfig prevents that", reference)
		}
	}
}
