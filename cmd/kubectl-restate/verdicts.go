package main

import (
	"context"
	"fmt"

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

// verdict is a person's decision about one version of a deployment.
type verdict struct {
	annotation string
	// check refuses a request that cannot work.
	check func(_ *v1beta1.RestateDeployment, version string) error
	// progress says how far the operator has got with the request, which is the annotation's value.
	progress func(_ *v1beta1.RestateDeployment, _ *v1alpha1.RestateVersion, request string) recovery.Progress
}

func abortCommand(k *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "abort rsd/NAME",
		Short: "Route back to the previous version now, and hold there until the next commit",
		Long: "Routes back to the version that has served before the spec's. That holds until a commit changes " +
			"the version or spec.rollout, or until kubectl restate retry.\n" +
			"Invocations that have begun stay on their version.",
		Example: "  kubectl restate abort rsd/greeter", SuggestFor: []string{"rollback", "undo"},
	}
	yes := cmd.Flags().BoolP("yes", "y", false, "Do not ask before undoing a revert")
	check := func(d *v1beta1.RestateDeployment, version string) error {
		records, err := k.versionsOf(cmd.Context(), d.Name)
		if err != nil {
			return err
		}
		previous, isNewer, err := incident.PlanAbort(d, records, version)
		if err != nil {
			return err
		}
		if !isNewer {
			cmd.Printf("This routes back to %s.\n", previous)
			return nil
		}
		cmd.Printf("A revert has gone back to %s already, so this routes to the newer %s again.\n", version, previous)
		return confirm(cmd, *yes)
	}
	return verdictCommand(k, cmd, verdict{meta.AbortAnnotation, check, incident.AbortProgress})
}

func promoteCommand(k *connection) *cobra.Command {
	return verdictCommand(k, &cobra.Command{
		Use:     "promote rsd/NAME",
		Short:   "End a version's analysis now, as passed",
		Example: "  kubectl restate promote rsd/greeter",
	}, verdict{meta.PromoteAnnotation, incident.CheckPromotion, incident.PromotionProgress})
}

func verdictCommand(k *connection, cmd *cobra.Command, v verdict) *cobra.Command {
	named := cmd.Flags().String("version", "", "The version. Defaults to the one that the spec describes")
	follower := followFlags(cmd)
	return steer(k, cmd, func(cmd *cobra.Command, object *unstructured.Unstructured) error {
		d, err := deploymentOf(object)
		if err != nil {
			return err
		}
		version := incident.VersionName(d.Status, *named)
		switch {
		case d.DeletionTimestamp != nil:
			return fmt.Errorf("%s is being deleted, so it has no rollout", render.KeyOf(d))
		case meta.Suspended(d):
			return fmt.Errorf("%s is suspended, so nothing would happen. Run kubectl restate resume first", render.KeyOf(d))
		case version == "" || d.Status.ObservedGeneration != d.Generation:
			return fmt.Errorf("the status of %s does not describe its spec yet. Try kubectl restate why", render.KeyOf(d))
		}
		if err := v.check(d, version); err != nil {
			return err
		}
		request := version + "@" + newToken()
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
