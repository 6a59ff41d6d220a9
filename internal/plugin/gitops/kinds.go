package gitops

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/plugin/manifest"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
)

const (
	fluxGroup   = "kustomize.toolkit.fluxcd.io"
	sourceGroup = "source.toolkit.fluxcd.io"
	argoGroup   = "argoproj.io"
)

var (
	fluxKustomization = schema.GroupKind{Group: fluxGroup, Kind: "Kustomization"}
	helmRelease       = schema.GroupKind{Group: "helm.toolkit.fluxcd.io", Kind: "HelmRelease"}
	application       = schema.GroupKind{Group: argoGroup, Kind: "Application"}
	// generators make appliers from templates, with input that only their controller has.
	generators = []schema.GroupKind{
		{Group: argoGroup, Kind: "ApplicationSet"}, {Group: "fluxcd.controlplane.io", Kind: "ResourceSet"},
	}
	appliers = append([]schema.GroupKind{fluxKustomization, helmRelease, application}, generators...)
)

var (
	// leads finds the appliers from which reading may begin.
	leads = manifest.Groups(`kustomize\.toolkit\.fluxcd\.io|argoproj\.io`)
	// matters finds the objects without which a plan would be wrong.
	matters = manifest.Groups(manifest.OurGroups + `|(?:kustomize|helm)\.toolkit\.fluxcd\.io|argoproj\.io`)
	// mayBeRead finds the files that can hold an object for which isRead is true.
	mayBeRead         = regexp.MustCompile(`Restate|restate\.dev|fluxcd\.|argoproj\.io|ConfigMap|Secret|Namespace|ENC\[`)
	looksLikeTemplate = regexp.MustCompile(`\{\{|\{%|<%`)
	// looksLikeManifest tells manifests, also broken ones and templates, from the YAML and JSON of other programs.
	looksLikeManifest = regexp.MustCompile(`(?s)\bapiVersion\b.*\bkind\b|\bkind\b.*\bapiVersion\b`)
)

func groupKind(object manifest.Document) schema.GroupKind {
	return object.GroupVersionKind().GroupKind()
}

func isApplier(object manifest.Document) bool { return slices.Contains(appliers, groupKind(object)) }

// isRead reports whether a plan needs the objects of a kind, or the search for them does.
func isRead(apiVersion, kind string) bool {
	full := schema.FromAPIVersionAndKind(apiVersion, kind)
	return render.IsRead(full) || full.Group == sourceGroup || slices.Contains(appliers, full.GroupKind()) ||
		strings.HasPrefix(kind, encryptedPrefix)
}

// identity is the same for two objects that would be one in a cluster.
func identity(object manifest.Document) render.Key {
	key := render.Key{Kind: object.GetKind(), Namespace: object.GetNamespace(), Name: object.GetName()}
	isClusterScoped := render.IsOurs(object.GroupVersionKind()) && key.Kind != v1beta1.DeploymentKind
	if isClusterScoped || key.Kind == render.NamespaceKind || key.Kind == render.CRDKind {
		key.Namespace = ""
	}
	return key
}
