package meta

// ServiceOwnership says whom the services in a Restate belong to, besides the RestateDeployments that list them.
// +kubebuilder:validation:Enum=Listed;Namespace
type ServiceOwnership string

// The values of ServiceOwnership.
const (
	// OwnedIfListed leaves a service that no RestateDeployment lists to whichever registers it last.
	OwnedIfListed ServiceOwnership = "Listed"
	// OwnedByNamespace gives every service to the namespace that serves it.
	OwnedByNamespace ServiceOwnership = "Namespace"
)
