package gitops

import (
	"cmp"
	"maps"
	"slices"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
)

// namespaceGaps reports the Namespaces that leave an entry, where the objects that were read do not show what that
// does. A deleted Namespace takes everything in it.
func (p pair) namespaceGaps(environmentOf map[*entry]string, m matching) (gaps []Gap) {
	type place struct{ environment, namespace string }
	definers := map[place]map[string]bool{}
	for _, e := range p[newSide].entries {
		for _, object := range e.objects {
			if at := (place{environmentOf[e], object.GetName()}); object.GetKind() == render.NamespaceKind {
				definers[at] = maps.Collect(maps.All(definers[at]))
				definers[at][e.top] = true
			}
		}
	}
	holdsOurs, unreadIn := map[place]bool{}, map[place]string{}
	for _, e := range p[oldSide].entries {
		if e.isApplier() && (e.err != nil || len(e.skipped) > 0) {
			target := cmp.Or(text(e.applier, "spec", "targetNamespace"), text(e.applier, "spec", "destination", "namespace"))
			unreadIn[place{environmentOf[e], cmp.Or(target, e.applier.GetNamespace())}] = e.applier.String()
		}
		for _, object := range e.objects {
			if key := identity(object); key.Kind == v1.ClusterKind {
				holdsOurs[place{environmentOf[e], key.Name}] = true
			}
		}
	}

	for _, e := range p[oldSide].entries {
		for _, object := range e.objects {
			if object.GetKind() != render.NamespaceKind || e.descendsFrom(m.isUnread) || m.keptBecause(e, object) != "" {
				continue
			}
			at := place{environmentOf[e], object.GetName()}
			gap := Gap{EntryPoint: e.entryPoint(), Kind: render.NamespaceKind, Name: at.namespace}
			switch others := slices.Sorted(maps.Keys(definers[at])); {
			case len(others) == 0 && unreadIn[at] != "":
				gap.Why = "it is removed with all that " + unreadIn[at] + " has installed in it, which was not read"
			case len(others) > 0 && !definers[at][e.top] && holdsOurs[at]:
				gap.Why = "only " + others[0] + " defines it now. If that goes to another Kubernetes cluster, " +
					"the volumes of RestateCluster " + at.namespace + " are deleted"
			default:
				continue
			}
			gaps = append(gaps, gap)
		}
	}
	return gaps
}
