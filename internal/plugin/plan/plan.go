// Package plan says what the operator will do when one set of manifests replaces another.
package plan

import (
	"cmp"
	"context"
	"errors"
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
	"github.com/restate-gitops/restate-operator/internal/deployment/rollout"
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
	// Note is a refusal that depends on the state of the cluster.
	Note Effect = "note"
	// Unknown is something that has changed, and was not examined.
	Unknown Effect = "unknown"
	// Outage is a cluster that stops. It comes beside the change that causes it.
	Outage   Effect = "outage"
	DataLoss Effect = "data-loss"
	// Invalid is a manifest that the API server would refuse, or that the operator would stall on.
	Invalid Effect = "invalid"
)

// Effects lists all, mildest first.
var Effects = []Effect{Create, Update, Scale, NewVersion, Restart, Remove, Note, Unknown, Outage, DataLoss, Invalid}

// Change is one thing that will happen to one object.
type Change struct {
	render.Key
	Effect  Effect `json:"effect"`
	Message string `json:"message"`
	// EntryPoint names the folder and the applier that lead to the object.
	EntryPoint string `json:"entryPoint,omitempty"`
}

// Planner compares two sets.
type Planner struct {
	Old, New render.Set
	Settings settings.Children
	// Live, if set, is the cluster that Old came from. Workloads are then compared with those that run.
	Live client.Client
	// Keep reports whether an object that is missing from New stays in the cluster, instead of being pruned.
	Keep func(*render.Item) bool
	// CannotListBackups is true if Old lacks the RestateBackups of Live, because the user may not read them.
	CannotListBackups bool
	// Neighbours are the old sets of all of the repository's environments.
	Neighbours []render.Set
}

// objectPlan collects the changes of one object. before and after render the old and the new set.
type objectPlan struct {
	*Planner
	key           render.Key
	entryPoint    string
	before, after render.Renderer
	changes       []Change
	// listers are the RestateDeployments that list each service after the change.
	listers map[string][]*v1beta1.RestateDeployment
}

func (o *objectPlan) add(effect Effect, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	o.changes = append(o.changes, Change{Key: o.key, Effect: effect, Message: message, EntryPoint: o.entryPoint})
}

// addDoubt notes a refusal that depends on the state of the cluster.
func (o *objectPlan) addDoubt(rule string) {
	o.add(Note, "%s. Only the cluster shows whether that applies, so check with --live", rule)
}

func (p *Planner) keeps(key render.Key) bool {
	// Most backups in a cluster were never in Git, since a schedule or a person has made them.
	if p.Live != nil && key.Kind == v1alpha1.BackupKind && !isApplied(p.Old[key]) {
		return true
	}
	return p.Keep != nil && p.Keep(p.Old[key])
}

// Plan returns the changes, by object.
func (p *Planner) Plan(ctx context.Context) ([]Change, error) {
	all := render.Set{}
	maps.Copy(all, p.Old)
	maps.Copy(all, p.New)
	before := render.Renderer{Set: p.Old, Settings: p.Settings, AssumesConfig: p.Live == nil}
	// A new object may refer to one that is only in the old set and stays in the cluster, so after sees both sets.
	after := before
	after.Set = all
	var changes []Change
	listers := p.findListers(all)
	for _, key := range all.Keys() {
		o := &objectPlan{
			Planner: p, key: key, entryPoint: all[key].Origin.EntryPoint, before: before, after: after, listers: listers,
		}
		old, updated := p.Old[key], p.New[key]
		switch {
		case updated == nil && p.keeps(key):
		case key.Kind == render.NamespaceKind, key.Kind == render.CRDKind:
			o.container(old, updated)
		case !render.IsOurs(all[key].GroupVersionKind()):
		case updated == nil:
			o.removal(old)
		default:
			if err := o.explain(o.object(ctx, old, updated), old, updated); err != nil {
				return nil, err
			}
		}
		changes = append(changes, o.changes...)
	}
	return changes, nil
}

// explain turns an error into a change where it says something about the object, and returns any other.
func (o *objectPlan) explain(err error, old, updated *render.Item) error {
	stall := result.AsProblem(err)
	isUnchanged := old != nil && sameSpec(old, updated)
	switch {
	case stall != nil && len(updated.Origin.Opaque) == 0:
		o.add(Invalid, "%s", updated.Describe("", "would be Stalled: "+stall.Message))
	case stall == nil && !errors.Is(err, render.ErrNotInInput):
		return err
	case isUnchanged:
	case stall != nil:
		o.add(Unknown, "it has changed, and cannot be judged without the values that are encrypted or not set")
	default:
		o.add(Unknown, "%v", err)
	}
	return nil
}

func (o *objectPlan) object(ctx context.Context, old, updated *render.Item) error {
	for _, mistake := range updated.Mistakes {
		o.add(Invalid, "%s", mistake)
	}
	if len(updated.Mistakes) > 0 || !o.checkOpaque(old, updated) {
		return nil
	}
	for _, doubt := range updated.Doubts {
		o.addDoubt(doubt)
	}
	var before client.Object
	if old != nil {
		before = old.Typed
		defer o.move(old, updated)
	}
	if old != nil && len(old.Mistakes) > 0 {
		o.add(Note, "it was invalid before, so the cluster may have an earlier spec. Check with --live")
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
	case o.key.Kind == v1alpha1.BackupKind && len(o.changes) > 0:
	case before == nil && !slices.ContainsFunc(o.changes, func(c Change) bool { return c.Effect == Create }):
		o.add(Create, "created")
	case len(o.changes) > 0:
	default:
		o.quietChanges(old, updated)
	}
	return nil
}

func (o *objectPlan) workload(ctx context.Context, before, after client.Object) error {
	switch after := after.(type) {
	case *v1.RestateCluster:
		before, _ := before.(*v1.RestateCluster)
		if err := cmp.Or(o.cluster(ctx, before, after), o.after.CheckIgnored(after)); err != nil {
			return err
		}
		o.keptInRestate(before, after)
		if before != nil {
			o.rules(rollout.RulesOfCluster(before), rollout.RulesOfCluster(after))
		}
	case *v1beta1.RestateDeployment:
		before, _ := before.(*v1beta1.RestateDeployment)
		if err := cmp.Or(o.checkLists(after), o.after.CheckIgnored(after)); err != nil {
			return err
		}
		if err := o.deployment(ctx, before, after); err != nil {
			return err
		}
		o.services(before, after)
		o.checkAdmitted(after)
	case *v1alpha1.RestateBackup:
		before, _ := before.(*v1alpha1.RestateBackup)
		return o.backup(before, after)
	case *v1beta1.RestateCloudEnvironment:
		before, _ := before.(*v1beta1.RestateCloudEnvironment)
		return o.environment(ctx, before, after)
	}
	return nil
}

func sameSpec(old, updated *render.Item) bool {
	return equality.Semantic.DeepEqual(old.Object["spec"], updated.Object["spec"])
}

// quietChanges reports what changes without touching a pod.
func (o *objectPlan) quietChanges(old, updated *render.Item) {
	// Most objects of a repository are unchanged, and rendering them twice would be most of its time.
	if o.Live == nil && equality.Semantic.DeepEqual(old.Object, updated.Object) {
		return
	}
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
	d, isDeployment := updated.Typed.(*v1beta1.RestateDeployment)
	// The names of a deployment's children have the version's name in them.
	if len(touched) > 0 && (!isDeployment || o.after.KnowsVersionName(d)) {
		o.add(Update, "changes %s, and restarts nothing", list(touched))
	} else if len(touched) > 0 || !sameSpec(old, updated) {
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
