package gitops

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/restate-gitops/restate-operator/internal/plugin/manifest"
)

// protection is a mark by which an object tells one kind of applier not to delete it.
type protection struct {
	applier    schema.GroupKind
	key, value string
	// onPrune and onCascade say when it counts: when the object leaves its source, and when its applier is deleted.
	onPrune, onCascade bool
}

const syncOptions = "argocd.argoproj.io/sync-options"

var protections = []protection{
	{fluxKustomization, fluxGroup + "/prune", "disabled", true, true},
	{fluxKustomization, fluxGroup + "/reconcile", "disabled", true, true},
	{fluxKustomization, fluxGroup + "/ssa", "Ignore", true, true},
	{helmRelease, "helm.sh/resource-policy", "keep", true, true},
	{application, "helm.sh/resource-policy", "keep", false, true},
	{application, syncOptions, "Prune=false", true, false},
	{application, syncOptions, "Delete=false", false, true},
}

func (p protection) isOn(object manifest.Document) bool {
	values := strings.Split(object.GetAnnotations()[p.key], ",")
	if p.applier == fluxKustomization {
		values = append(values, object.GetLabels()[p.key])
	}
	return slices.ContainsFunc(values, func(value string) bool {
		return strings.EqualFold(strings.TrimSpace(value), p.value)
	})
}

// Protection says why a tool would not prune an object, as far as the object itself shows, or gives "".
func Protection(object manifest.Document) string { return matching{}.keptBecause(&entry{}, object) }

// keptBecause says why an entry's object would stay in the cluster if the new side lacked it, or gives "".
func (m matching) keptBecause(e *entry, object manifest.Document) string {
	var successor *entry
	if t := m[e]; t != nil {
		successor = t[newSide]
	}
	isCascade := e.isApplier() && m[e] != nil && successor == nil
	for _, p := range protections {
		// Where the tool is not known, a mark shows which it is.
		isForTool := !e.isApplier() || groupKind(e.applier) == p.applier
		if isForTool && p.isOn(object) && ((isCascade && p.onCascade) || (!isCascade && p.onPrune)) {
			return fmt.Sprintf("it has %s: %s", p.key, p.value)
		}
	}
	switch {
	// The applier may act on the commit before it has its own new spec.
	case successor != nil && !successor.prunes && !e.prunes:
		return successor.applier.String() + " does not prune"
	case !isCascade:
		return ""
	case !e.cascades:
		return "deleting " + e.applier.String() + " leaves its objects"
	case m.keptBecause(e.parent, e.applier) != "":
		return e.applier.String() + " is not pruned"
	}
	return ""
}
