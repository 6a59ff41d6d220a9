package deployment

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/apply"
	"github.com/restate-gitops/restate-operator/internal/build/service"
	"github.com/restate-gitops/restate-operator/internal/endpoint"
	"github.com/restate-gitops/restate-operator/internal/outcome"
	"github.com/restate-gitops/restate-operator/internal/rollout"
	"github.com/restate-gitops/restate-operator/internal/watch"
)

// knative runs a version as a Configuration and a Route. Knative itself starts and stops the pods.
type knative struct{ *pass }

func (k knative) workloads(ctx context.Context) ([]client.Object, error) {
	for _, kind := range []schema.GroupVersionKind{service.ConfigurationKind, service.RouteKind, service.RevisionKind} {
		err := k.Cache.Watch(ctx, k.children(watch.Unstructured(kind)))
		needed := k.Object.Spec.Mode() == v1beta1.KnativeMode && k.Object.DeletionTimestamp == nil
		if watch.Unavailable(err) && !needed {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
	return k.Cache.Find(service.ConfigurationKind, watch.ParentIndex, k.Key.String()), nil
}

func (k knative) empty(name string) client.Object {
	configuration := watch.Unstructured(service.ConfigurationKind)
	configuration.SetNamespace(k.Key.Namespace)
	configuration.SetName(name)
	return configuration
}

func (k knative) cached(kind schema.GroupVersionKind, name string) client.Object {
	return k.Cache.Lookup(kind, types.NamespacedName{Namespace: k.Key.Namespace, Name: name})
}

func (k knative) describe(record *v1alpha1.RestateVersion, workload client.Object) (err error) {
	if at := removeAt(workload); !at.IsZero() && at.Before(k.Now) {
		record.Status.State = v1beta1.VersionRetired
	}
	record.Spec.Workload, err = service.Canonical(workload.(*unstructured.Unstructured).Object["spec"])
	return err
}

func (k knative) runCurrent(ctx context.Context, v *tracked) error {
	before := v.workload
	if err := k.runOld(ctx, v); err != nil {
		return err
	}
	if before != nil && v.workload.GetGeneration() != before.GetGeneration() && v.id() != "" {
		k.Warn(meta.UpdatedInPlace, "%s changed in place, also for its running invocations. Restate learns of new handlers only under a new tag", v.name())
	}
	if k.NewGeneration() && k.Object.Spec.Restate.ServicePath != "" {
		k.Warn(meta.SettingIgnored, "spec.restate.servicePath is not part of the registered URL in knative mode")
	}

	home, url := k.home(ctx), k.observe(v).Route.URL
	if url == "" || (home.cloud == nil && home.endpoint.Cloud != "") {
		return nil
	}
	url, err := endpoint.Route(url)
	if err == nil && home.cloud != nil {
		url, err = home.cloud.ThroughTunnel(url)
	}
	v.url = url
	return err
}

func (k knative) runOld(ctx context.Context, v *tracked) error {
	configuration, err := service.Configuration(k.source(v, v.workload), v.record)
	if err != nil {
		return err
	}
	applied, err := apply.Apply(ctx, k.Writer, configuration, apply.Claiming(k.isOurs))
	if err != nil {
		return err
	}
	rebuilt := v.workload == nil && v.id() != ""
	v.workload = applied
	if rebuilt {
		k.Note(meta.VersionRestored, "Rebuilt the deleted Configuration %s from its record", v.name())
		if err := k.noteID(ctx, v, v.id()); err != nil {
			return err
		}
	}
	return k.Writer.Ensure(ctx, service.Route(k.source(v, k.cached(service.RouteKind, v.name())), v.record, applied))
}

func (k knative) keep(ctx context.Context, v *tracked) error {
	if v.workload == nil {
		return nil
	}
	return k.runOld(ctx, v)
}

func (k knative) stop(ctx context.Context, v *tracked) error {
	if v.workload != nil && v.verdict.HeldBy == meta.HeldByHistory {
		content := v.workload.(*unstructured.Unstructured).Object
		least, _, _ := unstructured.NestedString(content, "spec", "template", "metadata", "annotations", service.MinScaleAnnotation)
		if !slices.Contains([]string{"", "0"}, least) {
			k.Warn(meta.SettingIgnored, "%s is retired, but its minScale keeps %s pods. Lower spec.revisionHistoryLimit to remove it", v.name(), least)
		}
	}
	return k.keep(ctx, v)
}

func (k knative) remove(ctx context.Context, v *tracked) error {
	if v.workload == nil {
		return nil
	}
	k.Writer.Drop(service.Route(k.Object, v.record, v.workload))
	return k.Writer.Delete(ctx, v.workload, metav1.DeletePropagationForeground)
}

func (k knative) noteID(ctx context.Context, v *tracked, id string) error {
	if v.workload.GetAnnotations()[meta.DeploymentIDAnnotation] == id {
		return nil
	}
	return k.Writer.Annotate(ctx, v.workload, meta.RegistrationManager,
		map[string]string{meta.DeploymentIDAnnotation: id, meta.RegisteredAtAnnotation: k.Now.UTC().Format(stampLayout)})
}

func (k knative) observe(v *tracked) rollout.Knative {
	observed := rollout.Knative{
		Name: v.name(), Generation: v.workload.GetGeneration(),
		Configuration: rollout.KnativeStatusOf(v.workload), Route: rollout.KnativeStatusOf(k.cached(service.RouteKind, v.name())),
	}
	if revision := k.cached(service.RevisionKind, observed.Configuration.LatestCreatedRevisionName); revision != nil {
		observed.Revision = new(rollout.KnativeStatusOf(revision))
	}
	return observed
}

func (k knative) gate(v *tracked) outcome.Outcome {
	observed, status := k.observe(v), &k.Object.Status
	if status.Knative == nil || status.Knative.ConfigurationName != v.name() {
		status.Knative, status.DeploymentID = &v1beta1.KnativeStatus{ConfigurationName: v.name(), RouteName: v.name()}, ""
	}
	status.Knative.LatestRevision = observed.Configuration.LatestCreatedRevisionName
	desired, actual := observed.Replicas(k.Object.Spec.Template.Metadata)
	k.reportPods(desired, actual, actual, actual)
	gate := observed.Gate()
	if !gate.Objects() {
		status.Knative.URL = observed.Route.URL
	}
	return gate
}

// whyNotReady adds nothing, because the gate has Knative's own message.
func (k knative) whyNotReady(context.Context, *tracked) (string, error) { return "", nil }

func (k knative) localURL(v *tracked) (string, error) { return endpoint.Route(k.observe(v).Route.URL) }
