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
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	deploymentbuild "github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
	"github.com/restate-gitops/restate-operator/internal/restate/urls"
)

func (v *verdicts) deploymentRemoval(d *v1beta1.RestateDeployment) {
	switch spec := d.Spec.Restate; {
	case spec.DeletePolicy == v1beta1.DeleteForce, spec.DeletePolicy == v1beta1.DeleteAbandon:
		v.add(DataLoss, "removed at once, and unfinished invocations are stranded (deletePolicy %s)", spec.DeletePolicy)
	case spec.DeletePolicy == v1beta1.DeleteOrphan:
		v.add(Remove, "removed, and its versions run on for a successor")
	case spec.Drain.OnTimeout == v1beta1.OnTimeoutForce:
		v.add(DataLoss, "removed, and invocations that outlast %v are stranded (onTimeout force)", spec.Drain.Timeout())
	default:
		v.add(Remove, "removed once its invocations have finished")
	}
}

func (v *verdicts) deployment(ctx context.Context, before, after *v1beta1.RestateDeployment) error {
	existing, err := v.liveVersions(ctx, after)
	if err != nil {
		return err
	}
	next, err := v.after.Version(after, existing)
	if err != nil {
		return err
	}
	template, exists := existing[next.Name]
	exists = exists && template == next.Spec.Template
	if before == nil {
		if exists {
			v.add(Create, "created, and adopts the running %s", next.Name)
		} else {
			v.add(Create, "created as version %s%s", next.Name, gates(after, next.Name))
		}
		return nil
	}

	// An old spec that could not work has no version.
	previous, _ := v.before.Version(before, existing)
	switch same := previous != nil && previous.Name == next.Name; {
	case !same && exists:
		v.add(NewVersion, "rolls back to %s, the newer one drains", next.Name)
	case !same, v.Live != nil && !exists:
		v.add(NewVersion, "new version %s, the old one drains%s", next.Name, trials(after, next.Name))
		v.lostConfig(before)
	case next.Spec.Mode == v1beta1.KnativeMode && !bytes.Equal(previous.Spec.Workload.Raw, next.Spec.Workload.Raw):
		v.add(Restart, "changes %s in place, also for its running invocations", next.Name)
	case next.Spec.Replicas != previous.Spec.Replicas:
		v.add(Scale, "scales from %d to %s", previous.Spec.Replicas, count(next.Spec.Replicas, "pod"))
	}
	v.rolloutSettings(before, after, next.Name)
	if was, is := before.Spec.Restate.Register, after.Spec.Restate.Register; !reflect.DeepEqual(was, is) {
		v.add(Update, "registers with %s, and drains against %s", urls.Describe(is), urls.Describe(was))
	}
	return nil
}

// liveVersions returns the template text of each version, by name. It asks the workloads, since the
// Rust operator keeps no records.
func (v *verdicts) liveVersions(ctx context.Context, d *v1beta1.RestateDeployment) (map[string]string, error) {
	if v.Live == nil {
		return nil, nil
	}
	workloads, selector := &metav1.PartialObjectMetadataList{}, deploymentbuild.OwnLabels(d)
	kind := appsv1.SchemeGroupVersion.WithKind("ReplicaSet")
	if d.Spec.Mode() == v1beta1.KnativeMode {
		kind = deploymentbuild.ConfigurationKind
		delete(selector, meta.OwnedByLabel)
	}
	workloads.SetGroupVersionKind(schema.GroupVersionKind{Group: kind.Group, Version: kind.Version, Kind: kind.Kind + "List"})
	if err := v.Live.List(ctx, workloads, client.InNamespace(d.Namespace), client.MatchingLabels(selector)); err != nil && !apimeta.IsNoMatchError(err) {
		return nil, err
	}
	templates := map[string]string{}
	for _, workload := range workloads.Items {
		templates[workload.Name] = workload.Annotations[meta.PodTemplateAnnotation]
	}
	return templates, nil
}

// rolloutSettings reports what a change of the settings alone sets off.
func (v *verdicts) rolloutSettings(before, after *v1beta1.RestateDeployment, version string) {
	if progress := before.Status.Rollout; progress != nil && progress.Version == version && progress.Phase == v1beta1.RolloutRolledBack &&
		!equality.Semantic.DeepEqual(before.Spec.Rollout, after.Spec.Rollout) {
		v.add(NewVersion, "tries %s again, which failed its analysis, because spec.rollout changed", version)
	}
	for _, gate := range after.Spec.Rollout.Gates {
		if gate.Approval != nil && gate.Approval.Version == version &&
			!slices.ContainsFunc(before.Spec.Rollout.Gates, func(old v1beta1.Gate) bool { return reflect.DeepEqual(old, gate) }) {
			v.add(Update, "approves %s at the gate %s", version, gate.Name)
		}
	}
	if move := after.Spec.Restate.MoveInvocations; move != nil && before.Spec.Restate.MoveInvocations == nil {
		v.add(Update, "from now on, moves the waiting invocations of versions that have drained for %s", move.After)
	}
}

// gates names those that a new version must pass.
func gates(d *v1beta1.RestateDeployment, version string) string {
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

func trials(d *v1beta1.RestateDeployment, version string) string {
	text := gates(d, version)
	if analysis := d.Spec.Rollout.Analysis; analysis != nil {
		text += ". It is rolled back if it fails within " + string(analysis.Window)
	}
	return text
}

// lostConfig warns of a ConfigMap that goes with the commit, while the old version may still need it.
func (v *verdicts) lostConfig(old *v1beta1.RestateDeployment) {
	for _, reference := range deploymentbuild.References(old.Spec.Template.Spec.Raw) {
		key := render.Key{Kind: reference.Kind, Namespace: old.Namespace, Name: reference.Name}
		if !old.Spec.Rollout.SnapshotConfig && v.Live == nil && v.Old[key] != nil && v.New[key] == nil {
			v.add(Remove, "%s is pruned, and the old version's pods need it to start again. spec.rollout.snapshotConfig prevents that", reference)
		}
	}
}
