package cache

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Lease records the named objects that one reconcile reads, so that the watches on all others can end.
type Lease[T any, P Object[T]] struct {
	named  *Named[T, P]
	reader types.NamespacedName
	read   []types.NamespacedName
}

type (
	// SecretLease is a lease of Secrets.
	SecretLease = Lease[corev1.Secret, *corev1.Secret]
	// ConfigMapLease is a lease of ConfigMaps.
	ConfigMapLease = Lease[corev1.ConfigMap, *corev1.ConfigMap]
)

// Lease begins the reads of one reconcile of an object.
func (n *Named[T, P]) Lease(reader types.NamespacedName) *Lease[T, P] {
	return &Lease[T, P]{named: n, reader: reader}
}

// Get returns an object, or nil if there is none. The reader is reconciled when it changes.
func (l *Lease[T, P]) Get(ctx context.Context, name types.NamespacedName) (P, error) {
	l.read = append(l.read, name)
	return l.named.Get(ctx, l.reader, name)
}

// ReleaseUnread ends the reader's interest in the objects that it has not read under this lease.
func (l *Lease[T, P]) ReleaseUnread() { l.named.Release(l.reader, l.read...) }
