package main

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/kube"
	"github.com/restate-gitops/restate-operator/internal/plugin/incident"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
)

// fieldManager does not begin with "kubectl", because Flux removes what such managers set.
const fieldManager = "restate-plugin"

// action is what a command does to the object that its arguments name.
type action func(cmd *cobra.Command, object *unstructured.Unstructured) error

// steer completes a command so that it reads one object which the operator reconciles, and calls act on it.
func steer(k *connection, cmd *cobra.Command, act action) *cobra.Command {
	return withObject(k, cmd, act, func(*unstructured.Unstructured) bool { return false })
}

// steerPods is steer for a command that also reaches the versions which a deleted RestateDeployment has left to drain.
func steerPods(k *connection, cmd *cobra.Command, act action) *cobra.Command {
	return withObject(k, cmd, act, func(object *unstructured.Unstructured) bool {
		return object.GetKind() == v1beta1.DeploymentKind
	})
}

func withObject(
	k *connection, cmd *cobra.Command, act action, mayBeGone func(*unstructured.Unstructured) bool,
) *cobra.Command {
	cmd.Args, cmd.ValidArgsFunction = needs(1, 2), k.completeObjects
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		object, err := k.resolve(args)
		if err != nil {
			return err
		}
		ours, err := k.Reconciles(cmd.Context(), object.GroupVersionKind())
		if err != nil {
			return err
		}
		if !ours {
			return fmt.Errorf("this operator does not reconcile a %s", object.GetKind())
		}
		err = k.Client.Get(cmd.Context(), client.ObjectKeyFromObject(object), object)
		if apierrors.IsNotFound(err) && mayBeGone(object) {
			err = nil
		}
		if err != nil {
			return err
		}
		return act(cmd, object)
	}
	return cmd
}

// newToken returns a value for an annotation that asks for something whenever it changes.
func newToken() string { return time.Now().UTC().Format(time.RFC3339Nano) }

// annotate sets an annotation, or removes it if value is nil.
func (k *connection) annotate(cmd *cobra.Command, object *unstructured.Unstructured, key string, value *string) error {
	if _, declared := kube.DeclaredKeys(object); slices.Contains(declared, key) {
		cmd.PrintErrf("warning: the manifest of %s sets %s too, so its next apply undoes this. Change it in Git.\n",
			render.KeyOf(object), key)
	}
	return k.patchAnnotation(cmd.Context(), object, key, value)
}

func (k *connection) patchAnnotation(ctx context.Context, object client.Object, key string, value *string) error {
	data, err := json.Marshal(map[string]map[string]map[string]*string{"metadata": {"annotations": {key: value}}})
	if err != nil {
		return err
	}
	patch := client.RawPatch(types.MergePatchType, data)
	return k.Client.Patch(ctx, object, patch, client.FieldOwner(fieldManager))
}

// annotateAndSay annotates an object, and then prints its name followed by done.
func (k *connection) annotateAndSay(
	cmd *cobra.Command, object *unstructured.Unstructured, key string, value *string, done string,
) error {
	err := k.annotate(cmd, object, key, value)
	if err == nil {
		cmd.Println(render.KeyOf(object), done)
	}
	return err
}

func suspendCommand(k *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "suspend KIND/NAME",
		Short:   "Make the operator leave an object alone. Its pods run on",
		Example: "  kubectl restate suspend rsc/prod",
	}
	return steer(k, cmd, func(cmd *cobra.Command, object *unstructured.Unstructured) error {
		if object.GetDeletionTimestamp() != nil {
			return fmt.Errorf("%s is being deleted, and a deletion cannot be suspended", render.KeyOf(object))
		}
		return k.annotateAndSay(cmd, object, meta.ReconcileAnnotation, new(meta.ReconcileDisabled), "is suspended")
	})
}

// resumeCommand ends a suspension, unless it is given a selection of invocations.
func resumeCommand(k *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume KIND/NAME",
		Short: "End a suspension or, with a selection, run paused and waiting invocations now",
		Example: `  kubectl restate resume rsc/prod
  kubectl restate resume rsd/greeter --state paused`,
	}
	steer(k, cmd, func(cmd *cobra.Command, object *unstructured.Unstructured) error {
		if !meta.Suspended(object) && object.GetKind() == v1beta1.DeploymentKind {
			cmd.PrintErrln("It was not suspended. To resume its invocations, add a selection such as --state paused.")
		}
		return k.annotateAndSay(cmd, object, meta.ReconcileAnnotation, nil, "is resumed")
	})
	endSuspension, o := cmd.RunE, newVerbOptions(k, cmd, "resumed")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ownFlags := cmd.LocalNonPersistentFlags()
		isAboutInvocations := false
		ownFlags.VisitAll(func(flag *pflag.Flag) { isAboutInvocations = isAboutInvocations || flag.Changed })
		if isAboutInvocations {
			return o.run(cmd, args, always(incident.Resume, "runs them now, on the version that they are pinned to"))
		}
		return endSuspension(cmd, args)
	}
	return cmd
}

func reconcileCommand(k *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "reconcile KIND/NAME",
		Short:   "Ask for a reconcile now, and wait until it has run",
		Example: "  kubectl restate reconcile rsd/greeter",
	}
	timeout := cmd.Flags().Duration("timeout", time.Minute, "How long to wait. Zero does not wait")
	return steer(k, cmd, func(cmd *cobra.Command, object *unstructured.Unstructured) error {
		key, token := render.KeyOf(object), newToken()
		if meta.Suspended(object) {
			cmd.Println(key, "is suspended. Resume it first")
			return errFinding
		}
		if err := k.annotate(cmd, object, meta.RequestedAtAnnotation, &token); err != nil || *timeout == 0 {
			return err
		}
		isHandled := func(context.Context) (bool, error) {
			err := k.Client.Get(cmd.Context(), client.ObjectKeyFromObject(object), object)
			handled, _, _ := unstructured.NestedString(object.Object, "status", "lastHandledReconcileAt")
			return handled == token, err
		}
		err := wait.PollUntilContextTimeout(cmd.Context(), pollInterval/4, *timeout, true, isHandled)
		if wait.Interrupted(err) {
			cmd.Printf("%s was not reconciled within %v. Try kubectl restate why\n", key, *timeout)
			return errFinding
		} else if err == nil {
			cmd.Println(key, "is reconciled")
		}
		return err
	})
}

func deploymentOf(object *unstructured.Unstructured) (*v1beta1.RestateDeployment, error) {
	d, isDeployment := render.Stored(object).Typed.(*v1beta1.RestateDeployment)
	if !isDeployment {
		return nil, fmt.Errorf("%s is no RestateDeployment", render.KeyOf(object))
	}
	return d, nil
}

func approveCommand(k *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "approve KIND/NAME",
		Short:   "Let the version that waits for an approval pass that gate",
		Example: "  kubectl restate approve rsd/greeter --version greeter-6d57bf9f48",
	}
	named := cmd.Flags().String("version", "", "Approve only if this is the version that waits, and not a later commit's")
	return steer(k, cmd, func(cmd *cobra.Command, object *unstructured.Unstructured) error {
		d, err := deploymentOf(object)
		if err != nil {
			return err
		}
		progress := d.Status.Rollout
		if progress == nil || progress.Phase != v1beta1.RolloutAwaitingApproval {
			return fmt.Errorf("no version of %s waits for an approval. Try kubectl restate why", render.KeyOf(d))
		}
		if *named != "" && *named != progress.Version {
			return fmt.Errorf("the version that waits is %s, and not %s", progress.Version, *named)
		}
		done := "has " + progress.Version + " approved at the gate " + progress.Gate
		return k.annotateAndSay(cmd, object, meta.ApprovalPrefix+progress.Gate, &progress.Version, done)
	})
}

func retryCommand(k *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "retry KIND/NAME",
		Short:   "Try again after a failed gate, an automatic rollback or a stopped move",
		Example: "  kubectl restate retry rsd/greeter",
	}
	return steer(k, cmd, func(cmd *cobra.Command, object *unstructured.Unstructured) error {
		if _, err := deploymentOf(object); err != nil {
			return err
		}
		token := newToken()
		return k.annotateAndSay(cmd, object, meta.RetryAnnotation, &token, "tries again")
	})
}
