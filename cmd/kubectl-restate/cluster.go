package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
)

// nameOf connects, and returns the name in NAME, KIND/NAME or KIND NAME. A kind that is given must be the one wanted.
func (k *connection) nameOf(kind string, args []string) (string, error) {
	if len(args) == 1 && !strings.Contains(args[0], "/") {
		return args[0], k.connect()
	}
	object, err := k.resolve(args)
	if err != nil {
		return "", err
	}
	if object.GetKind() != kind {
		return "", fmt.Errorf("%s is no %s", render.KeyOf(object), kind)
	}
	return object.GetName(), nil
}

// cluster reads the RestateCluster that args name.
func (k *connection) cluster(ctx context.Context, args []string) (*v1.RestateCluster, error) {
	name, err := k.nameOf(v1.ClusterKind, args)
	if err != nil {
		return nil, err
	}
	c := &v1.RestateCluster{}
	return c, k.Client.Get(ctx, client.ObjectKey{Name: name}, c)
}

// countNodes returns a cluster's number of nodes. If its spec has none, the StatefulSet may have been scaled by hand.
func (k *connection) countNodes(ctx context.Context, c *v1.RestateCluster) (int32, error) {
	if c.Spec.Compute.Replicas != nil {
		return *c.Spec.Compute.Replicas, nil
	}
	var nodes appsv1.StatefulSet
	err := k.Client.Get(ctx, client.ObjectKey{Namespace: c.Name, Name: v1.ChildName}, &nodes)
	return ptr.Deref(nodes.Spec.Replicas, 1), client.IgnoreNotFound(err)
}

// completeClusters completes the first argument with the names of the RestateClusters.
func (k *connection) completeClusters(
	cmd *cobra.Command, args []string, _ string,
) ([]string, cobra.ShellCompDirective) {
	if len(args) > 0 {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	return k.names(cmd, "restateclusters"), cobra.ShellCompDirectiveNoFileComp
}
