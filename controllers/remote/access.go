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

// grant returns what a controller works with, all of it as the RemoteOperator's ServiceAccount. It blocks
// while a kind or a permission is missing.
func (c *controller) grant(ctx context.Context, r *request, spec *remote.Spec) (target.Access, result.Result) {
	var access target.Access
	account := spec.Account
	impersonate := preflight.Permission{Verb: "impersonate", Resource: "serviceaccounts", Namespace: account.Namespace, Name: account.Name}
	if obstacle := checkPermissions(ctx, r, c.shared.Client, "The operator", []preflight.Permission{impersonate}); obstacle.Blocks() {
		return access, obstacle
	}

	config := rest.CopyConfig(c.shared.Runtime.GetConfig())
	config.Impersonate.UserName = "system:serviceaccount:" + account.Namespace + ":" + account.Name
	api, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return access, result.Of(err)
	}
	if obstacle := discover(ctx, api.RESTClient(), spec, &access); obstacle.Blocks() {
		return access, obstacle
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
	// Few API servers ask for the permission to update finalizers.
	needed = slices.DeleteFunc(needed, func(p preflight.Permission) bool { return p.Subresource == "finalizers" })
	return access, checkPermissions(ctx, r, impersonated, "The ServiceAccount "+account.Namespace+"/"+account.Name, needed)
}

// checkPermissions blocks while a client lacks some, and lists those in status.
func checkPermissions(ctx context.Context, r *request, as client.Client, who string, needed []preflight.Permission) result.Result {
	missing, err := preflight.MissingPermissions(ctx, as, needed)
	if err != nil || len(missing) == 0 {
		return result.Of(err)
	}
	r.Object.Status.MissingRights = missing
	// It waits, because a GitOps tool may apply the roles later.
	waiting := result.Wait(meta.RightsMissing,
		"%s may not %s. Apply what kubectl restate remote rbac prints", who, strings.Join(missing, ", "))
	return waiting.RequeueAfter(waitingRecheck)
}

// discover asks the API server about each kind, past any cache, and corrects the plurals that were guessed.
func discover(ctx context.Context, api rest.Interface, spec *remote.Spec, access *target.Access) result.Result {
	access.Namespaced = map[schema.GroupKind]bool{}
	for _, resource := range spec.Resources() {
		kind := resource.GroupVersionKind()
		served, err := servedResources(ctx, api, kind.GroupVersion())
		if err != nil {
			return result.Of(err)
		}
		at := slices.IndexFunc(served, func(r metav1.APIResource) bool { return r.Kind == kind.Kind && !strings.Contains(r.Name, "/") })
		if at < 0 {
			missing := result.Wait(meta.TargetNotFound,
				"The API server does not serve %s in %s. Apply its CRD", kind.Kind, kind.GroupVersion())
			return missing.RequeueAfter(waitingRecheck)
		}
		resource.Plural, access.Namespaced[kind.GroupKind()] = served[at].Name, served[at].Namespaced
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

func servedResources(ctx context.Context, api rest.Interface, version schema.GroupVersion) ([]metav1.APIResource, error) {
	path := "/apis"
	if version.Group == "" {
		path = "/api"
	}
	var served metav1.APIResourceList
	err := api.Get().AbsPath(path, version.Group, version.Version).Do(ctx).Into(&served)
	return served.APIResources, client.IgnoreNotFound(err)
}
