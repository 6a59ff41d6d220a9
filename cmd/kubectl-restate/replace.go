package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/cluster/decide"
	"github.com/restate-gitops/restate-operator/internal/plugin/recovery"
)

type replaceOptions struct {
	*connection
	*follower
	yes, cancel bool
}

func replaceNodeCommand(k *connection) *cobra.Command {
	o := &replaceOptions{connection: k}
	cmd := &cobra.Command{
		Use:   "replace-node CLUSTER NODE",
		Short: "Delete a node's volume, and have it join its cluster as a new member",
		Long: "Asks the operator to drain a node, delete its volume, and let its pod join the cluster as a new member. " +
			"NODE is a pod's name or its ordinal.\nIt is a finding if the cluster becomes Stalled.",
		Example: `  kubectl restate replace-node prod restate-1
  kubectl restate replace-node rsc/prod 1 --cancel`,
		Args: needs(2, 3), ValidArgsFunction: k.completeClusters, RunE: o.run,
	}
	o.follower = followFlags(cmd)
	cmd.Flags().BoolVarP(&o.yes, "yes", "y", false, "Do not ask before the volume is deleted")
	cmd.Flags().BoolVar(&o.cancel, "cancel", false, "Take the request back, if the volume is not deleted yet")
	return cmd
}

func (o *replaceOptions) run(cmd *cobra.Command, args []string) error {
	last := len(args) - 1
	node, err := recovery.ParseNode(args[last])
	if err != nil {
		return err
	}
	c, err := o.cluster(cmd.Context(), args[:last])
	if err != nil {
		return err
	}
	claim, err := o.claim(cmd.Context(), c, node)
	switch {
	case err != nil:
		return err
	case o.cancel:
		return o.takeBack(cmd, c, node, claim)
	case recovery.IsUnderWay(c, node, claim):
		cmd.Printf("The replacement of %s was asked for already, or has begun.\n", node)
	default:
		if err := o.request(cmd, c, node, claim); err != nil {
			return err
		}
	}

	replacement, began := recovery.NewReplacement(c, node, claim), time.Now()
	goesOn := "The replacement goes on. To follow it: kubectl restate status rsc/" + c.Name
	return o.follow(cmd, goesOn, func(ctx context.Context) (recovery.Progress, error) {
		current := &v1.RestateCluster{}
		if err := o.Client.Get(ctx, client.ObjectKeyFromObject(c), current); err != nil {
			return recovery.Progress{}, err
		}
		claim, err := o.claim(ctx, c, node)
		return replacement.Progress(current, claim, time.Since(began)), err
	})
}

// claim returns a node's PersistentVolumeClaim, or nil if it has none.
func (o *replaceOptions) claim(
	ctx context.Context, c *v1.RestateCluster, node recovery.Node,
) (*corev1.PersistentVolumeClaim, error) {
	claim := &corev1.PersistentVolumeClaim{}
	if err := o.Client.Get(ctx, client.ObjectKey{Namespace: c.Name, Name: node.ClaimName()}, claim); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	return claim, nil
}

func (o *replaceOptions) request(
	cmd *cobra.Command, c *v1.RestateCluster, node recovery.Node, claim *corev1.PersistentVolumeClaim,
) error {
	nodes, err := o.countNodes(cmd.Context(), c)
	if err != nil {
		return err
	}
	if err := recovery.CheckReplacement(c, node, nodes); err != nil {
		return err
	}
	if claim == nil {
		return fmt.Errorf("%s has no volume, because PersistentVolumeClaim %s/%s does not exist. "+
			"Try kubectl restate why rsc/%s", node, c.Name, node.ClaimName(), c.Name)
	}
	cmd.Printf("This deletes the volume of %s, PersistentVolumeClaim %s/%s, with all its data.\n",
		node, c.Name, claim.Name)
	if err := confirm(cmd, o.yes); err != nil {
		return err
	}
	// The value is the UID that the user has agreed to, so it asks for nothing if the claim is a new one by now.
	patch := client.MergeFrom(claim.DeepCopy())
	metav1.SetMetaDataAnnotation(&claim.ObjectMeta, meta.ReplaceAnnotation, string(claim.UID))
	if err := o.Client.Patch(cmd.Context(), claim, patch, client.FieldOwner(fieldManager)); err != nil {
		return err
	}
	if !decide.IsToReplace(claim) {
		return fmt.Errorf("%s has got another volume meanwhile, so nothing was asked for", node)
	}
	cmd.Printf("The replacement of %s is asked for.\n", node)
	return nil
}

func (o *replaceOptions) takeBack(
	cmd *cobra.Command, c *v1.RestateCluster, node recovery.Node, claim *corev1.PersistentVolumeClaim,
) error {
	tooLate := fmt.Errorf("the replacement of %s cannot be taken back, because its old volume is gone", node)
	if !decide.IsToReplace(claim) {
		if recovery.IsUnderWay(c, node, claim) {
			return tooLate
		}
		cmd.Printf("There is no request to replace %s.\n", node)
		return nil
	}
	if claim.DeletionTimestamp != nil {
		return tooLate
	}
	uid, patch := claim.UID, client.MergeFrom(claim.DeepCopy())
	delete(claim.Annotations, meta.ReplaceAnnotation)
	if err := o.Client.Patch(cmd.Context(), claim, patch, client.FieldOwner(fieldManager)); err != nil {
		return err
	}
	// The operator may have deleted the claim since it was read.
	if claim.UID != uid || claim.DeletionTimestamp != nil {
		return tooLate
	}
	cmd.Printf("The request is taken back, and %s keeps its volume.\n", node)
	return nil
}
