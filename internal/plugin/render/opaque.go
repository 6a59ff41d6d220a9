package render

import (
	"regexp"
	"slices"
	"strings"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
	deploymentbuild "github.com/restate-gitops/restate-operator/internal/deployment/build"
)

// fitPlaceholders gives each opaque value a type that its field takes, so that the rest can be checked.
func (i *Item) fitPlaceholders() {
	tried := map[string]int{}
	candidates := []any{int64(1), true, nil}
	for len(i.Origin.Opaque) > 0 {
		misfits := check(&Item{Document: i.Document}).misfits
		at := slices.IndexFunc(misfits, func(field string) bool {
			return i.Origin.Opaque[field] != "" && tried[field] < len(candidates)
		})
		if at < 0 {
			return
		}
		i.MapScalars(func(field string, value any) any {
			if field == misfits[at] {
				return candidates[tried[field]]
			}
			return value
		})
		tried[misfits[at]]++
	}
}

// mayBeDueToPlaceholder reports whether a field has an opaque value, or is checked against one.
func (i *Item) mayBeDueToPlaceholder(field string) bool {
	// A request is compared with its limit.
	field, _, _ = strings.Cut(field, ".requests.")
	for opaque := range i.Origin.Opaque {
		if field == "" || opaque == field || strings.HasPrefix(opaque, field+".") || strings.HasPrefix(opaque, field+"[") {
			return true
		}
	}
	return false
}

// Pinned returns the ConfigMaps and Secrets whose content is part of a deployment's version.
func (r Renderer) Pinned(d *v1beta1.RestateDeployment) []deploymentbuild.Reference {
	references := deploymentbuild.References(d.Spec.Template.Spec.Raw)
	return slices.DeleteFunc(references, func(to deploymentbuild.Reference) bool {
		return !d.Spec.Rollout.SnapshotConfig || (to.Kind == deploymentbuild.SecretKind && !r.Settings.SnapshotSecrets)
	})
}

// generatedName matches a name to which kustomize has added the digest of the content.
var generatedName = regexp.MustCompile(`-[245-9bcdfghkmt]{10}$`)

// KnowsVersionName reports whether all is known that the name of a deployment's version depends on.
func (r Renderer) KnowsVersionName(d *v1beta1.RestateDeployment) bool {
	environment := r.Set[Key{Kind: v1beta1.CloudEnvironmentKind, Name: d.Spec.Restate.Register.Cloud}]
	if d.Spec.Restate.TunnelMode == v1beta1.TunnelInProcess && environment != nil && environment.Origin.IsInexact {
		return false
	}
	pinned := r.Pinned(d)
	for _, to := range deploymentbuild.References(d.Spec.Template.Spec.Raw) {
		config := r.Set[Key{Kind: to.Kind, Namespace: d.Namespace, Name: to.Name}]
		switch {
		case !slices.Contains(pinned, to):
			if config != nil && len(config.Origin.Opaque) > 0 && generatedName.MatchString(to.Name) {
				return false
			}
		// The digest of a Secret is salted with its UID.
		case config == nil, config.Origin.IsInexact, to.Kind == deploymentbuild.SecretKind && config.Typed.GetUID() == "":
			return false
		}
	}
	return !r.Set[KeyOf(d)].Origin.IsInexact
}
