package remote

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/controllers/remote/target"
	"github.com/restate-gitops/restate-operator/internal/events"
	"github.com/restate-gitops/restate-operator/internal/frame"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/preflight"
	"github.com/restate-gitops/restate-operator/internal/remote"
	"github.com/restate-gitops/restate-operator/internal/scheme"
)

// grant returns what a controller works with, all of it as the RemoteOperator's ServiceAccount. It
// objects while a kind or a right is missing.
func (c *controller) grant(ctx context.Context, p *pass, spec *remote.Spec) (access target.Access, objection outcome.Outcome, err error) {
	missing, err := preflight.MissingRights(ctx, c.process.Client,
		[]preflight.Right{{Verb: "impersonate", Resource: "serviceaccounts", Namespace: spec.Account.Namespace, Name: spec.Account.Name}})
	if err != nil || len(missing) > 0 {
		return access, lacking(p, "The operator", missing), err
	}

	config := rest.CopyConfig(c.process.Runtime.GetConfig())
	config.Impersonate.UserName = "system:serviceaccount:" + spec.Account.Namespace + ":" + spec.Account.Name
	api, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return access, objection, err
	}
	if objection, err = discover(ctx, api.RESTClient(), spec, &access); objection.Objects() || err != nil {
		return access, objection, err
	}
	impersonated, err := client.NewWithWatch(config, client.Options{Scheme: scheme.Scheme})
	if err != nil {
		return access, objection, err
	}
	access.Process = &frame.Process{
		Runtime: c.process.Runtime, Client: impersonated, Events: events.NewRecorder(impersonated),
		Namespace: c.process.Namespace, Workers: spec.Reconcile.Workers,
		WaitsForCaches: func(string) bool { return c.process.WaitsForCaches(v1alpha1.RemoteKind) },
	}

	var needed []preflight.Right
	if access.Reach = spec.Reach(c.process.Watched); !access.Namespaced[spec.Target.GroupVersionKind().GroupKind()] {
		access.Reach = remote.Reach{}
	}
	for namespace, rules := range spec.Rules(access.Reach, c.process.Namespace) {
		// Few API servers ask for the right to update finalizers.
		needed = append(needed, slices.DeleteFunc(preflight.Expand(rules, namespace), func(r preflight.Right) bool { return r.Subresource == "finalizers" })...)
	}
	missing, err = preflight.MissingRights(ctx, impersonated, needed)
	return access, lacking(p, "The ServiceAccount "+spec.Account.Namespace+"/"+spec.Account.Name, missing), err
}

func lacking(p *pass, who string, rights []string) outcome.Outcome {
	if p.Object.Status.MissingRights = rights; len(rights) == 0 {
		return outcome.Outcome{}
	}
	// It waits, because a GitOps tool may apply the roles later.
	return outcome.Wait(meta.RightsMissing, "%s may not %s. Apply what kubectl restate remote rbac prints", who, strings.Join(rights, ", ")).Within(waitingRecheck)
}

// discover asks the API server about each kind, past any cache, and corrects the plurals that were guessed.
func discover(ctx context.Context, api rest.Interface, spec *remote.Spec, access *target.Access) (outcome.Outcome, error) {
	access.Namespaced = map[schema.GroupKind]bool{}
	for _, resource := range spec.Resources() {
		kind, path := resource.GroupVersionKind(), "/apis"
		if kind.Group == "" {
			path = "/api"
		}
		var served metav1.APIResourceList
		if err := api.Get().AbsPath(path, kind.Group, kind.Version).Do(ctx).Into(&served); err != nil && !apierrors.IsNotFound(err) {
			return outcome.Outcome{}, err
		}
		at := slices.IndexFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Kind == kind.Kind && !strings.Contains(r.Name, "/") })
		if at < 0 {
			return outcome.Wait(meta.TargetNotFound, "The API server does not serve %s in %s. Apply its CRD", kind.Kind, kind.GroupVersion()).Within(waitingRecheck), nil
		}
		resource.Plural, access.Namespaced[kind.GroupKind()] = served.APIResources[at].Name, served.APIResources[at].Namespaced
		if resource == &spec.Target {
			access.HasStatus = slices.ContainsFunc(served.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Plural+"/status" })
		}
	}
	if !access.HasStatus {
		access.Warnings = append(access.Warnings, fmt.Sprintf("The CRD of %s has no status subresource, so its objects get no status", spec.Target.Kind))
	}
	return outcome.Outcome{}, nil
}
