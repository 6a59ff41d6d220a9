package deployment

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/build/service"
	"github.com/restate-gitops/restate-operator/internal/scheme"
	"github.com/restate-gitops/restate-operator/internal/watch"
)

// readConfig returns a ConfigMap or a Secret, or nil. The object is woken when it changes.
func (p *pass) readConfig(ctx context.Context, config service.Config) (client.Object, error) {
	name := types.NamespacedName{Namespace: p.Key.Namespace, Name: config.Name}
	if config.Kind == service.SecretKind {
		p.secretsRead = append(p.secretsRead, name)
		return orNil(p.secrets.Get(ctx, p.Key, name))
	}
	p.configMapsRead = append(p.configMapsRead, name)
	return orNil(p.configMaps.Get(ctx, p.Key, name))
}

func orNil[T any, P watch.Object[T]](object P, err error) (client.Object, error) {
	if object == nil {
		return nil, err
	}
	return object, err
}

// ensureCopies runs before the version's workload is made, so that its pods find their config.
func (p *pass) ensureCopies(ctx context.Context, v *tracked, snapshot service.Snapshot) error {
	for _, desired := range snapshot.Copies(p.Object, v.record) {
		var kind client.Object = &corev1.ConfigMap{}
		if scheme.KindOf(desired).Kind == service.SecretKind {
			kind = &corev1.Secret{}
		}
		if err := p.Cache.Watch(ctx, p.children(kind)); err != nil {
			return err
		}
		if err := p.Writer.Ensure(ctx, desired); err != nil {
			return err
		}
	}
	return nil
}

// warnOfLostConfig looks for the ConfigMaps without which an old version's pods could not start again.
func (p *pass) warnOfLostConfig(ctx context.Context) {
	for _, v := range p.versions {
		// A version that is only passing through is not worth a watch.
		if v == p.current || v.state() != v1beta1.VersionDraining || v.verdict.HeldBy == "" {
			continue
		}
		var lost []string
		for _, reference := range service.References(service.PodSpecOf(v.record)) {
			if reference.Kind != service.ConfigMapKind || reference.Optional {
				continue
			}
			if found, err := p.readConfig(ctx, reference.Config); found == nil && err == nil {
				lost = append(lost, reference.String())
			}
		}
		if len(lost) > 0 {
			p.warnOfVersion(v, meta.ConfigGone, strings.Join(lost, " and ")+" is gone, so its pods cannot start again. Restore it. spec.rollout.snapshotConfig prevents this")
		}
	}
}

// warnOfVersion puts a warning in the version's status, and records an event unless status has it already.
func (p *pass) warnOfVersion(v *tracked, reason meta.Reason, warning string) {
	v.warnings = append(v.warnings, warning)
	if !slices.ContainsFunc(p.Stored.Status.Versions, func(s v1beta1.VersionStatus) bool { return s.Name == v.name() && strings.Contains(s.Warning, warning) }) {
		p.Warn(reason, "%s: %s", v.name(), warning)
	}
}
