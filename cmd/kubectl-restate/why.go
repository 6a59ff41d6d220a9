package main

import (
	"strings"

	"github.com/spf13/cobra"
	apimeta "k8s.io/apimachinery/pkg/api/meta"

	"github.com/restate-gitops/restate-operator/internal/plugin/inspect"
)

func whyCommand(k *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why KIND/NAME",
		Short: "Give the cause and the next step, for any custom resource",
		Example: `  kubectl restate why rsd/greeter -n shop
  kubectl restate why certificates.cert-manager.io/web -o json`,
		Args: needs(1, 2), ValidArgsFunction: k.completeObjects,
	}
	output := outputFlag(cmd)
	cmd.Flags().StringVar(&k.OperatorNamespace, "operator-namespace", "",
		"Where the operator runs. Defaults to a search of all namespaces")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		diagnosis, err := k.diagnose(cmd, args)
		if err != nil {
			return err
		}
		err = output.print(cmd.OutOrStdout(), diagnosis, func() { printDiagnosis(cmd, diagnosis) })
		if err != nil {
			return err
		}
		return findingIf(len(diagnosis.Findings) > 0)
	}
	return cmd
}

// diagnose explains the object that args name. An unknown kind is a finding and not an error.
func (k *connection) diagnose(cmd *cobra.Command, args []string) (inspect.Diagnosis, error) {
	object, err := k.resolve(args)
	if apimeta.IsNoMatchError(err) {
		unknownKind := inspect.Finding{
			Cause:   inspect.NoCRD,
			Message: "The API server does not know this kind.",
			Next:    "Check its spelling with kubectl api-resources, or apply its CRD.",
		}
		return inspect.Diagnosis{Object: strings.Join(args, "/"), Findings: []inspect.Finding{unknownKind}}, nil
	}
	if err != nil {
		return inspect.Diagnosis{}, err
	}
	return k.Why(cmd.Context(), object)
}

func printDiagnosis(cmd *cobra.Command, diagnosis inspect.Diagnosis) {
	if len(diagnosis.Findings) == 0 {
		cmd.Printf("%s: nothing is wrong.\n", diagnosis.Object)
	} else {
		cmd.Println(diagnosis.Object)
	}
	for _, finding := range diagnosis.Findings {
		cmd.Printf("\n%s: %s\n  Next: %s\n", oneLine(finding.Cause), oneLine(finding.Message), oneLine(finding.Next))
	}
	for _, note := range diagnosis.Notes {
		cmd.Printf("\nNote: %s\n", oneLine(note))
	}
}
