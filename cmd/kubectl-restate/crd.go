package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/restate-gitops/restate-operator/internal/plugin/crddiff"
	"github.com/restate-gitops/restate-operator/internal/plugin/crdmigrate"
	"github.com/restate-gitops/restate-operator/internal/plugin/manifest"
)

func crdDiffCommand(k *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff OLD NEW",
		Short: "Class each change of any CRDs as safe, risky or breaking",
		Long: "Classes each change of any CRDs as safe, risky or breaking. What it cannot class is risky. " +
			"Each side is a path,\nREVISION:PATH, or a git revision alone, which takes the other side's path.",
		Example: `  kubectl restate crd diff origin/main config/crd
  kubectl restate crd diff v1.0.0:crd v1.1.0:crd --live -o markdown`,
		Args: needs(2, 2),
	}
	output := outputFlag(cmd, asMarkdown)
	failOn := choiceFlag(cmd, "fail-on", "", "The mildest class that is a finding",
		string(crddiff.Breaking), string(crddiff.Risky), "none")
	live := cmd.Flags().Bool("live", false, "Also name the stored objects that would be rejected or lose fields")
	all := cmd.Flags().Bool("all", false, "List the safe changes too, and each place of a change that repeats")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		changes, err := k.diffCRDs(cmd, args, *live)
		if err != nil {
			return err
		}
		err = output.print(cmd.OutOrStdout(), orEmpty(changes), func() { showCRDChanges(cmd, output, changes, *all) })
		if err != nil {
			return err
		}
		return findingIf(failOn.value != "none" && slices.ContainsFunc(changes, func(c crddiff.Change) bool {
			return c.Class == crddiff.Breaking || string(c.Class) == failOn.value
		}))
	}
	return cmd
}

func (k *connection) diffCRDs(cmd *cobra.Command, args []string, live bool) ([]crddiff.Change, error) {
	before, after, err := manifest.OpenPair(cmd.Context(), args[0], args[1], cmd.InOrStdin())
	if err != nil {
		return nil, err
	}
	old, oldErr := definitionsIn(before)
	updated, err := definitionsIn(after)
	if err := cmp.Or(oldErr, err); err != nil {
		return nil, err
	}
	if len(old)+len(updated) == 0 {
		return nil, errors.New("neither side holds a CustomResourceDefinition")
	}
	changes := crddiff.Compare(old, updated)
	if !live {
		return changes, nil
	}
	if err := k.connect(); err != nil {
		return nil, err
	}
	stored, err := crddiff.Stored(cmd.Context(), k.Client, old, updated)
	return append(changes, stored...), err
}

// definitionsIn reads a tree, and closes it.
func definitionsIn(tree *manifest.Tree) (map[string]*crddiff.CRD, error) {
	defer tree.Close()
	documents, err := tree.Documents()
	if err != nil {
		return nil, err
	}
	return crddiff.Definitions(documents)
}

func showCRDChanges(cmd *cobra.Command, output *choice, changes []crddiff.Change, all bool) {
	counts := map[crddiff.Class]int{}
	var lines []crddiff.Line
	for _, change := range changes {
		counts[change.Class]++
		lines = append(lines, crddiff.Line{Change: change, Count: 1})
	}
	classes := []crddiff.Class{crddiff.Breaking, crddiff.Risky, crddiff.Safe}
	if !all {
		lines, classes = crddiff.Fold(changes), classes[:2]
	}
	var rows [][]string
	for _, class := range classes {
		for _, line := range lines {
			if line.Class != class {
				continue
			}
			subject := cmp.Or(line.Field, line.Object)
			if line.Count > 1 {
				subject += fmt.Sprintf(" and %d more", line.Count-1)
			}
			rows = append(rows, []string{string(class), strings.TrimSpace(line.CRD + " " + line.Version), subject, line.Message})
		}
	}
	summary := fmt.Sprintf("%d breaking, %d risky, %d safe.",
		counts[crddiff.Breaking], counts[crddiff.Risky], counts[crddiff.Safe])
	if len(rows) < len(changes) {
		summary += " --all lists each."
	}
	if output.value == asMarkdown {
		header := []string{"Class", "CRD", "Field or object", "Change"}
		writeMarkdown(cmd.OutOrStdout(), "Changes of CRDs", header, rows, summary)
		return
	}
	writeTable(cmd.OutOrStdout(), rows, 0)
	cmd.Println(summary)
}

func crdMigrateCommand(k *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "migrate NAME",
		Short: "Rewrite a CRD's objects in its storage version",
		Long: "Rewrites every object of a CRD in its storage version, checks the result, " +
			"and only then trims status.storedVersions.\nIt is safe to run again after an interruption.",
		Example: "  kubectl restate crd migrate widgets.example.com --dry-run",
		Args:    needs(1, 1), ValidArgsFunction: k.completeNames("customresourcedefinitions"),
	}
	output := outputFlag(cmd)
	dryRun := cmd.Flags().Bool("dry-run", false, "Check that every object can be rewritten, and change nothing")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := k.connect(); err != nil {
			return err
		}
		migration := crdmigrate.Migration{Client: k.Client, DryRun: *dryRun, Progress: cmd.ErrOrStderr()}
		result, err := migration.Run(cmd.Context(), args[0])
		if err != nil {
			return err
		}
		return output.print(cmd.OutOrStdout(), result, func() { showMigration(cmd, result) })
	}
	return cmd
}

func showMigration(cmd *cobra.Command, result crdmigrate.Result) {
	switch {
	case result.Trimmed:
		cmd.Printf("Rewrote %d of %d objects. status.storedVersions is now [%s].\n",
			result.Rewritten, result.Objects, result.StorageVersion)
	case len(result.StoredBefore) == 1:
		cmd.Printf("All objects are stored as %s already.\n", result.StorageVersion)
	default:
		cmd.Printf("Would migrate %d objects to %s, and trim status.storedVersions from %v.\n",
			result.Objects, result.StorageVersion, result.StoredBefore)
	}
}
