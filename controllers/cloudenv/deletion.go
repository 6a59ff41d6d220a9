package cloudenv

import (
	"context"
	"slices"
	"strings"
	"time"

	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// usersRecheck is how often a blocked deletion looks for users again. Polling saves this controller from
// caching every RestateDeployment for such a rare event.
const usersRecheck = 5 * time.Second

// Finalize keeps the environment and its tunnel for as long as a deployment uses them.
func (c *controller) Finalize(ctx context.Context, r *request) result.Result {
	users, err := c.users(ctx, r)
	if err != nil {
		return result.Of(err)
	}
	if len(users.all) == 0 {
		err := c.deleteUnowned(ctx, r)
		return result.First(result.Of(err), result.Ready(meta.DeleteRequested, "Nothing uses the environment"))
	}
	// A foreground deletion removes the tunnel while it is still in use, so it is reconciled again here. A tunnel
	// error only becomes an event, because it must not hide why the deletion waits.
	tunnel := c.Reconcile(ctx, r)
	if tunnel.ErrorName != "" && !tunnel.LostRace {
		r.Warn(meta.TunnelNotAvailable, "%s", tunnel.Message)
	}
	inUse := result.Wait(meta.EnvironmentInUse,
		"The RestateDeployments %s still use the environment. Delete them, or register them elsewhere",
		strings.Join(sets.List(users.all), ", "))
	// A deployment that is draining has a deadline of its own.
	inUse.Expected = !users.someStay
	return inUse.RequeueAfter(usersRecheck)
}

// deleteUnowned deletes the children that were made during the deletion. The garbage collector decides
// about those that still name their owner.
func (c *controller) deleteUnowned(ctx context.Context, r *request) error {
	if slices.Contains(r.Object.Finalizers, metav1.FinalizerOrphanDependents) {
		return nil
	}
	builder := c.builder(r)
	budget, _ := builder.DisruptionBudget()
	children := []client.Object{builder.Deployment(), builder.Service(), budget}
	if policy, _ := builder.NetworkPolicy(); !c.settings.WithoutNetworkPolicies {
		children = append(children, policy)
	}
	for _, child := range children {
		live, err := r.Current(ctx, child)
		if err != nil {
			return err
		}
		if live == nil || metav1.GetControllerOf(live) != nil || !isOurs(r, live) {
			continue
		}
		if err := r.Writer.Delete(ctx, live, metav1.DeletePropagationBackground); err != nil {
			return err
		}
	}
	return nil
}

// usage lists the deployments that name an environment, or have a version registered there.
type usage struct {
	all sets.Set[string]
	// someStay is true if one of them is not on its way out.
	someStay bool
}

func (c *controller) users(ctx context.Context, r *request) (usage, error) {
	users, namespaces := sets.New[string](), c.shared.Watched
	leaving := sets.New[string]()
	if len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
	}
	isHere := func(entry v1alpha1.Registration) bool { return entry.Endpoint.Cloud == r.Key.Name }
	for _, namespace := range namespaces {
		var deployments v1beta1.RestateDeploymentList
		var records v1alpha1.RestateVersionList
		for _, list := range []client.ObjectList{&deployments, &records} {
			err := r.API.List(ctx, list, client.InNamespace(namespace))
			if err != nil && !apimeta.IsNoMatchError(err) {
				return usage{}, err
			}
		}
		for _, d := range deployments.Items {
			name, namesIt := d.Namespace+"/"+d.Name, d.Spec.Restate.Register.Cloud == r.Key.Name
			if namesIt {
				users.Insert(name)
			}
			if !namesIt || d.DeletionTimestamp != nil {
				leaving.Insert(name)
			}
		}
		for _, record := range records.Items {
			name := record.Namespace + "/" + record.Spec.Deployment
			if slices.ContainsFunc(record.Spec.Registrations, isHere) {
				users.Insert(name)
			}
			if record.Spec.Deletion != nil {
				leaving.Insert(name)
			}
		}
	}
	return usage{all: users, someStay: !leaving.IsSuperset(users)}, nil
}
