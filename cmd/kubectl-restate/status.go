package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"reflect"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/plugin/inspect"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
)

const pollInterval = time.Second

type statusOptions struct {
	*connection
	output               *choice
	watch, allNamespaces bool
	timeout              time.Duration
}

func statusCommand(k *connection) *cobra.Command {
	o := &statusOptions{connection: k}
	cmd := &cobra.Command{
		Use:   "status [KIND/NAME]",
		Short: "Show clusters, deployments, versions and backups as a tree",
		Long:  "Shows clusters, deployments, versions and backups as a tree. It is a finding if any of them is not ready.",
		Example: `  kubectl restate status -A
  kubectl restate status rsd/greeter --watch --timeout 10m`,
		Args: needs(0, 2), ValidArgsFunction: k.completeObjects, RunE: o.run,
	}
	o.output = outputFlag(cmd)
	cmd.Flags().BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "Show the deployments of all namespaces")
	cmd.Flags().BoolVarP(&o.watch, "watch", "w", false, "Follow a rollout or a deletion, and exit with its verdict")
	cmd.Flags().DurationVar(&o.timeout, "timeout", 0, "With --watch, how long to wait. Zero is no limit")
	return cmd
}

func (o *statusOptions) run(cmd *cobra.Command, args []string) error {
	read, err := o.reader(args)
	if err != nil {
		return err
	}
	var deadline <-chan time.Time
	if o.timeout > 0 {
		deadline = time.After(o.timeout)
	}
	var shown []*inspect.Node
	for {
		roots, err := read(cmd.Context())
		switch {
		case err != nil:
			return err
		case len(roots) == 0 && shown != nil:
			cmd.PrintErrln("It is gone.")
			return nil
		case len(roots) == 0 && len(args) > 0:
			return errors.New("there is no such object of this operator. Try kubectl restate why")
		case len(roots) == 0 || !reflect.DeepEqual(roots, shown):
			if err := o.show(cmd.OutOrStdout(), roots, shown != nil); err != nil {
				return err
			}
		}
		shown = roots
		failed := anyIs(roots, inspect.Stalled, inspect.Suspended, inspect.Missing)
		// A failed backup is history, so it is a finding only for a user who has named it, which makes it the root.
		failed = failed || (len(roots) > 0 && roots[0].State == inspect.Failed)
		moving := anyIs(roots, inspect.Progressing, inspect.Deleting)
		if failed || !moving || !o.watch {
			return findingIf(failed || moving)
		}
		select {
		case <-time.After(pollInterval):
		case <-cmd.Context().Done():
			return errors.New("interrupted")
		case <-deadline:
			cmd.PrintErrf("Not ready after %v.\n", o.timeout)
			return errFinding
		}
	}
}

func (o *statusOptions) reader(args []string) (func(context.Context) ([]*inspect.Node, error), error) {
	namespace := o.namespace()
	if o.allNamespaces {
		namespace = ""
	}
	if len(args) == 0 {
		return func(ctx context.Context) ([]*inspect.Node, error) { return o.Status(ctx, namespace) }, o.connect()
	}
	object, err := o.resolve(args)
	return func(ctx context.Context) ([]*inspect.Node, error) {
		roots, err := o.Status(ctx, namespace)
		return inspect.Pick(roots, render.KeyOf(object)), err
	}, err
}

func anyIs(roots []*inspect.Node, states ...string) (found bool) {
	inspect.Walk(roots, func(node *inspect.Node) { found = found || slices.Contains(states, node.State) })
	return found
}

func (o *statusOptions) show(out io.Writer, roots []*inspect.Node, again bool) error {
	if again {
		fmt.Fprint(out, map[string]string{asText: "\n", asYAML: "---\n"}[o.output.value])
	}
	return o.output.print(out, orEmpty(roots), func() {
		if len(roots) == 0 {
			fmt.Fprintln(out, "There are no Restate objects. For other namespaces, add -A.")
			return
		}
		rows := [][]string{{"NAME", "STATE", "PODS", "MESSAGE"}}
		for _, root := range roots {
			rows = appendBranch(rows, root, "", "")
		}
		writeTable(out, rows, 1)
	})
}

// appendBranch adds the rows of a node and its descendants. lead is the prefix of the node's own row,
// and indent is the prefix of the rows below it.
func appendBranch(rows [][]string, node *inspect.Node, lead, indent string) [][]string {
	name := node.Kind + " " + node.Name
	if node.Kind == v1alpha1.VersionKind {
		name = node.Name
	} else if node.Namespace != "" {
		name = node.Kind + " " + path.Join(node.Namespace, node.Name)
	}
	rows = append(rows, []string{lead + name, node.State, node.Pods, node.Message})
	for _, detail := range node.Details {
		stem := indent
		if len(node.Children) > 0 {
			stem += "│"
		}
		rows = append(rows, []string{stem, "", "", detail})
	}
	for i, child := range node.Children {
		if i < len(node.Children)-1 {
			rows = appendBranch(rows, child, indent+"├─ ", indent+"│  ")
		} else {
			rows = appendBranch(rows, child, indent+"└─ ", indent+"   ")
		}
	}
	return rows
}
