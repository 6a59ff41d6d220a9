package cache

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Lease records the named objects that one reconcile reads, so that its interest in all others can end.
type Lease[T any] struct {
	lender lender[T]
	reader types.NamespacedName
	read   []types.NamespacedName
}

type lender[T any] interface {
	Get(ctx context.Context, reader, name types.NamespacedName) (T, error)
	Release(reader types.NamespacedName, except ...types.NamespacedName)
}

type (
	// SecretLease is a lease of Secrets.
	SecretLease = Lease[*corev1.Secret]
	// ConfigMapLease is a lease of ConfigMaps.
	ConfigMapLease = Lease[*corev1.ConfigMap]
)

// Lease begins the reads of one reconcile of an object.
func (n *Named[T, P]) Lease(reader types.NamespacedName) *Lease[P] {
	return &Lease[P]{lender: n, reader: reader}
}

// Get returns an object, or nil if there is none. The reader is reconciled when it changes.
func (l *Lease[T]) Get(ctx context.Context, name types.NamespacedName) (T, error) {
	l.read = append(l.read, name)
	return l.lender.Get(ctx, l.reader, name)
}

// ReleaseUnread ends the reader's interest in the objects that it has not read under this lease.
func (l *Lease[T]) ReleaseUnread() { l.lender.Release(l.reader, l.read...) }

// AllConfigMapsLease is a ConfigMapLease that can also ask for a ConfigMap without its content.
type AllConfigMapsLease struct {
	ConfigMapLease
	all *AllConfigMaps
}

// Lease begins the reads of one reconcile of an object.
func (a *AllConfigMaps) Lease(reader types.NamespacedName) *AllConfigMapsLease {
	return &AllConfigMapsLease{ConfigMapLease: ConfigMapLease{lender: a, reader: reader}, all: a}
}

// Watch fills the cache with the ConfigMaps that are the controller's children.
func (l *AllConfigMapsLease) Watch(ctx context.Context) error { return l.all.Watch(ctx) }

// Exists reports whether there is such a ConfigMap. The reader is reconciled when it changes.
func (l *AllConfigMapsLease) Exists(ctx context.Context, name types.NamespacedName) (bool, error) {
	l.read = append(l.read, name)
	return l.all.Exists(ctx, l.reader, name)
}
