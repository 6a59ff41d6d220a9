package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/restate-gitops/restate-operator/internal/plugin/gitops"
	"github.com/restate-gitops/restate-operator/internal/plugin/plan"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
)

// planReport is what plan prints.
type planReport struct {
	changes []plan.Change
	// foundOurs is true if either side has an object of the operator's.
	foundOurs bool
}

// addGaps also puts the changes in the order of their entry points.
func (r *planReport) addGaps(gaps []gitops.Gap) {
	for _, gap := range gaps {
		change := plan.Change{
			Key:    render.Key{Kind: gap.Kind, Namespace: gap.Namespace, Name: gap.Name},
			Effect: plan.Unknown, Message: "not examined, because " + gap.Why, EntryPoint: gap.EntryPoint,
		}
		if gap.IsBroken {
			change.Effect, change.Message = plan.Invalid, "cannot be applied any more: "+gap.Why
		}
		r.changes = append(r.changes, change)
	}
	slices.SortStableFunc(r.changes, func(a, b plan.Change) int { return cmp.Compare(a.EntryPoint, b.EntryPoint) })
}

func (r *planReport) has(effect plan.Effect) bool {
	return slices.ContainsFunc(r.changes, func(c plan.Change) bool { return c.Effect == effect })
}

// summary names the worst effect. It says that nothing worse happens only if all was examined.
func (r *planReport) summary() string {
	var worst, promise string
	switch {
	case r.has(plan.Invalid):
		worst = "Some manifests cannot work. "
	case r.has(plan.DataLoss):
		worst = "Data or invocations can be lost. "
	case r.has(plan.Outage):
		worst, promise = "A Restate cluster stops. ", "Its volumes are kept."
	case r.has(plan.Restart):
		worst, promise = "Pods restart. ", "No data is lost."
	case !r.foundOurs:
		worst = "Found no Restate object to compare. "
	case len(r.changes) == 0:
		promise = "Nothing changes, and nothing restarts."
	default:
		promise = "Nothing restarts, and no data is lost."
	}
	if r.has(plan.Unknown) {
		promise = "What is marked unknown was not examined, and may do anything."
	}
	return strings.TrimSpace(worst + promise)
}

func (r *planReport) show(out io.Writer, output *choice) {
	if output.value == asMarkdown {
		r.showMarkdown(out)
		return
	}
	var rows [][]string
	for i, change := range r.changes {
		if len(rows) == 0 && change.EntryPoint != "" {
			fmt.Fprintln(out, oneLine(change.EntryPoint)+":")
		}
		rows = append(rows, []string{string(change.Effect), change.String() + ": " + change.Message})
		if i+1 == len(r.changes) || r.changes[i+1].EntryPoint != change.EntryPoint {
			writeTable(out, rows, 0)
			if rows = nil; r.isGrouped() {
				fmt.Fprintln(out)
			}
		}
	}
	fmt.Fprintln(out, r.summary())
}

// isGrouped reports whether any change has an entry point. Those that have none come first.
func (r *planReport) isGrouped() bool {
	return len(r.changes) > 0 && r.changes[len(r.changes)-1].EntryPoint != ""
}

func (r *planReport) showMarkdown(out io.Writer) {
	first := 1
	if r.isGrouped() {
		first = 0
	}
	var rows [][]string
	for _, change := range r.changes {
		rows = append(rows, []string{change.EntryPoint, string(change.Effect), change.String(), change.Message}[first:])
	}
	header := []string{"Entry point", "Effect", "Object", "What happens"}[first:]
	writeMarkdown(out, "What merging will do", header, rows, r.summary())
}
