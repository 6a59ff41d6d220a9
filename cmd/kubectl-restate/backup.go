package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/plugin/recovery"
)

type backupOptions struct {
	*connection
	*follower
	name  string
	given v1.BackupOptions
}

func backupCommand(k *connection) *cobra.Command {
	o := &backupOptions{connection: k}
	cmd := &cobra.Command{
		Use:   "backup CLUSTER",
		Short: "Take a backup of a cluster now, and follow it",
		Long: "Creates a RestateBackup, and follows it. Several nodes are stopped until their snapshots are cut.\n" +
			"It is a finding if the backup fails or is Stalled. Write a cluster that is named export as rsc/export.",
		Example: `  kubectl restate backup prod --max-downtime 2m
  kubectl restate backup rsc/prod --name before-upgrade`,
		Args: needs(1, 2), ValidArgsFunction: k.completeClusters, RunE: o.run,
	}
	o.follower = followFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&o.name, "name", "", "The name of the RestateBackup. Defaults to the cluster's name and the time")
	flags.StringVar((*string)(&o.given.MaxDowntime), "max-downtime", "",
		"How long several nodes may stay stopped, such as 2m. Defaults to that of spec.backups")
	flags.StringVar(&o.given.VolumeSnapshotClassName, "volume-snapshot-class", "",
		"The VolumeSnapshotClass. Defaults to that of spec.backups, or to the driver's default")
	cmd.AddCommand(backupExportCommand(k))
	return cmd
}

func (o *backupOptions) run(cmd *cobra.Command, args []string) error {
	c, err := o.cluster(cmd.Context(), args)
	if err != nil {
		return err
	}
	nodes, err := o.countNodes(cmd.Context(), c)
	if err != nil {
		return err
	}
	backup, err := recovery.NewBackup(c, nodes, o.name, o.given, time.Now())
	if err != nil {
		return err
	}
	if err := o.Client.Create(cmd.Context(), backup, client.FieldOwner(fieldManager)); err != nil {
		return explainMissingCRD(err)
	}
	cmd.Printf("RestateBackup %s is created.\n", backup.Name)
	if nodes > 1 {
		cmd.Printf("It stops all %d nodes, for up to %s.\n", nodes, backup.Spec.MaxDowntime)
	}

	goesOn := "The backup goes on. To follow it: kubectl restate status rsb/" + backup.Name + " --watch"
	return o.follow(cmd, goesOn, func(ctx context.Context) (recovery.Progress, error) {
		current := &v1alpha1.RestateBackup{}
		err := o.Client.Get(ctx, client.ObjectKeyFromObject(backup), current)
		if err != nil && client.IgnoreNotFound(err) == nil {
			return recovery.Progress{Outcome: recovery.Failed, Message: "RestateBackup " + backup.Name + " was deleted."}, nil
		}
		return recovery.BackupProgress(current), err
	})
}

func backupExportCommand(k *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export NAME",
		Short: "Print a completed backup as a manifest for Git",
		Long: "Prints a completed RestateBackup as a manifest for Git. Applying that takes no new backup. " +
			"It stands for the snapshots that exist, on another Kubernetes cluster too.",
		Example: "  kubectl restate backup export before-upgrade > backups/before-upgrade.yaml",
		Args:    needs(1, 2), ValidArgsFunction: k.completeNames("restatebackups"),
	}
	output := choiceFlag(cmd, "output", "o", "The format", asYAML, asJSON)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		name, err := k.nameOf(v1alpha1.BackupKind, args)
		if err != nil {
			return err
		}
		backup := &v1alpha1.RestateBackup{}
		if err := k.Client.Get(cmd.Context(), client.ObjectKey{Name: name}, backup); err != nil {
			return explainMissingCRD(err)
		}
		exported, err := recovery.Export(backup)
		if err != nil {
			return err
		}
		return output.print(cmd.OutOrStdout(), exported, nil)
	}
	return cmd
}

func explainMissingCRD(err error) error {
	if apimeta.IsNoMatchError(err) {
		return errors.New("the CRD restatebackups.operator.restate.dev is not installed. " +
			"Apply the CRDs of the operator's release")
	}
	return err
}
