package deployment

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/cache"
)

// These indexes find the deployments and the records that share a Restate's services.
const (
	// serviceIndex is by the name of a Restate service.
	serviceIndex = "service"
	// routeIndex is by the id and by the URL of a Restate deployment.
	routeIndex = "route"
	// listIndex has the deployments that have spec.services.
	listIndex = "list"
)

func serviceKeys(object client.Object) (names []string) {
	switch object := object.(type) {
	case *v1beta1.RestateDeployment:
		for _, listed := range object.Spec.Services {
			names = append(names, listed.Name)
		}
		for _, reported := range object.Status.Services {
			names = append(names, reported.Name)
		}
	case *v1alpha1.RestateVersion:
		if object.Status.State == v1beta1.VersionRetired {
			return nil
		}
		names = append(names, object.Status.AwaitedServices...)
		for _, entry := range object.Spec.Registrations {
			for _, declared := range entry.DeclaredSettings {
				names = append(names, declared.Service)
			}
		}
	}
	return names
}

func routeKeys(object client.Object) (keys []string) {
	switch object := object.(type) {
	case *v1beta1.RestateDeployment:
		for _, listed := range object.Status.Versions {
			keys = append(keys, listed.DeploymentID)
		}
	case *v1alpha1.RestateVersion:
		for _, entry := range object.Spec.Registrations {
			keys = append(keys, entry.DeploymentID, entry.URL)
		}
	}
	return slices.DeleteFunc(keys, func(key string) bool { return key == "" })
}

func listKeys(object client.Object) []string {
	if d, isDeployment := object.(*v1beta1.RestateDeployment); isDeployment && len(d.Spec.Services) > 0 {
		return []string{listIndex}
	}
	return nil
}

// stakeholders returns, in order, one deployment and all that list, serve, await or have lost one of some services.
func (s sources) stakeholders(services []string, self types.NamespacedName) []types.NamespacedName {
	keys := []types.NamespacedName{self}
	for _, service := range services {
		for _, d := range cache.Find[v1beta1.RestateDeployment](s.cache, serviceIndex, service) {
			keys = append(keys, client.ObjectKeyFromObject(d))
		}
		for _, record := range cache.Find[v1alpha1.RestateVersion](s.cache, serviceIndex, service) {
			key, _ := deploymentOf(record)
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, func(a, b types.NamespacedName) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	return slices.Compact(keys)
}

// neighboursOf returns the other deployments whose claims a change of a deployment or of a record can affect.
func (s sources) neighboursOf(object client.Object) []types.NamespacedName {
	self, services := client.ObjectKeyFromObject(object), serviceKeys(object)
	if _, isRecord := object.(*v1alpha1.RestateVersion); isRecord {
		self, _ = deploymentOf(object)
	} else {
		for _, record := range recordsOf(s.cache, self) {
			services = append(services, serviceKeys(record)...)
		}
	}
	return slices.DeleteFunc(s.stakeholders(services, self), func(key types.NamespacedName) bool { return key == self })
}
