// Package plan says what the operator will do when one set of manifests replaces another.
package plan

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/settings"
)

// Effect is the category of a change.
type Effect string

// The effects.
const (
	Create     Effect = "create"
	Update     Effect = "update"
	Scale      Effect = "scale"
	NewVersion Effect = "new-version"
	Restart    Effect = "restart"
	Remove     Effect = "remove"
	DataLoss   Effect = "data-loss"
	// Invalid is a manifest that the API server would refuse, or that the operator would stall on.
	Invalid Effect = "invalid"
)

// Effects lists all, mildest first.
var Effects = []Effect{Create, Update, Scale, NewVersion, Restart, Remove, DataLoss, Invalid}

// Change is one thing that will happen to one object.
type Change struct {
	render.Key
	Effect  Effect `json:"effect"`
	Message string `json:"message"`
}

// Planner compares two sets.
type Planner struct {
	Old, New render.Set
	Settings settings.Children
	// Live, if set, is the cluster that Old came from. Workloads are then compared with those that run.
	Live client.Client
	// Keep reports whether an object that is missing from New stays in the cluster, instead of being pruned.
	Keep func(render.Key) bool
}

// objectPlan collects the changes of one object. before and after render the old and the new set.
type objectPlan struct {
	*Planner
	key           render.Key
	before, after render.Renderer
	changes       []Change
}

func (o *objectPlan) add(effect Effect, format string, args ...any) {
	o.changes = append(o.changes, Change{Key: o.key, Effect: effect, Message: fmt.Sprintf(format, args...)})
}

// Plan returns the changes, by object.
func (p *Planner) Plan(ctx context.Context) ([]Change, error) {
	all := render.Set{}
	maps.Copy(all, p.Old)
	maps.Copy(all, p.New)
	before := render.Renderer{Set: p.Old, Settings: p.Settings}
	// A new object may refer to one that is only in the old set and stays in the cluster, so after sees both sets.
	after := render.Renderer{Set: all, Settings: p.Settings}
	var changes []Change
	for _, key := range all.Keys() {
		if !render.IsOurs(all[key].GroupVersionKind()) {
			continue
		}
		isKept := p.New[key] == nil && p.Keep != nil && p.Keep(key)
		if isKept {
			continue
		}
		o := &objectPlan{Planner: p, key: key, before: before, after: after}
		err := o.object(ctx, p.Old[key], p.New[key])
		stall := result.AsProblem(err)
		if stall != nil {
			o.add(Invalid, "would be Stalled: %s", stall.Message)
		} else if err != nil {
			return nil, err
		}
		changes = append(changes, o.changes...)
	}
	return changes, nil
}

func (o *objectPlan) object(ctx context.Context, old, updated *render.Item) error {
	if updated == nil {
		o.removal(old.Typed)
		return nil
	}
	for _, mistake := range updated.Mistakes {
		o.add(Invalid, "%s", mistake)
	}
	if len(updated.Mistakes) > 0 {
		return nil
	}
	var before client.Object
	if old != nil {
		before = old.Typed
	}
	if meta.Suspended(updated.Typed) {
		if before == nil || !meta.Suspended(before) || !sameSpec(old, updated) {
			o.add(Update, "suspended, so nothing happens until it is resumed")
		}
		return nil
	}
	if before != nil && meta.Suspended(before) {
		o.add(Update, "resumed, so what changed while it was suspended happens now")
	}
	if _, err := o.after.Children(updated.Typed); err != nil {
		return err
	}
	if err := o.workload(ctx, before, updated.Typed); err != nil {
		return err
	}
	switch {
	case len(o.changes) > 0:
	case before == nil:
		o.add(Create, "created")
	default:
		o.quietChanges(old, updated)
	}
	return nil
}

func (o *objectPlan) workload(ctx context.Context, before, after client.Object) error {
	switch after := after.(type) {
	case *v1.RestateCluster:
		before, _ := before.(*v1.RestateCluster)
		return o.cluster(ctx, before, after)
	case *v1beta1.RestateDeployment:
		before, _ := before.(*v1beta1.RestateDeployment)
		return o.deployment(ctx, before, after)
	case *v1beta1.RestateCloudEnvironment:
		before, _ := before.(*v1beta1.RestateCloudEnvironment)
		return o.environment(ctx, before, after)
	}
	return nil
}

func (o *objectPlan) removal(object client.Object) {
	switch object := object.(type) {
	case *v1.RestateCluster:
		o.clusterRemoval(object)
	case *v1beta1.RestateDeployment:
		o.deploymentRemoval(object)
	case *v1beta1.RestateCloudEnvironment:
		o.add(Remove, "removed with its tunnel, once no version uses it")
	case *v1alpha1.RemoteOperator:
		o.add(Remove, "removed. Its targets and their children stay, and nothing reconciles them")
	case nil:
		o.add(DataLoss, "removed. Its spec cannot be read, so its data may go with it")
	default:
		o.add(Remove, "removed")
	}
}

func sameSpec(old, updated *render.Item) bool {
	return equality.Semantic.DeepEqual(old.Object["spec"], updated.Object["spec"])
}

// quietChanges reports what changes without touching a pod.
func (o *objectPlan) quietChanges(old, updated *render.Item) {
	was, _ := o.before.Children(old.Typed)
	is, _ := o.after.Children(updated.Typed)
	contents := map[render.Key]map[string]any{}
	for _, child := range was {
		contents[render.KeyOf(child)] = child.Object
	}
	var touched []string
	for _, child := range is {
		if !equality.Semantic.DeepEqual(contents[render.KeyOf(child)], child.Object) {
			touched = append(touched, child.GetKind()+" "+child.GetName())
		}
		delete(contents, render.KeyOf(child))
	}
	for key := range contents {
		touched = append(touched, key.Kind+" "+key.Name)
	}
	slices.Sort(touched)
	if len(touched) > 0 {
		o.add(Update, "changes %s, and restarts nothing", list(touched))
	} else if !sameSpec(old, updated) {
		o.add(Update, "changes settings, and restarts nothing")
	}
}

func list(items []string) string {
	last := len(items) - 1
	if last < 1 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:last], ", ") + " and " + items[last]
}
