package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/printers"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/settings"
)

// operatorFlags declares the operator's flags that shape children, with the values of the shipped kustomization.
func operatorFlags(cmd *cobra.Command) (*settings.Children, *pflag.FlagSet) {
	settings := &settings.Children{Namespace: meta.Operator, LabelName: "app", LabelValue: meta.Operator}
	flags := &pflag.FlagSet{}
	settings.AddFlags(flags)
	cmd.Flags().AddFlagSet(flags)
	return settings, flags
}

func renderCommand(k *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "render PATH",
		Short: "Print the children that manifests give, with no cluster",
		Long: "Prints the children that manifests give, with no cluster. " +
			"PATH is a file, a folder, a kustomization, or - for standard input.\n" +
			"A manifest that would be refused or Stalled is a finding.",
		Example: `  kubectl restate render apps/production
  helm template shop ./chart | kubectl restate render -`,
		Args: needs(1, 1),
	}
	output := choiceFlag(cmd, "output", "o", "The format", asYAML, asJSON)
	settings, _ := operatorFlags(cmd)
	repository := repositoryFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := settings.CheckIdentities(); err != nil {
			return err
		}
		read, err := readRepository(cmd, args[0], *repository)
		if err != nil {
			return err
		}
		admitter, err := render.NewAdmitter(k.namespace())
		if err != nil {
			return err
		}
		for _, gap := range read.Gaps {
			key := render.Key{Kind: gap.Kind, Namespace: gap.Namespace, Name: gap.Name}
			place := strings.TrimPrefix(gap.EntryPoint+": "+key.String(), ": ")
			cmd.PrintErrln(oneLine("warning: " + place + " was not examined, because " + gap.Why))
		}
		if len(read.Environments) > 1 {
			cmd.PrintErrln("warning: this is the output of several environments. Name the path of one to see only that")
		}
		var children []*unstructured.Unstructured
		var mistakes []string
		for _, environment := range read.Environments {
			set := admitter.Admit(cmd.Context(), environment.New, nil)
			more, moreMistakes, err := renderAll(cmd, render.Renderer{Set: set, Settings: *settings})
			if err != nil {
				return err
			}
			children, mistakes = append(children, more...), append(mistakes, moreMistakes...)
		}
		for _, mistake := range mistakes {
			cmd.PrintErrln(oneLine(mistake))
		}
		if len(mistakes) > 0 {
			return errFinding
		}
		if len(children) == 0 {
			cmd.PrintErrln(args[0], "holds no Restate object that has children.")
		}
		return printObjects(cmd, output, children)
	}
	return cmd
}

func renderAll(
	cmd *cobra.Command, renderer render.Renderer,
) (all []*unstructured.Unstructured, mistakes []string, err error) {
	for _, key := range renderer.Set.Keys() {
		item := renderer.Set[key]
		mistakes = append(mistakes, item.Mistakes...)
		if len(item.Mistakes) > 0 || !render.IsOurs(item.GroupVersionKind()) {
			continue
		}
		if fields := slices.Sorted(maps.Keys(item.Origin.Opaque)); len(fields) > 0 {
			cmd.PrintErrln(oneLine(fmt.Sprintf("warning: %s is left out, because these are encrypted or have a variable "+
				"without a value: %s", key, strings.Join(fields, ", "))))
			continue
		}
		if d, isDeployment := item.Typed.(*v1beta1.RestateDeployment); isDeployment && !renderer.KnowsVersionName(d) {
			cmd.PrintErrln(oneLine("warning: the version of " + key.String() + " may get another name in the cluster"))
		}
		// A cluster that was restored long ago may have grown or been upgraded since, so this is no finding.
		if err := renderer.CheckRestore(item.Typed); err != nil {
			cmd.PrintErrln(oneLine("warning: unless " + key.String() + " exists, its restore is refused: " + err.Error()))
		}
		children, err := renderer.Children(item.Typed)
		err = cmp.Or(err, renderer.CheckNew(item.Typed), renderer.CheckIgnored(item.Typed))
		if stall := result.AsProblem(err); stall != nil {
			mistakes = append(mistakes, item.Describe("", "would be Stalled: "+stall.Message))
		} else if err != nil {
			return nil, nil, err
		}
		all = append(all, children...)
	}
	return all, mistakes, nil
}

// printObjects writes what kubectl apply takes: YAML documents, or one JSON list.
func printObjects(cmd *cobra.Command, output *choice, objects []*unstructured.Unstructured) error {
	if output.value == asJSON {
		list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": "v1", "kind": "List"}}
		for _, object := range objects {
			list.Items = append(list.Items, *object)
		}
		return output.print(cmd.OutOrStdout(), list, nil)
	}
	printer := &printers.YAMLPrinter{}
	for _, object := range objects {
		if err := printer.PrintObj(object, cmd.OutOrStdout()); err != nil {
			return err
		}
	}
	return nil
}
