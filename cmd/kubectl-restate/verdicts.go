package main

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/plugin/incident"
	"github.com/restate-gitops/restate-operator/internal/plugin/recovery"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
)

// verdict is a person's decision about the version that a deployment's spec describes.
type verdict struct {
	annotation string
	// check refuses a request that cannot work.
	check func(*v1beta1.RestateDeployment) error
	// progress says how far the operator has got with the request, which is the annotation's value.
	progress func(_ *v1beta1.RestateDeployment, _ *v1alpha1.RestateVersion, request string) recovery.Progress
}

func abortCommand(k *connection) *cobra.Command {
	return verdictCommand(k, &cobra.Command{
		Use:   "abort rsd/NAME",
		Short: "Route back to the previous version now, and hold there until the next commit",
		Long: "Routes back to the version that has served before the spec's. That holds until a commit changes " +
			"the version or spec.rollout, or until kubectl restate retry.\n" +
			"Invocations that have begun stay on their version.",
		Example: "  kubectl restate abort rsd/greeter",
	}, verdict{meta.AbortAnnotation, incident.CheckAbort, incident.AbortProgress})
}

func promoteCommand(k *connection) *cobra.Command {
	return verdictCommand(k, &cobra.Command{
		Use:     "promote rsd/NAME",
		Short:   "End a version's analysis now, as passed",
		Example: "  kubectl restate promote rsd/greeter",
	}, verdict{meta.PromoteAnnotation, incident.CheckPromotion, incident.PromotionProgress})
}

func verdictCommand(k *connection, cmd *cobra.Command, v verdict) *cobra.Command {
	named := cmd.Flags().String("version", "", "Go ahead only if this is the spec's version, and not a later commit's")
	follower := followFlags(cmd)
	return steer(k, cmd, func(cmd *cobra.Command, object *unstructured.Unstructured) error {
		d, err := deploymentOf(object)
		if err != nil {
			return err
		}
		version := incident.SpecVersion(d.Status)
		switch {
		case meta.Suspended(d) || d.DeletionTimestamp != nil:
			return fmt.Errorf("%s is suspended or is being deleted, so the operator would not act", render.KeyOf(d))
		case version == "" || d.Status.ObservedGeneration != d.Generation:
			return fmt.Errorf("the status of %s does not describe its spec yet. Try kubectl restate why", render.KeyOf(d))
		case *named != "" && *named != version:
			return fmt.Errorf("the spec's version is %s, and not %s", version, *named)
		}
		if err := v.check(d); err != nil {
			return err
		}
		request := version + "@" + time.Now().UTC().Format(time.RFC3339Nano)
		if err := k.annotateAndSay(cmd, object, v.annotation, &request, "is asked to "+cmd.Name()+" "+version); err != nil {
			return err
		}

		goesOn := "The request stands. To follow it: kubectl restate status rsd/" + d.Name
		return follower.follow(cmd, goesOn, func(ctx context.Context) (recovery.Progress, error) {
			record, now := &v1alpha1.RestateVersion{}, &v1beta1.RestateDeployment{}
			if err := k.Client.Get(ctx, client.ObjectKey{Namespace: d.Namespace, Name: version}, record); err != nil {
				return recovery.Progress{}, err
			}
			err := k.Client.Get(ctx, client.ObjectKeyFromObject(d), now)
			return v.progress(now, record, request), err
		})
	})
}
