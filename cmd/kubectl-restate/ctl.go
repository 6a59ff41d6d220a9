package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/cli-runtime/pkg/printers"
	"k8s.io/client-go/tools/remotecommand"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/cluster/build"
	"github.com/restate-gitops/restate-operator/internal/plugin/recovery"
)

func ctlCommand(k *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ctl [CLUSTER] -- ARGS",
		Short: "Run restatectl in one of a cluster's nodes",
		Long: "Runs restatectl in a node's own container, and exits with its code. " +
			"CLUSTER can be left out if there is only one.",
		Example: `  kubectl restate ctl -- status
  kubectl restate ctl prod --node 1 -- logs list`,
		ValidArgsFunction: k.completeClusters,
	}
	node := cmd.Flags().String("node", "", "The node, by its pod's name or its ordinal. Defaults to one that is ready")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		dash := cmd.ArgsLenAtDash()
		if dash < 0 || dash > 2 {
			return errors.New("restatectl's arguments come after --, as in kubectl restate ctl prod -- status")
		}
		c, err := k.clusterOrOnlyOne(cmd.Context(), args[:dash])
		if err != nil {
			return err
		}
		labels := v1.SelectorLabels(c.Name)
		if *node != "" {
			named, err := recovery.ParseNode(*node)
			if err != nil {
				return err
			}
			labels[appsv1.StatefulSetPodNameLabel] = named.String()
		}
		pod, err := k.reach.RunningPod(cmd.Context(), c.Name, labels)
		if err != nil {
			return err
		}

		streams := remotecommand.StreamOptions{Stdout: cmd.OutOrStdout(), Stderr: cmd.ErrOrStderr()}
		// restatectl asks before a dangerous step, and only on a terminal.
		if printers.IsTerminal(os.Stdin) && printers.IsTerminal(os.Stdout) {
			before, err := term.MakeRaw(int(os.Stdin.Fd()))
			if err != nil {
				return err
			}
			defer func() { _ = term.Restore(int(os.Stdin.Fd()), before) }() // Nothing else could restore it.
			streams = remotecommand.StreamOptions{Stdin: os.Stdin, Stdout: os.Stdout, Tty: true}
		}
		command := build.Builder{Cluster: c}.ControlInNode(pod.Name, args[dash:])
		return k.reach.Exec(cmd.Context(), pod, v1.ChildName, command, streams)
	}
	return cmd
}

// clusterOrOnlyOne reads the RestateCluster that args name, or the only one if they are empty.
func (k *connection) clusterOrOnlyOne(ctx context.Context, args []string) (*v1.RestateCluster, error) {
	if len(args) > 0 {
		return k.cluster(ctx, args)
	}
	if err := k.connect(); err != nil {
		return nil, err
	}
	var list v1.RestateClusterList
	if err := k.Client.List(ctx, &list); err != nil {
		return nil, err
	}
	var names []string
	for _, c := range list.Items {
		names = append(names, c.Name)
	}
	if len(names) != 1 {
		return nil, fmt.Errorf("there are %d RestateClusters, so name one: %s", len(names), strings.Join(names, ", "))
	}
	return &list.Items[0], nil
}
