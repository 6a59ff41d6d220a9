package remote

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/controllers/remote/target"
	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
	"github.com/restate-gitops/restate-operator/internal/reconciler"
	"github.com/restate-gitops/restate-operator/internal/reconciler/events"
	"github.com/restate-gitops/restate-operator/internal/reconciler/preflight"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/remote"
)

// checkAccess returns the clients of a controller, which impersonate the RemoteOperator's ServiceAccount. It
// blocks while a kind or a permission is missing.
func (c *controller) checkAccess(ctx context.Context, r *request, spec *remote.Spec) (target.Access, result.Result) {
	var access target.Access
	account := spec.Account
	impersonate := []preflight.Permission{
		{Verb: "impersonate", Resource: "serviceaccounts", Namespace: account.Namespace, Name: account.Name},
	}
	res := checkPermissions(ctx, r, c.shared.Client, "The operator", impersonate)
	if res.Blocks() {
		return access, res
	}

	config := rest.CopyConfig(c.shared.Runtime.GetConfig())
	config.Impersonate.UserName = "system:serviceaccount:" + account.Namespace + ":" + account.Name
	api, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return access, result.Of(err)
	}
	res = discover(ctx, api.RESTClient(), spec, &access)
	if res.Blocks() {
		return access, res
	}
	impersonated, err := client.NewWithWatch(config, client.Options{Scheme: scheme.Scheme})
	if err != nil {
		return access, result.Of(err)
	}
	access.Shared = &reconciler.Shared{
		Runtime: c.shared.Runtime, Client: impersonated, Events: events.NewRecorder(impersonated),
		Namespace: c.shared.Namespace, Workers: spec.Reconcile.Workers,
		WaitsForCaches: func(string) bool { return c.shared.WaitsForCaches(v1alpha1.RemoteKind) },
	}
	if access.Namespaced[spec.Target.GroupVersionKind().GroupKind()] {
		access.Reach = spec.Reach(c.shared.Watched)
	}

	var needed []preflight.Permission
	for namespace, rules := range spec.Rules(access.Reach, c.shared.Namespace) {
		needed = append(needed, preflight.Expand(rules, namespace)...)
	}
	// Few API servers require the permission to update finalizers, so its absence must not block the controller.
	needed = slices.DeleteFunc(needed, func(p preflight.Permission) bool { return p.Subresource == "finalizers" })
	who := "The ServiceAccount " + account.Namespace + "/" + account.Name
	return access, checkPermissions(ctx, r, impersonated, who, needed)
}

// checkPermissions blocks while a client lacks any of the needed permissions, and lists those in status.
func checkPermissions(
	ctx context.Context, r *request, as client.Client, who string, needed []preflight.Permission,
) result.Result {
	missing, err := preflight.MissingPermissions(ctx, as, needed)
	if err != nil || len(missing) == 0 {
		return result.Of(err)
	}
	r.Object.Status.MissingRights = missing
	// This waits instead of stalling, because a GitOps tool may apply the roles later.
	waiting := result.Wait(meta.RightsMissing,
		"%s may not %s. Apply what kubectl restate remote rbac prints", who, strings.Join(missing, ", "))
	return waiting.RequeueAfter(waitingRecheck)
}

// discover looks up each kind in the API server's discovery, uncached so that a new CRD is seen at once. It
// also corrects the plurals and the versions that Parse has guessed.
func discover(ctx context.Context, api rest.Interface, spec *remote.Spec, access *target.Access) result.Result {
	access.Namespaced = map[schema.GroupKind]bool{}
	for _, resource := range spec.Resources() {
		if resource.IsVersionGuessed {
			if err := correctVersion(ctx, api, resource); err != nil {
				return result.Of(err)
			}
		}
		kind := resource.GroupVersionKind()
		served, err := servedResources(ctx, api, kind.GroupVersion())
		if err != nil {
			return result.Of(err)
		}
		at := indexOfKind(served, kind.Kind)
		if at < 0 {
			where := kind.GroupVersion().String()
			if resource.IsVersionGuessed {
				where = "any version of " + kind.Group
			}
			missing := result.Wait(meta.TargetNotFound,
				"The API server does not serve %s in %s. Apply its CRD, or correct the spec", kind.Kind, where)
			return missing.RequeueAfter(waitingRecheck)
		}
		resource.Plural = served[at].Name
		access.Namespaced[kind.GroupKind()] = served[at].Namespaced
		if resource == &spec.Target {
			isStatus := func(r metav1.APIResource) bool { return r.Name == resource.Plural+"/status" }
			access.HasStatus = slices.ContainsFunc(served, isStatus)
		}
	}
	if !access.HasStatus {
		access.Warnings = append(access.Warnings,
			fmt.Sprintf("The CRD of %s has no status subresource, so its objects get no status", spec.Target.Kind))
	}
	return result.Result{}
}

// correctVersion gives a resource a version that serves its kind, if the guessed one does not. The API server lists
// the versions that it prefers first.
func correctVersion(ctx context.Context, api rest.Interface, resource *remote.Resource) error {
	var group metav1.APIGroup
	if err := api.Get().AbsPath("/apis", resource.Group).Do(ctx).Into(&group); err != nil {
		return client.IgnoreNotFound(err)
	}
	versions := []string{resource.Version}
	for _, listed := range group.Versions {
		versions = append(versions, listed.Version)
	}
	for _, version := range versions {
		served, err := servedResources(ctx, api, schema.GroupVersion{Group: resource.Group, Version: version})
		if err != nil {
			return err
		}
		if indexOfKind(served, resource.Kind) >= 0 {
			resource.Version = version
			return nil
		}
	}
	return nil
}

func indexOfKind(served []metav1.APIResource, kind string) int {
	return slices.IndexFunc(served, func(r metav1.APIResource) bool {
		isSubresource := strings.Contains(r.Name, "/")
		return r.Kind == kind && !isSubresource
	})
}

func servedResources(
	ctx context.Context, api rest.Interface, version schema.GroupVersion,
) ([]metav1.APIResource, error) {
	path := "/apis"
	if version.Group == "" {
		path = "/api"
	}
	var served metav1.APIResourceList
	err := api.Get().AbsPath(path, version.Group, version.Version).Do(ctx).Into(&served)
	return served.APIResources, client.IgnoreNotFound(err)
}
