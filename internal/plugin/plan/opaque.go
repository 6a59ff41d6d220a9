package plan

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
)

var variable = regexp.MustCompile(`\$\{\w+\}`)

func describeOpaque(text string) string {
	if strings.Contains(text, "ENC[") {
		return "encrypted"
	}
	// The rest of the text may come from a Secret.
	return "made from " + list(variable.FindAllString(text, -1)) + ", which has no value here (--set gives one)"
}

// opaqueChanges describes the opaque values that differ between two items, either of which may be nil.
func opaqueChanges(old, updated *render.Item) (changes []string, haveSameFields bool) {
	var was, is map[string]string
	if old != nil {
		was = old.Origin.Opaque
	}
	if updated != nil {
		is = updated.Origin.Opaque
	}
	fields := slices.AppendSeq(slices.Collect(maps.Keys(was)), maps.Keys(is))
	slices.Sort(fields)
	fields = slices.Compact(fields)
	for _, field := range fields {
		switch {
		case was[field] == is[field]:
		case is[field] == "":
			changes = append(changes, field+" was "+describeOpaque(was[field]))
		case was[field] == "":
			changes = append(changes, field+" is "+describeOpaque(is[field]))
		default:
			changes = append(changes, field+" has changed, and is "+describeOpaque(is[field]))
		}
	}
	return changes, len(fields) == len(was) && len(fields) == len(is)
}

// checkOpaque reports the opaque values that have changed. It returns whether the rest can be compared, which
// a placeholder on only one side would falsify.
func (o *objectPlan) checkOpaque(old, updated *render.Item) (isComparable bool) {
	changes, haveSameFields := opaqueChanges(old, updated)
	if len(changes) > 0 {
		o.add(Unknown, "%s", strings.Join(changes, "; "))
	}
	return haveSameFields || old == nil
}

// checkPinned reports the pinned config whose change cannot be judged.
func (o *objectPlan) checkPinned(d *v1beta1.RestateDeployment) {
	for _, to := range o.after.Pinned(d) {
		key := render.Key{Kind: to.Kind, Namespace: d.Namespace, Name: to.Name}
		changes, _ := opaqueChanges(o.Old[key], o.New[key])
		if o.Live == nil && o.isPruned(key) && !to.Optional {
			o.add(Unknown, "it pins %s, which leaves Git. It is Stalled unless something else makes that", to)
		} else if len(changes) > 0 && o.New[key] != nil {
			o.add(Unknown, "it may get a new version, since it pins %s: %s", to, strings.Join(changes, "; "))
		}
	}
}
