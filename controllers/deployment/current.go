package deployment

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/apply"
	"github.com/restate-gitops/restate-operator/internal/build/service"
	"github.com/restate-gitops/restate-operator/internal/frame"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/watch"
)

// runCurrent finds or makes the version that the spec describes, and runs it.
func (p *pass) runCurrent(ctx context.Context) (outcome.Outcome, error) {
	home := p.home(ctx)
	if home.cloud == nil && p.Object.Spec.Restate.Register.Cloud != "" && p.Object.Spec.Restate.TunnelMode == v1beta1.TunnelInProcess {
		return outcome.Outcome{}, home.err
	}
	snapshot, err := service.TakeSnapshot(p.Object, p.snapshotSecrets, func(config service.Config) (client.Object, error) { return p.readConfig(ctx, config) })
	if err != nil {
		return outcome.Outcome{}, err
	}
	inputs, err := service.Inputs(p.Object, home.cloud, snapshot)
	if err != nil {
		return outcome.Outcome{}, err
	}
	desired, err := service.Record(p.Object, inputs, snapshot, service.Suffix(p.Object, inputs, p.templates()), p.Now)
	if err != nil {
		return outcome.Outcome{}, err
	}

	v := p.find(desired.Name)
	if v == nil || v.record.Spec.Mode != desired.Spec.Mode || (service.Tag(p.Object) == "" && v.record.Spec.Template != inputs.Template) {
		if refused, err := p.create(ctx, desired); refused.Objects() || err != nil {
			return refused, err
		}
		v = p.versions[0]
	}
	if p.current, err = p.standIn(ctx, v); err != nil {
		return outcome.Outcome{}, err
	}
	if p.current != v {
		return outcome.Outcome{}, p.runStandIn(ctx)
	}
	if err := cmp.Or(p.reuse(ctx, v, desired), p.ensureCopies(ctx, v, snapshot)); err != nil {
		return outcome.Outcome{}, err
	}
	return outcome.Outcome{}, p.formOf(v).runCurrent(ctx, v)
}

// runStandIn runs the version before a rejected one, as its record has it.
func (p *pass) runStandIn(ctx context.Context) error {
	v := p.current
	desired := v.record.DeepCopy()
	desired.Spec.Replicas = p.rejected.record.Spec.Replicas
	if err := p.reuse(ctx, v, desired); err != nil {
		return err
	}
	err := p.formOf(v).runCurrent(ctx, v)
	for _, entry := range v.record.Spec.Registrations {
		if p.server(ctx, entry.Endpoint) == p.home(ctx) {
			// The spec's servicePath may be the rejected version's alone.
			v.url = cmp.Or(entry.URL, v.url)
		}
	}
	return err
}

// templates returns the template text of each version, by name.
func (p *pass) templates() map[string]string {
	templates := map[string]string{}
	for _, v := range p.versions {
		templates[v.name()] = v.record.Spec.Template
	}
	return templates
}

// reuse makes an existing version the current one.
func (p *pass) reuse(ctx context.Context, v *tracked, desired *v1alpha1.RestateVersion) error {
	if err := p.stamp(ctx, v, time.Time{}); err != nil {
		return err
	}
	return p.editRecord(ctx, v, func(record *v1alpha1.RestateVersion) {
		record.Spec.Replicas = desired.Spec.Replicas
		if record.Status.State != v1beta1.VersionLatest {
			record.Status.State = v1beta1.VersionPending
		}
		// A Configuration changes in place. A ReplicaSet does not, but one that was refused is made anew.
		changeable := record.Spec.Mode == v1beta1.KnativeMode || (v.workload == nil && len(record.Spec.Registrations) == 0)
		if changeable && !bytes.Equal(record.Spec.Workload.Raw, desired.Spec.Workload.Raw) {
			record.Spec.Workload, record.Spec.Template = desired.Spec.Workload, desired.Spec.Template
			record.Status.Since = metav1.NewTime(p.Now)
		}
	})
}

// create writes a new version's record, unless its name is taken.
func (p *pass) create(ctx context.Context, record *v1alpha1.RestateVersion) (outcome.Outcome, error) {
	var taken client.Object
	if other := watch.Get[v1alpha1.RestateVersion](p.Cache, record.Namespace, record.Name); other != nil {
		taken = other
	} else {
		var err error
		if taken, err = p.Writer.Current(ctx, p.form(record.Spec.Mode).empty(record.Name)); err != nil {
			return outcome.Outcome{}, err
		}
		if taken != nil && p.isOurs(taken) {
			// It is on its way into the cache, or out of the cluster.
			return outcome.Outcome{}, frame.Outdated(record.Name)
		}
	}
	if taken != nil && service.Tag(p.Object) != "" {
		return outcome.Outcome{}, apply.Conflict(taken)
	}
	if taken != nil {
		p.Object.Status.CollisionCount = new(ptr.Deref(p.Object.Status.CollisionCount, 0) + 1)
		return outcome.Wait(meta.HashCollision, "The name %s is taken, so the version gets another", record.Name).Within(time.Millisecond), nil
	}

	if err := p.Writer.Create(ctx, record); err != nil {
		return outcome.Outcome{}, err
	}
	p.versions = slices.Insert(p.versions, 0, &tracked{record: record})
	return outcome.Outcome{}, nil
}
