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
	"github.com/restate-gitops/restate-operator/internal/outcome"
)

// usersRecheck is a timer, so that this controller need not cache every deployment for a rare event.
const usersRecheck = 5 * time.Second

// Finalize keeps the environment and its tunnel for as long as a deployment uses them.
func (c *controller) Finalize(ctx context.Context, p *pass) (outcome.Outcome, error) {
	users, err := c.users(ctx, p)
	if err != nil {
		return outcome.Outcome{}, err
	}
	if len(users) > 0 {
		// A foreground deletion takes the tunnel away, and this brings it back. Its troubles are not the news.
		if _, err := c.Reconcile(ctx, p); err != nil {
			p.Warn(meta.TunnelNotAvailable, "%v", err)
		}
		return outcome.Wait(meta.EnvironmentInUse, "Still used by %s. Delete them, or register them elsewhere", strings.Join(users, ", ")).
			Within(usersRecheck), nil
	}

	build := c.builder(p)
	policy, _ := build.NetworkPolicy()
	budget, _ := build.DisruptionBudget()
	for _, child := range []client.Object{build.Deployment(), build.Service(), policy, budget} {
		live, err := p.Writer.Current(ctx, child)
		// The garbage collector decides about those that still name their owner.
		if err == nil && live != nil && metav1.GetControllerOf(live) == nil && isOurs(p, live) && !orphaning(p) {
			err = p.Writer.Delete(ctx, live, metav1.DeletePropagationBackground)
		}
		if err != nil {
			return outcome.Outcome{}, err
		}
	}
	return outcome.Finish(meta.DeleteRequested, "Nothing uses the environment"), nil
}

func orphaning(p *pass) bool {
	return slices.Contains(p.Object.Finalizers, metav1.FinalizerOrphanDependents)
}

// users returns the deployments that name the environment, or have a version registered there.
func (c *controller) users(ctx context.Context, p *pass) ([]string, error) {
	users, namespaces := sets.New[string](), c.process.Watched
	if len(namespaces) == 0 {
		namespaces = []string{metav1.NamespaceAll}
	}
	for _, namespace := range namespaces {
		var deployments v1beta1.RestateDeploymentList
		var records v1alpha1.RestateVersionList
		for _, list := range []client.ObjectList{&deployments, &records} {
			if err := p.API.List(ctx, list, client.InNamespace(namespace)); err != nil && !apimeta.IsNoMatchError(err) {
				return nil, err
			}
		}
		for _, d := range deployments.Items {
			if d.Spec.Restate.Register.Cloud == p.Key.Name {
				users.Insert(d.Namespace + "/" + d.Name)
			}
		}
		for _, record := range records.Items {
			if slices.ContainsFunc(record.Spec.Registrations, func(r v1alpha1.Registration) bool { return r.Endpoint.Cloud == p.Key.Name }) {
				users.Insert(record.Namespace + "/" + record.Spec.Deployment)
			}
		}
	}
	return sets.List(users), nil
}
