package main

import (
	"errors"
	"fmt"

	"github.com/pkg/browser"
	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
	"github.com/restate-gitops/restate-operator/internal/restate/urls"
)

func uiCommand(k *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "ui KIND/NAME",
		Short: "Open the UI of a cluster, or of the Restate that a deployment registers with",
		Long: "Forwards a local port to Restate's admin port until it is interrupted, and opens the UI in a browser. " +
			"Any program on this machine can use that port meanwhile.",
		Example: "  kubectl restate ui rsc/prod",
	}
	access := addressFlag(k, cmd)
	port := cmd.Flags().Uint16("port", 0, "The local port. Zero is any free one")
	opens := cmd.Flags().Bool("open", true, "Open a browser")
	return steer(k, cmd, func(cmd *cobra.Command, object *unstructured.Unstructured) error {
		endpoint := v1beta1.Endpoint{Cluster: object.GetName()}
		if d, isDeployment := render.Stored(object).Typed.(*v1beta1.RestateDeployment); isDeployment {
			endpoint = d.Spec.Restate.Register
		} else if object.GetKind() != v1.ClusterKind {
			return errors.New("give rsc/NAME or rsd/NAME")
		}
		tunnel, err := access.open(cmd.Context(), endpoint, int32(*port))
		if err != nil {
			return err
		}
		address := urls.Display(tunnel.URL.JoinPath("ui/"))
		cmd.Println(address)
		if *opens && browser.OpenURL(address) != nil {
			cmd.PrintErrln("No browser could be started. Open that address in one.")
		}
		if tunnel.Ended == nil {
			return nil
		}
		cmd.PrintErrln("Press Ctrl-C to close the port.")
		if err := <-tunnel.Ended; err != nil {
			return fmt.Errorf("the port-forward has ended: %w. Run the command again", err)
		}
		return nil
	})
}
