package main

import (
	"cmp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// referenceCommand prints docs/reference/kubectl-restate.md, for make generate.
func referenceCommand() *cobra.Command {
	return &cobra.Command{
		Use: "__reference", Hidden: true,
		Run: func(cmd *cobra.Command, _ []string) {
			cmd.Printf("# kubectl restate\n\n%s\n\n", cmd.Root().Long)
			cmd.Println("Every command also takes kubectl's own flags, such as `-n` and `--context`. " +
				"[The plugin's page](../plugin.md) says how to install it.")
			printCommandsOf(cmd.Root())
		},
	}
}

func printCommandsOf(parent *cobra.Command) {
	for _, cmd := range parent.Commands() {
		if cmd.HasExample() {
			printCommand(cmd)
		}
		printCommandsOf(cmd)
	}
}

func printCommand(cmd *cobra.Command) {
	cmd.Printf("\n## %s\n\n", strings.TrimPrefix(cmd.CommandPath(), "kubectl restate "))
	cmd.Printf("```\n%s\n```\n\n%s\n\n", cmd.UseLine(), cmp.Or(cmd.Long, cmd.Short+"."))
	cmd.Printf("```sh\n%s\n```\n", strings.ReplaceAll(strings.TrimSpace(cmd.Example), "\n  ", "\n"))
	if !cmd.HasAvailableLocalFlags() {
		return
	}
	cmd.Print("\n| Flag | Default | Meaning |\n|---|---|---|\n")
	cmd.LocalFlags().VisitAll(func(flag *pflag.Flag) {
		name, preset := "`--"+flag.Name+"`", "`"+flag.DefValue+"`"
		if flag.Shorthand != "" {
			name += ", `-" + flag.Shorthand + "`"
		}
		if flag.DefValue == "" || flag.DefValue == "[]" {
			preset = ""
		}
		cmd.Printf("| %s | %s | %s |\n", name, preset, strings.ReplaceAll(flag.Usage, "|", `\|`))
	})
}
