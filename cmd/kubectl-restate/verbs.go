package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/plugin/incident"
)

// failuresShown bounds the output when Restate refuses a whole backlog for one reason.
const failuresShown = 10

// verbOptions are the flags of a command that acts on invocations.
type verbOptions struct {
	*selector
	name, done       string
	all, dryRun, yes bool
}

// chooseVerb returns what to do to the invocations of some versions, and the consequence for the user to agree to.
type chooseVerb func([]*v1alpha1.RestateVersion) (_ incident.Verb, consequence string, _ error)

func always(verb incident.Verb, consequence string) chooseVerb {
	return func([]*v1alpha1.RestateVersion) (incident.Verb, string, error) { return verb, consequence, nil }
}

func newVerbOptions(k *connection, cmd *cobra.Command, name, done string) *verbOptions {
	o := &verbOptions{selector: selectorFlags(k, cmd), name: name, done: done}
	cmd.Flags().BoolVar(&o.all, "all", false, "Select every unfinished invocation of the deployment")
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "List the invocations, and change nothing")
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "Do not ask first")
	return o
}

func verbCommand(k *connection, cmd *cobra.Command, done string, choose chooseVerb) *cobra.Command {
	o := newVerbOptions(k, cmd, cmd.Name(), done)
	cmd.RunE = func(cmd *cobra.Command, args []string) error { return o.run(cmd, args, choose) }
	return cmd
}

func cancelCommand(k *connection) *cobra.Command {
	return verbCommand(k, &cobra.Command{
		Use:     "cancel rsd/NAME",
		Short:   "Cancel invocations, so that their handlers clean up and end",
		Example: "  kubectl restate cancel rsd/greeter --version greeter-6d57bf9f48 --dry-run",
	}, "asked to cancel", always(incident.Cancel, "has their handlers clean up and end, which needs pods that work"))
}

func killCommand(k *connection) *cobra.Command {
	return verbCommand(k, &cobra.Command{
		Use:     "kill rsd/NAME",
		Short:   "End invocations at once, with no cleaning up",
		Example: "  kubectl restate kill rsd/greeter --version greeter-6d57bf9f48 --state paused",
	}, "killed", always(incident.Kill, "ends them at once, with the calls that they wait for. No compensation runs"))
}

func moveCommand(k *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "move rsd/NAME",
		Short:   "Pin invocations to another version, and run them there",
		Example: "  kubectl restate move rsd/greeter --version greeter-6d57bf9f48",
	}
	name := cmd.Flags().String("to", "", "The version to move them to. Defaults to the one that serves")
	return verbCommand(k, cmd, "moved", func(records []*v1alpha1.RestateVersion) (incident.Verb, string, error) {
		verb, to, err := incident.Move(records, *name)
		if err != nil {
			return verb, "", err
		}
		return verb, "runs them on " + to.Name + ", whose code must be able to replay their journals", nil
	})
}

func (o *verbOptions) run(cmd *cobra.Command, args []string, choose chooseVerb) error {
	if o.IsEmpty() && !o.all {
		return fmt.Errorf("say which invocations to %s, with --version, --target, --state or --id, or add --all", o.name)
	}
	records, err := o.versions(cmd.Context(), args)
	if err != nil {
		return err
	}
	verb, consequence, err := choose(records)
	if err != nil {
		return err
	}
	selected, err := o.list(cmd, records)
	if err != nil {
		return err
	}
	if selected = withoutSkipped(cmd, verb, selected); len(selected) == 0 {
		cmd.Printf("There is no such invocation to %s.\n", o.name)
		return nil
	}

	if o.dryRun {
		writeInvocations(cmd.OutOrStdout(), selected)
	}
	cmd.Printf("%s to %s: %s.\nThat %s.\n", countOf(len(selected)), o.name, summarize(selected), consequence)
	if o.dryRun {
		cmd.Println("This is a dry run, so nothing was changed.")
		return nil
	}
	if err := confirm(cmd, o.yes); err != nil {
		return err
	}
	return o.report(cmd, verb.Apply(cmd.Context(), selected))
}

func withoutSkipped(
	cmd *cobra.Command, verb incident.Verb, selected []incident.Invocation,
) (kept []incident.Invocation) {
	skipped := map[string]int{}
	for _, invocation := range selected {
		if why := verb.Skips(invocation); why != "" {
			skipped[why]++
		} else {
			kept = append(kept, invocation)
		}
	}
	for _, why := range slices.Sorted(maps.Keys(skipped)) {
		cmd.Printf("Leaving out %d, because %s.\n", skipped[why], why)
	}
	return kept
}

// summarize counts invocations by their state and their version.
func summarize(invocations []incident.Invocation) string {
	counts := map[string]int{}
	for _, invocation := range invocations {
		counts[oneLine(invocation.State)+" on "+invocation.Version]++
	}
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprint(counts[kind], " ", kind))
	}
	return strings.Join(parts, ", ")
}

func (o *verbOptions) report(cmd *cobra.Command, outcome incident.Outcome) error {
	failed := slices.Sorted(maps.Keys(outcome.Failed))
	for _, id := range failed[:min(len(failed), failuresShown)] {
		cmd.Println(oneLine(id + ": " + outcome.Failed[id].Error()))
	}
	summary := countOf(outcome.Done) + " " + o.done + "."
	if outcome.Passed > 0 {
		summary += fmt.Sprintf(" %d had ended or gone on meanwhile.", outcome.Passed)
	}
	if len(failed) > 0 {
		summary += fmt.Sprintf(" It failed for %d. Run the command again for those.", len(failed))
	}
	cmd.Println(summary)
	if cmd.Context().Err() != nil {
		return errors.New("interrupted")
	}
	return findingIf(len(failed) > 0)
}
