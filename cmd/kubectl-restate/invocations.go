package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/duration"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/kube/text"
	"github.com/restate-gitops/restate-operator/internal/plugin/incident"
)

// errorWidth keeps a line of the table readable. JSON has more of the error.
const errorWidth = 120

// versions reads the records of the RestateDeployment that args name, newest first. The object itself may have gone,
// and have left them to drain.
func (k *connection) versions(ctx context.Context, args []string) ([]*v1alpha1.RestateVersion, error) {
	name, err := k.nameOf(v1beta1.DeploymentKind, args)
	if err != nil {
		return nil, err
	}
	return k.versionsOf(ctx, name)
}

// versionsOf is versions for a command that has connected already.
func (k *connection) versionsOf(ctx context.Context, name string) ([]*v1alpha1.RestateVersion, error) {
	records, err := k.Records(ctx, k.namespace(), name)
	if err == nil && len(records) == 0 {
		err = k.Client.Get(ctx, client.ObjectKey{Namespace: k.namespace(), Name: name}, &v1beta1.RestateDeployment{})
		err = cmp.Or(err, fmt.Errorf("%s has no version yet. Try kubectl restate why rsd/%[1]s", name))
	}
	incident.NewestFirst(records)
	return records, err
}

// selector finds the invocations that a command's flags select.
type selector struct {
	*adminAccess
	incident.Selection
}

func selectorFlags(k *connection, cmd *cobra.Command) *selector {
	s, flags := &selector{adminAccess: adminFlags(k, cmd)}, cmd.Flags()
	cmd.Args, cmd.ValidArgsFunction = needs(1, 2), k.completeObjects
	flags.StringVar(&s.Version, "version", "", "Only those that hold this version, by its name or its deployment id")
	flags.StringVar(&s.Target, "target", "", "Only those of this SERVICE or SERVICE/HANDLER")
	flags.StringSliceVar(&s.States, "state", nil, "Only those in these states: "+strings.Join(incident.States, ", "))
	flags.StringSliceVar(&s.IDs, "id", nil, "Only those with these ids")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("state",
		cobra.FixedCompletions(incident.States, cobra.ShellCompDirectiveNoFileComp)))
	return s
}

func (s *selector) list(cmd *cobra.Command, records []*v1alpha1.RestateVersion) ([]incident.Invocation, error) {
	// A variable that is not set would otherwise widen the selection without a word.
	for _, name := range []string{"version", "target", "state", "id"} {
		if flag := cmd.Flags().Lookup(name); flag.Changed && strings.Trim(flag.Value.String(), "[]") == "" {
			return nil, fmt.Errorf("--%s is empty. Give it a value, or leave it out", name)
		}
	}
	lister := incident.Lister{Connect: s.client}
	found, unknown, err := lister.List(cmd.Context(), records, s.Selection)
	if len(unknown) > 0 {
		cmd.PrintErrf("warning: the Restate that answers does not know %s. Check that it is the right one.\n",
			strings.Join(unknown, ", "))
	}
	return found, err
}

func invocationsCommand(k *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "invocations rsd/NAME",
		Short: "List the unfinished invocations that hold each version",
		Example: `  kubectl restate invocations rsd/greeter
  kubectl restate invocations rsd/greeter --version greeter-6d57bf9f48 --state paused -o json`,
	}
	s, output := selectorFlags(k, cmd), outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		records, err := k.versions(cmd.Context(), args)
		if err != nil {
			return err
		}
		found, err := s.list(cmd, records)
		if err != nil {
			return err
		}
		return output.print(cmd.OutOrStdout(), orEmpty(found), func() {
			writeInvocations(cmd.OutOrStdout(), found)
			cmd.PrintErrln(countOf(len(found)) + ".")
		})
	}
	return cmd
}

func writeInvocations(out io.Writer, invocations []incident.Invocation) {
	if len(invocations) == 0 {
		return
	}
	rows := [][]string{{"VERSION", "ID", "TARGET", "STATE", "PINNED", "AGE", "LAST ERROR"}}
	for _, i := range invocations {
		pinned := map[bool]string{true: "yes", false: "no"}[i.Pinned]
		age := duration.HumanDuration(max(time.Since(i.CreatedAt), 0))
		rows = append(rows, []string{i.Version, i.ID, i.Target, i.State, pinned, age, text.Cut(i.LastError, errorWidth)})
	}
	writeTable(out, rows, -1)
}

func countOf(invocations int) string {
	if invocations == 1 {
		return "1 invocation"
	}
	return fmt.Sprintf("%d invocations", invocations)
}
