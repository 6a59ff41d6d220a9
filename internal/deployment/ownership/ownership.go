// Package ownership says which RestateDeployment a Restate service belongs to.
//
// Restate has one name space for all services, and routes each to whichever deployment has registered it last.
// Ownership is stored nowhere. It follows from the specs and from where Restate routes, so a restore loses none of it.
package ownership

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// Service is one service in one Restate, with the RestateDeployments that have a stake in it.
type Service struct {
	// Route has no ID if Restate does not know the service.
	Route restate.Route
	// Holder is whom that route leads to, and Previous whom the route before it did.
	Holder, Previous Holder
	// Claimants may include the holder. None is being deleted, or is in a namespace that may not register.
	Claimants []Claimant
	// ByNamespace is true if every service belongs to the namespace that serves it.
	ByNamespace bool
}

// Holder is the RestateDeployment that a route leads to. It is empty if the route leads to none.
type Holder struct {
	Key types.NamespacedName
	// UID is empty if the object has gone, and has left its versions.
	UID types.UID
	// Keeps is false if it is being deleted, or if only a version that it has left behind offers the service.
	Keeps bool
}

// Exists reports whether the route leads to a version of some RestateDeployment.
func (h Holder) Exists() bool { return h.Key.Name != "" }

// Claimant is a RestateDeployment that lists a service, or whose pending version waits for it.
type Claimant struct {
	Key     types.NamespacedName
	Created time.Time
	// Entry is its entry in spec.services, or nil.
	Entry *v1beta1.Service
}

// Owner returns the claimant whose list counts. That is the one which Restate routes to. Age only breaks a tie among
// those that do not serve the service.
func (s Service) Owner() (Claimant, bool) {
	listers := slices.DeleteFunc(slices.Clone(s.Claimants), func(c Claimant) bool {
		return c.Entry == nil || s.isKeptFrom(c.Key)
	})
	if len(listers) == 0 {
		return Claimant{}, false
	}
	if at := slices.IndexFunc(listers, func(c Claimant) bool { return c.Key == s.Holder.Key }); at >= 0 {
		return listers[at], true
	}
	return slices.MinFunc(listers, func(a, b Claimant) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Key.String(), b.Key.String()))
	}), true
}

// Heir returns the claimant whose list counts, or will once the holder's version no longer offers the service.
func (s Service) Heir() (Claimant, bool) {
	s.Holder.Keeps = false
	return s.Owner()
}

// IsOwnedBy reports whether an object's list counts.
func (s Service) IsOwnedBy(key types.NamespacedName) bool {
	owner, exists := s.Owner()
	return exists && owner.Key == key
}

// isKeptFrom reports whether the service belongs to another namespace than an object's.
func (s Service) isKeptFrom(key types.NamespacedName) bool {
	return s.ByNamespace && s.Holder.Keeps && s.Holder.Key.Namespace != key.Namespace
}

// Objection says who keeps an object from registering a service.
type Objection struct {
	From types.NamespacedName
	// IsListed is true if that one lists the service, and false if only its namespace owns it.
	IsListed bool
}

// ObjectionTo reports whether an object may not register the service, and why.
func (s Service) ObjectionTo(key types.NamespacedName) (Objection, bool) {
	switch owner, isListed := s.Owner(); {
	case isListed && owner.Key != key:
		return Objection{From: owner.Key, IsListed: true}, true
	case !isListed && s.isKeptFrom(key):
		return Objection{From: s.Holder.Key}, true
	}
	return Objection{}, false
}

// Successor returns the claimant that is free to take the service from its holder, and has yet to.
func (s Service) Successor() (Claimant, bool) {
	for _, claimant := range s.Claimants {
		if _, objected := s.ObjectionTo(claimant.Key); !objected && claimant.Key != s.Holder.Key {
			return claimant, true
		}
	}
	return Claimant{}, false
}
