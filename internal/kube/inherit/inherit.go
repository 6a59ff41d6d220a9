// Package inherit decides which labels and annotations pass from an object to its children.
package inherit

import (
	"maps"
	"slices"
	"strings"

	"github.com/restate-gitops/restate-operator/api/meta"
)

// On a child, these keys would let a tool claim and prune it. On a pod template they would restart pods.
var (
	toolPrefixes = []string{
		"applyset.kubernetes.io/",
		"argocd.argoproj.io/",
		"config.kubernetes.io/",
		"event.toolkit.fluxcd.io/",
		"helm.sh/",
		"helm.toolkit.fluxcd.io/",
		"internal.config.kubernetes.io/",
		"kapp.k14s.io/",
		"kustomize.toolkit.fluxcd.io/",
		"meta.helm.sh/",
		"reconcile.fluxcd.io/",
	}
	toolKeys = []string{
		"kubectl.kubernetes.io/last-applied-configuration",
		meta.InstanceLabel,
		meta.ManagedByLabel,
		meta.ReconcileAnnotation,
	}
	operatorKeys = []string{
		meta.DeploymentAnnotation,
		meta.DeploymentIDAnnotation,
		meta.PodTemplateAnnotation,
		meta.RegisteredAtAnnotation,
		meta.RemoveAtAnnotation,
		meta.TagAnnotation,
		meta.TunnelNameAnnotation,
	}
)

// IsToolKey reports whether a key is the bookkeeping of a deployment tool.
func IsToolKey(key string) bool {
	return slices.Contains(toolKeys, key) ||
		slices.ContainsFunc(toolPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}

// IsOperatorKey reports whether the operator keeps its own state under a key.
func IsOperatorKey(key string) bool {
	return slices.Contains(operatorKeys, key) || strings.HasPrefix(key, "operator.restate.dev/")
}

// HasOtherKeys reports whether labels or annotations have a key that is not the operator's.
func HasOtherKeys(all map[string]string) bool {
	for key := range all {
		if !IsOperatorKey(key) {
			return true
		}
	}
	return false
}

// From returns the part of a parent's labels or annotations that children inherit, merged with the overlays.
// A key in an overlay wins over the parent's.
func From(parent map[string]string, overlays ...map[string]string) map[string]string {
	inherited := maps.Clone(parent)
	maps.DeleteFunc(inherited, func(key, _ string) bool { return IsToolKey(key) || IsOperatorKey(key) })
	return Merge(append([]map[string]string{inherited}, overlays...)...)
}

// ToolKeys returns the tool bookkeeping among labels or annotations.
func ToolKeys(keys map[string]string) map[string]string {
	found := maps.Clone(keys)
	maps.DeleteFunc(found, func(key, _ string) bool { return !IsToolKey(key) })
	return found
}

// Merge joins maps into a new one, in which later layers win. An empty result is nil.
func Merge(layers ...map[string]string) map[string]string {
	merged := map[string]string{}
	for _, layer := range layers {
		maps.Copy(merged, layer)
	}
	if len(merged) == 0 {
		return nil
	}
	return merged
}
