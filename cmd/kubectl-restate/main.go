// Command kubectl-restate explains and steers the operator's objects, and reviews changes to them.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/util/exec"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

// version is set by the linker.
var version = "devel"

// errFinding means that a command ran and found a problem, which it has already printed. The exit code is then 1.
var errFinding = errors.New("a finding")

func main() {
	log.SetLogger(logr.Discard())
	klog.SetLogger(logr.Discard())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	root := newRoot()
	// kubectl completes a plugin's arguments by running a program of this name, which can be a link to this one.
	if strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl_complete-") {
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, os.Args[1:]...))
	}
	err := root.ExecuteContext(ctx)
	stop()
	switch exited, isRemote := errors.AsType[exec.CodeExitError](err); {
	case isRemote:
		// The program that ran in a pod has printed its own error.
		os.Exit(exited.Code)
	case errors.Is(err, errFinding):
		os.Exit(1)
	case err != nil:
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(2)
	}
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "kubectl-restate",
		Short: "See why, act safely, and review a change before it merges",
		Long: "Explains and steers the Restate operator's objects, and reviews changes to them. " +
			"It needs only the Kubernetes API.\n\n" +
			"The exit code is 0 if all is fine, 1 for a finding, and 2 if the command could not run.",
		Version:      version,
		Annotations:  map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl restate"},
		SilenceUsage: true, SilenceErrors: true,
	}
	root.SetOut(os.Stdout)
	k := &connection{flags: genericclioptions.NewConfigFlags(true)}
	k.flags.AddFlags(root.PersistentFlags())
	k.completeFlags(root)
	root.AddCommand(
		statusCommand(k), whyCommand(k),
		suspendCommand(k), resumeCommand(k), reconcileCommand(k), approveCommand(k), retryCommand(k),
		abortCommand(k), promoteCommand(k), restartCommand(k), historyCommand(k), logsCommand(k),
		invocationsCommand(k), cancelCommand(k), killCommand(k), moveCommand(k),
		uiCommand(k), ctlCommand(k), signingKeyCommand(k),
		replaceNodeCommand(k), backupCommand(k),
		renderCommand(k), planCommand(k),
		group("crd", "Compare and migrate any CRDs", crdDiffCommand(k), crdMigrateCommand(k)),
		group("remote", "Write RemoteOperators and their roles", remoteRBACCommand(k), remoteConvertCommand()),
		referenceCommand(),
	)
	return root
}

// group returns a command that only holds subcommands. It sets Args and RunE so that a mistyped
// subcommand is an error. Without them, cobra would print the help and exit with 0.
func group(name, summary string, commands ...*cobra.Command) *cobra.Command {
	parent := &cobra.Command{
		Use:   name,
		Short: summary,
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	parent.AddCommand(commands...)
	return parent
}

// needs checks the number of arguments, and shows the usage if it is wrong.
func needs(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) < least || len(args) > most {
			return fmt.Errorf("the usage is %s. See --help", cmd.UseLine())
		}
		return nil
	}
}

func findingIf(found bool) error {
	if found {
		return errFinding
	}
	return nil
}
