package deployment

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/apply"
	"github.com/restate-gitops/restate-operator/internal/observer"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/rollout"
)

// stampLayout is how the Rust operator writes times in annotations.
const stampLayout = "2006-01-02T15:04:05.999999999-07:00"

// tracked is one version during a pass.
type tracked struct {
	record *v1alpha1.RestateVersion
	// workload is its ReplicaSet or Configuration, or nil.
	workload client.Object
	// registrations are what was observed of the record's, in their order.
	registrations []rollout.Registration
	verdict       rollout.Verdict
	warnings      []string

	// For the current version: where Restate is to call it, and what the spec's Restate says of that.
	url  string
	home observer.Facts
}

// form is the way in which a version runs. One lifecycle serves both forms.
type form interface {
	// workloads returns the deployment's cached workloads.
	workloads(ctx context.Context) ([]client.Object, error)
	// empty returns a workload with nothing but a name.
	empty(name string) client.Object
	// describe fills in the record of a workload that has none.
	describe(record *v1alpha1.RestateVersion, workload client.Object) error

	// runCurrent makes the version match the spec, and sets its URL if there is one yet.
	runCurrent(ctx context.Context, v *tracked) error
	// runOld keeps an old version running, and rebuilds what was deleted.
	runOld(ctx context.Context, v *tracked) error
	// keep looks after an old version's children without starting or stopping pods.
	keep(ctx context.Context, v *tracked) error
	stop(ctx context.Context, v *tracked) error
	remove(ctx context.Context, v *tracked) error
	// noteID puts Restate's id on the version's children.
	noteID(ctx context.Context, v *tracked, id string) error

	// localURL returns where pods in the cluster reach a version that is ready.
	localURL(v *tracked) (string, error)
	// gate reports the current version's pods in status, and objects until they are ready.
	gate(v *tracked) outcome.Outcome
	// whyNotReady gives Kubernetes' own reason for an objection of gate.
	whyNotReady(ctx context.Context, v *tracked) (string, error)
}

func (p *pass) form(mode v1beta1.DeploymentMode) form {
	if mode == v1beta1.KnativeMode {
		return knative{p}
	}
	return replicaSets{p}
}

func (p *pass) formOf(v *tracked) form { return p.form(v.record.Spec.Mode) }

func (v *tracked) name() string { return v.record.Name }

func (v *tracked) state() v1beta1.VersionState { return v.record.Status.State }

// id returns the version's newest deployment id.
func (v *tracked) id() string {
	var id string
	for _, registration := range v.record.Spec.Registrations {
		id = cmp.Or(registration.DeploymentID, id)
	}
	return id
}

func (v *tracked) observed() rollout.Version {
	return rollout.Version{
		Name: v.name(), State: v.state(), Replicas: replicasOf(v.workload),
		RemoveAt: removeAt(v.workload), Registrations: v.registrations,
	}
}

func removeAt(workload client.Object) time.Time {
	if workload == nil {
		return time.Time{}
	}
	// A stamp that does not parse counts as none.
	at, _ := time.Parse(time.RFC3339Nano, workload.GetAnnotations()[meta.RemoveAtAnnotation])
	return at
}

// editRecord writes a change to a version's record, if it is one.
func (p *pass) editRecord(ctx context.Context, v *tracked, change func(*v1alpha1.RestateVersion)) error {
	edited, err := apply.Edit(ctx, p.Writer, v.record, func(record *v1alpha1.RestateVersion) {
		change(record)
		if record.Status.State != v.state() {
			record.Status.Since = metav1.NewTime(p.Now)
		}
	}, apply.Untracked)
	v.record = edited
	return err
}

func (p *pass) setState(ctx context.Context, v *tracked, state v1beta1.VersionState) error {
	return p.editRecord(ctx, v, func(record *v1alpha1.RestateVersion) { record.Status.State = state })
}

// stamp sets the end of a version's drain delay. Zero clears it, whoever set it.
func (p *pass) stamp(ctx context.Context, v *tracked, at time.Time) error {
	if v.workload == nil || (!at.IsZero() && at.Equal(removeAt(v.workload))) {
		return nil
	}
	if !at.IsZero() {
		return p.Writer.Annotate(ctx, v.workload, meta.RemoveAtManager, map[string]string{meta.RemoveAtAnnotation: at.UTC().Format(stampLayout)})
	}
	return p.dropAnnotations(ctx, v, func(key string) bool { return key == meta.RemoveAtAnnotation })
}

func (p *pass) dropAnnotations(ctx context.Context, v *tracked, unwanted func(key string) bool) error {
	kept := maps.Clone(v.workload.GetAnnotations())
	maps.DeleteFunc(kept, func(key, _ string) bool { return unwanted(key) })
	if len(kept) == len(v.workload.GetAnnotations()) {
		return nil
	}
	var err error
	v.workload, err = apply.Amend(ctx, p.Writer, v.workload, func(workload client.Object) { workload.SetAnnotations(kept) })
	return err
}

// source returns the deployment from which to build one of a version's children. Only the current
// version follows the deployment's labels and annotations; an old one keeps those that it was given.
func (p *pass) source(v *tracked, child client.Object) *v1beta1.RestateDeployment {
	if v == p.current || child == nil {
		return p.Object
	}
	labels, annotations := apply.OwnKeys(child)
	frozen := *p.Object
	frozen.Labels, frozen.Annotations = pick(child.GetLabels(), labels), pick(child.GetAnnotations(), annotations)
	return &frozen
}

func pick(all map[string]string, keys []string) map[string]string {
	picked := maps.Clone(all)
	maps.DeleteFunc(picked, func(key, _ string) bool { return !slices.Contains(keys, key) })
	return picked
}
