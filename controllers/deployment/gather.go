package deployment

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/apply"
	"github.com/restate-gitops/restate-operator/internal/build/service"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/watch"
)

// gather finds the deployment's versions by record and by label. That includes those of the Rust
// operator, and those of an earlier RestateDeployment of the same name.
func (p *pass) gather(ctx context.Context) error {
	for _, record := range watch.Children[v1alpha1.RestateVersion](p.Cache, p.Object) {
		p.versions = append(p.versions, &tracked{record: record})
	}
	// Both forms, because the Rust operator let a deployment change its mode.
	for _, mode := range []v1beta1.DeploymentMode{v1beta1.ReplicaSetMode, v1beta1.KnativeMode} {
		workloads, err := p.form(mode).workloads(ctx)
		if err != nil {
			return err
		}
		for _, workload := range workloads {
			if err := p.claim(ctx, mode, workload); err != nil {
				return err
			}
		}
	}
	slices.SortFunc(p.versions, func(a, b *tracked) int {
		return cmp.Or(b.record.Spec.CreatedAt.Compare(a.record.Spec.CreatedAt.Time), cmp.Compare(a.name(), b.name()))
	})
	return p.checkNoneVanished(ctx)
}

func (p *pass) find(name string) *tracked {
	if at := slices.IndexFunc(p.versions, func(v *tracked) bool { return v.name() == name }); at >= 0 {
		return p.versions[at]
	}
	return nil
}

// isOurs reports whether a workload is a version of this deployment.
func (p *pass) isOurs(workload client.Object) bool {
	parent, _ := deploymentOf(workload)
	controller := metav1.GetControllerOfNoCopy(workload)
	return parent == p.Key && workload.GetLabels()[meta.ManagedByLabel] == meta.Operator && (controller == nil ||
		(controller.Kind == v1beta1.DeploymentKind && controller.Name == p.Key.Name) ||
		(controller.Kind == v1alpha1.VersionKind && controller.Name == workload.GetName()))
}

func (p *pass) claim(ctx context.Context, mode v1beta1.DeploymentMode, workload client.Object) error {
	if workload.GetDeletionTimestamp() != nil || !p.isOurs(workload) {
		return nil
	}
	v := p.find(workload.GetName())
	if v == nil {
		record, err := p.recordFor(ctx, mode, workload)
		if err != nil {
			return err
		}
		v = &tracked{record: record}
		p.versions = append(p.versions, v)
	}
	if v.record.Spec.Mode != mode {
		return nil
	}
	v.workload = workload

	owners := service.Owners(p.Object, v.record)
	if len(workload.GetOwnerReferences()) >= len(owners) && metav1.IsControlledBy(workload, v.record) &&
		(p.Object.DeletionTimestamp != nil || workload.GetOwnerReferences()[0].UID == p.Object.UID) {
		return nil
	}
	// A reference to a deployment that is gone, from a stale cache, could get the workload collected.
	if err := p.Confirm(ctx); err != nil {
		return err
	}
	for _, owner := range workload.GetOwnerReferences() {
		if owner.Kind != v1beta1.DeploymentKind && owner.Kind != v1alpha1.VersionKind {
			owners = append(owners, owner)
		}
	}
	var err error
	v.workload, err = apply.Edit(ctx, p.Writer, workload, func(workload client.Object) { workload.SetOwnerReferences(owners) })
	return err
}

// recordFor writes the record of a workload that has none, from the annotations on it.
func (p *pass) recordFor(ctx context.Context, mode v1beta1.DeploymentMode, workload client.Object) (*v1alpha1.RestateVersion, error) {
	record := service.EmptyRecord(p.Object, workload.GetName(), mode, workload.GetCreationTimestamp().Time)
	record.Spec.Template = workload.GetAnnotations()[meta.PodTemplateAnnotation]
	record.Status = v1alpha1.RestateVersionStatus{State: v1beta1.VersionDraining, Since: metav1.NewTime(p.Now)}
	if err := p.form(mode).describe(record, workload); err != nil {
		return nil, err
	}

	registration := v1alpha1.Registration{
		Endpoint: p.Object.Spec.Restate.Register, DeploymentID: workload.GetAnnotations()[meta.DeploymentIDAnnotation],
	}
	// Without an id it may still be registered, if the id was lost in a crash. Its URL will tell.
	if home := p.home(ctx); registration.DeploymentID == "" && mode == v1beta1.ReplicaSetMode && home.err == nil {
		registration.URL, _ = service.URL(p.Object, record, home.cloud, p.clusterDNS)
	}
	if registration.DeploymentID != "" || registration.URL != "" {
		record.Spec.Registrations = []v1alpha1.Registration{registration}
	}
	return record, p.Writer.Create(ctx, record)
}

// checkNoneVanished keeps the ids in status while a namespace is being emptied: they are then the
// only trace of the registrations.
func (p *pass) checkNoneVanished(ctx context.Context) error {
	for _, listed := range p.Stored.Status.Versions {
		if listed.DeploymentID == "" || p.find(listed.Name) != nil {
			continue
		}
		if terminating, err := p.namespaceIsGoing(ctx, p.Key.Namespace); err != nil || terminating {
			return cmp.Or(err, outcome.Defer().Err())
		}
		if listed.State != v1beta1.VersionRetired && p.Object.DeletionTimestamp == nil {
			p.Warn(meta.VersionLost, "The workload and the record of %s were both deleted. Restate may still know it as %s",
				listed.Name, listed.DeploymentID)
		}
	}
	return nil
}

// namespaceIsGoing reports whether a namespace is terminating or gone. One that the operator may
// not read counts as staying.
func (p *pass) namespaceIsGoing(ctx context.Context, name string) (bool, error) {
	var namespace corev1.Namespace
	err := p.API.Get(ctx, client.ObjectKey{Name: name}, &namespace)
	if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
		return apierrors.IsNotFound(err), nil
	}
	return namespace.DeletionTimestamp != nil, err
}
