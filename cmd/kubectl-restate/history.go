package main

import (
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/restate-gitops/restate-operator/internal/plugin/incident"
)

func historyCommand(k *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "history rsd/NAME",
		Short:   "Show a deployment's versions, and what became of each",
		Example: "  kubectl restate history rsd/greeter",
		Args:    needs(1, 2), ValidArgsFunction: k.completeObjects,
	}
	output := outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		records, err := k.versions(cmd.Context(), args)
		if err != nil {
			return err
		}
		releases := incident.History(records)
		return output.print(cmd.OutOrStdout(), releases, func() {
			rows := [][]string{{"VERSION", "STATE", "CREATED", "IMAGE", "OUTCOME"}}
			for _, r := range releases {
				created := r.CreatedAt.Format(time.RFC3339)
				rows = append(rows, []string{r.Version, string(r.State), created, strings.Join(r.Images, ","), r.Outcome})
			}
			writeTable(cmd.OutOrStdout(), rows, 1)
		})
	}
	return cmd
}
