package inspect

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"github.com/fluxcd/pkg/runtime/conditions"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
	"github.com/restate-gitops/restate-operator/internal/restate/urls"
)

// Records lists the RestateVersions of one RestateDeployment, or of all if deployment is "".
func (i Inspector) Records(ctx context.Context, namespace, deployment string) ([]*v1alpha1.RestateVersion, error) {
	var records v1alpha1.RestateVersionList
	err := i.Client.List(ctx, &records, client.InNamespace(namespace))
	if err != nil && !apimeta.IsNoMatchError(err) {
		return nil, err
	}
	var found []*v1alpha1.RestateVersion
	for i, record := range records.Items {
		if deployment == "" || record.Spec.Deployment == deployment {
			found = append(found, &records.Items[i])
		}
	}
	return found, nil
}

func describeRecords(records []*v1alpha1.RestateVersion) string {
	var all []string
	for _, record := range records {
		text := record.Name
		for _, entry := range record.Spec.Registrations {
			id := cmp.Or(entry.DeploymentID, "perhaps registered")
			text += fmt.Sprintf(" (%s in %s)", id, urls.Describe(entry.Endpoint))
		}
		all = append(all, text)
	}
	return strings.Join(all, ", ")
}

func (q *inquiry) explainMissing(ctx context.Context) error {
	if q.object.GetKind() == v1beta1.DeploymentKind {
		left, err := q.Records(ctx, q.object.GetNamespace(), q.object.GetName())
		if err != nil {
			return err
		}
		if len(left) > 0 {
			return q.explainLeftVersions(ctx, q.object.GetName(), left)
		}
	}
	q.find(NotFound, "It does not exist.",
		"Check the name, the namespace and the context, and whether your GitOps tool has applied it.")
	return nil
}

// explainVersion explains a RestateVersion by what its RestateDeployment's status says about it.
func (q *inquiry) explainVersion(ctx context.Context) error {
	record, readable := render.Stored(q.object).Typed.(*v1alpha1.RestateVersion)
	if !readable {
		return fmt.Errorf("%s cannot be read", q.Object)
	}
	var d v1beta1.RestateDeployment
	err := q.Client.Get(ctx, client.ObjectKey{Namespace: record.Namespace, Name: record.Spec.Deployment}, &d)
	if apierrors.IsNotFound(err) {
		left, err := q.Records(ctx, record.Namespace, record.Spec.Deployment)
		if err != nil {
			return err
		}
		return q.explainLeftVersions(ctx, record.Spec.Deployment, left)
	}
	for _, listed := range d.Status.Versions {
		if listed.Name == record.Name {
			note := fmt.Sprintf("It is a %s version of RestateDeployment %s. %s", listed.State, d.Name, listed.Message)
			q.Notes = append(q.Notes, strings.TrimSpace(note))
		}
	}
	return err
}

// checkOldVersions reports the versions of a RestateDeployment that are draining, or that cannot drain.
func (q *inquiry) checkOldVersions() {
	d, isDeployment := render.Stored(q.object).Typed.(*v1beta1.RestateDeployment)
	if !isDeployment {
		return
	}
	isStopped := d.Spec.DesiredReplicas() == 0 && d.Spec.Mode() == v1beta1.ReplicaSetMode
	for _, listed := range d.Status.Versions {
		switch {
		case listed.HeldBy == meta.AdminCallFailed && len(q.Findings) == 0:
			q.find(RestateUnreachable, listed.Name+" cannot drain. "+listed.Message,
				"Bring that Restate back. The version keeps its pods meanwhile.")
		case listed.Warning != "":
			q.find(OldVersion, listed.Name+": "+listed.Warning+".",
				"kubectl -n %s describe restateversion %s shows the version, and %s shows its work. The commit is not affected.",
				d.Namespace, listed.Name, listInvocations(d, listed.Name))
			if listed.State == v1beta1.VersionDraining {
				q.Notes = append(q.Notes, describeDrain(d, listed))
			}
		case listed.PodTrouble != "" && conditions.IsReady(d):
			q.Notes = append(q.Notes, listed.Name+" serves with fewer pods than it should. "+
				conditions.GetMessage(d, meta.PodsAvailableCondition))
		case listed.State == v1beta1.VersionLatest && isStopped:
			q.Notes = append(q.Notes, "Calls to "+listed.Name+" wait, because spec.replicas is 0.")
		case listed.State == v1beta1.VersionDraining:
			q.Notes = append(q.Notes, describeDrain(d, listed))
		}
	}
}

func describeDrain(d *v1beta1.RestateDeployment, listed v1beta1.VersionStatus) string {
	id := cmp.Or(listed.DeploymentID, "not registered")
	return withNext(strings.TrimSuffix(fmt.Sprintf("%s (%s) drains. %s", listed.Name, id, listed.Message), ". "),
		nextForDraining(d, listed))
}

func withNext(text, command string) string {
	if command == "" {
		return text
	}
	return text + ". Next: " + command
}

// nextForDraining returns the command that shows or ends what holds a version, or "" if only time is needed.
func nextForDraining(d *v1beta1.RestateDeployment, listed v1beta1.VersionStatus) string {
	switch listed.HeldBy {
	case meta.HeldByDrainDelay, meta.HeldByOlderVersions:
		return ""
	case meta.HeldByAnalysis:
		return fmt.Sprintf("kubectl restate -n %s status rsd/%s --watch", d.Namespace, d.Name)
	}
	return listInvocations(d, listed.Name)
}

func listInvocations(d *v1beta1.RestateDeployment, version string) string {
	return fmt.Sprintf("kubectl restate -n %s invocations rsd/%s --version %s", d.Namespace, d.Name, version)
}

// explainDeletion says what each finalizer waits for, and what would be left behind if it were removed by hand.
func (q *inquiry) explainDeletion(ctx context.Context) error {
	const letFinish = "Let it finish. "
	waits := strings.TrimSuffix(q.ready().Message, ".")
	for _, finalizer := range q.object.GetFinalizers() {
		holds := "The finalizer " + finalizer + " holds its deletion"
		holdsAndWaits := holds + ". " + waits + "."
		switch finalizer {
		case v1beta1.DeploymentFinalizer:
			records, err := q.Records(ctx, q.object.GetNamespace(), q.object.GetName())
			if err != nil {
				return err
			}
			leaked := cmp.Or(describeRecords(records), "no version")
			q.find(FinalizerWaits, holdsAndWaits,
				`kubectl patch %s --type=merge -p '{"spec":{"restate":{"deletePolicy":"background"}}}' `+
					"lets it go now, while its versions drain on. Applying it again then takes them back. "+
					"To give up the invocations instead, set deletePolicy to force, or to abandon if Restate is gone. "+
					"Removing the finalizer by hand would leak %s, running and registered.", q.reference(), leaked)
		case v1.ClusterFinalizer:
			q.find(FinalizerWaits, holds+" until its volumes are protected or deleted.",
				letFinish+"Removing the finalizer by hand would leak the volumes under deletionPolicy Delete, "+
					"and can lose a namespace that is not yet protected.")
		case v1beta1.CloudEnvironmentFinalizer:
			q.find(FinalizerWaits, holdsAndWaits, "Delete the deployments that use it. "+
				"Removing the finalizer by hand would leak the tunnel, and their registrations in Restate Cloud.")
		case v1alpha1.BackupFinalizer:
			q.find(FinalizerWaits, holdsAndWaits, letFinish+
				"Removing the finalizer by hand would leak the snapshots that were to be deleted with it.")
		case v1alpha1.TargetFinalizer:
			q.find(FinalizerWaits, holdsAndWaits, letFinish+
				"Removing the finalizer by hand would leak whatever the server has made for it outside Kubernetes.")
		case v1alpha1.RemoteFinalizer:
			q.find(FinalizerWaits, holdsAndWaits, letFinish+
				"Removing the finalizer by hand would leak finalizers on its targets, which could then not be deleted.")
		case metav1.FinalizerDeleteDependents, metav1.FinalizerOrphanDependents:
			q.find(FinalizerWaits, holds+", for the garbage collector.",
				letFinish+"Removing it by hand would leak nothing but the order of deletion.")
		default:
			q.find(FinalizerWaits, holds+".", "Check the controller that set it. "+
				"Removing it by hand would leak whatever that controller was to clean up.")
		}
	}
	return nil
}
