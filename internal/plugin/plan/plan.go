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

// Effect classes a change.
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
	// Keep says that an object which New lacks is left as it is.
	Keep func(render.Key) bool
}

// verdicts collects the changes of one object.
type verdicts struct {
	*Planner
	key           render.Key
	before, after render.Renderer
	changes       []Change
}

func (v *verdicts) add(effect Effect, format string, args ...any) {
	v.changes = append(v.changes, Change{Key: v.key, Effect: effect, Message: fmt.Sprintf(format, args...)})
}

// Plan returns the changes, by object.
func (p *Planner) Plan(ctx context.Context) ([]Change, error) {
	all := render.Set{}
	maps.Copy(all, p.Old)
	maps.Copy(all, p.New)
	// What the new objects refer to may be among those that stay.
	before, after := render.Renderer{Set: p.Old, Settings: p.Settings}, render.Renderer{Set: all, Settings: p.Settings}
	var changes []Change
	for _, key := range all.Keys() {
		if !render.IsOurs(all[key].GroupVersionKind()) || (p.New[key] == nil && p.Keep != nil && p.Keep(key)) {
			continue
		}
		v := &verdicts{Planner: p, key: key, before: before, after: after}
		err := v.object(ctx, p.Old[key], p.New[key])
		if stall := result.AsProblem(err); stall != nil {
			v.add(Invalid, "would be Stalled: %s", stall.Message)
		} else if err != nil {
			return nil, err
		}
		changes = append(changes, v.changes...)
	}
	return changes, nil
}

func (v *verdicts) object(ctx context.Context, old, updated *render.Item) error {
	if updated == nil {
		v.removal(old.Typed)
		return nil
	}
	for _, mistake := range updated.Mistakes {
		v.add(Invalid, "%s", mistake)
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
			v.add(Update, "suspended, so nothing happens until it is resumed")
		}
		return nil
	}
	if before != nil && meta.Suspended(before) {
		v.add(Update, "resumed, so what changed while it was suspended happens now")
	}
	if _, err := v.after.Children(updated.Typed); err != nil {
		return err
	}
	if err := v.workload(ctx, before, updated.Typed); err != nil {
		return err
	}
	switch {
	case len(v.changes) > 0:
	case before == nil:
		v.add(Create, "created")
	default:
		v.quietChanges(old, updated)
	}
	return nil
}

func (v *verdicts) workload(ctx context.Context, before, after client.Object) error {
	switch after := after.(type) {
	case *v1.RestateCluster:
		before, _ := before.(*v1.RestateCluster)
		return v.cluster(ctx, before, after)
	case *v1beta1.RestateDeployment:
		before, _ := before.(*v1beta1.RestateDeployment)
		return v.deployment(ctx, before, after)
	case *v1beta1.RestateCloudEnvironment:
		before, _ := before.(*v1beta1.RestateCloudEnvironment)
		return v.environment(ctx, before, after)
	}
	return nil
}

func (v *verdicts) removal(object client.Object) {
	switch object := object.(type) {
	case *v1.RestateCluster:
		v.clusterRemoval(object)
	case *v1beta1.RestateDeployment:
		v.deploymentRemoval(object)
	case *v1beta1.RestateCloudEnvironment:
		v.add(Remove, "removed with its tunnel, once no version uses it")
	case *v1alpha1.RemoteOperator:
		v.add(Remove, "removed. Its targets and their children stay, and nothing reconciles them")
	case nil:
		v.add(DataLoss, "removed. Its spec cannot be read, so its data may go with it")
	default:
		v.add(Remove, "removed")
	}
}

func sameSpec(old, updated *render.Item) bool {
	return equality.Semantic.DeepEqual(old.Object["spec"], updated.Object["spec"])
}

// quietChanges reports what changes without touching a pod.
func (v *verdicts) quietChanges(old, updated *render.Item) {
	was, _ := v.before.Children(old.Typed)
	is, _ := v.after.Children(updated.Typed)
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
		v.add(Update, "changes %s, and restarts nothing", list(touched))
	} else if !sameSpec(old, updated) {
		v.add(Update, "changes settings, and restarts nothing")
	}
}

func list(items []string) string {
	last := len(items) - 1
	if last < 1 {
		return strings.Join(items, "")
	}
	return strings.Join(items[:last], ", ") + " and " + items[last]
}
