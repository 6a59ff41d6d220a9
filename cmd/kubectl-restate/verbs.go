package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/plugin/incident"
)

// failuresShown bounds the output when Restate refuses a whole backlog for one reason.
const failuresShown = 10

// verbOptions are the flags of a command that acts on invocations.
type verbOptions struct {
	*selector
	done             string
	all, dryRun, yes bool
	// afterwards, if set, runs once the verb has been applied.
	afterwards func() error
}

// chooseVerb returns what to do to the invocations of some versions, and the consequence for the user to agree to.
type chooseVerb func([]*v1alpha1.RestateVersion) (_ incident.Verb, consequence string, _ error)

func always(verb incident.Verb, consequence string) chooseVerb {
	return func([]*v1alpha1.RestateVersion) (incident.Verb, string, error) { return verb, consequence, nil }
}

func newVerbOptions(k *connection, cmd *cobra.Command, done string) *verbOptions {
	o := &verbOptions{selector: selectorFlags(k, cmd), done: done}
	cmd.Flags().BoolVar(&o.all, "all", false, "Select every unfinished invocation of the deployment")
	cmd.Flags().BoolVar(&o.dryRun, "dry-run", false, "List the invocations, and change nothing")
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "Do not ask first")
	return o
}

func verbCommand(k *connection, cmd *cobra.Command, done string, choose chooseVerb) *cobra.Command {
	o := newVerbOptions(k, cmd, done)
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
	o := newVerbOptions(k, cmd, "moved")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return o.run(cmd, args, func(records []*v1alpha1.RestateVersion) (incident.Verb, string, error) {
			verb, to, err := incident.Move(records, *name)
			if err != nil {
				return verb, "", err
			}
			if to.Status.State != v1beta1.VersionLatest {
				o.afterwards = func() error { return k.askForScan(context.WithoutCancel(cmd.Context()), to) }
			}
			return verb, "runs them on " + to.Name + ", whose code must be able to replay their journals", nil
		})
	}
	return cmd
}

// askForScan has the operator look for work on a version that may have been retired while the user was asked.
func (k *connection) askForScan(ctx context.Context, record *v1alpha1.RestateVersion) error {
	d := &v1beta1.RestateDeployment{}
	d.Namespace, d.Name = record.Namespace, record.Spec.Deployment
	if err := k.patchAnnotation(ctx, d, meta.RequestedAtAnnotation, new(newToken())); err != nil {
		return fmt.Errorf("check that %s still has pods, since the operator could not be told of the move: %w",
			record.Name, err)
	}
	return nil
}

func (o *verbOptions) run(cmd *cobra.Command, args []string, choose chooseVerb) error {
	if o.IsEmpty() && !o.all {
		return fmt.Errorf("say which invocations to %s, with --version, --target, --state or --id, or add --all",
			cmd.Name())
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
	// These name what the user believes to exist, so a mistake in them must not read as success.
	for _, id := range o.IDs {
		if !slices.ContainsFunc(selected, func(i incident.Invocation) bool { return i.ID == id }) {
			return fmt.Errorf("%s has ended, or is not among the selected invocations. Nothing was changed", id)
		}
	}
	if o.Target != "" && len(selected) == 0 {
		return fmt.Errorf("no selected invocation has the target %s. kubectl restate invocations shows the targets", o.Target)
	}
	if selected = withoutSkipped(cmd, verb, selected); len(selected) == 0 {
		cmd.Printf("There is no such invocation to %s.\n", cmd.Name())
		return nil
	}

	if o.dryRun {
		writeInvocations(cmd.OutOrStdout(), selected)
	}
	cmd.Printf("%s to %s: %s.\nThat %s.\n", countOf(len(selected)), cmd.Name(), summarize(selected), consequence)
	if o.dryRun {
		cmd.Println("This is a dry run, so nothing was changed.")
		return nil
	}
	if err := confirm(cmd, o.yes); err != nil {
		return err
	}
	reported := o.report(cmd, verb.Apply(cmd.Context(), selected))
	if o.afterwards != nil {
		return cmp.Or(o.afterwards(), reported)
	}
	return reported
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
		summary += fmt.Sprintf(" It failed for %d.", len(failed))
	}
	cmd.Println(summary)
	if cmd.Context().Err() != nil {
		return errors.New("interrupted")
	}
	return findingIf(len(failed) > 0)
}
