package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/restate-gitops/restate-operator/internal/plugin/inspect"
	"github.com/restate-gitops/restate-operator/internal/plugin/manifest"
	"github.com/restate-gitops/restate-operator/internal/plugin/plan"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
	"github.com/restate-gitops/restate-operator/internal/settings"
)

type planOptions struct {
	*connection
	output        *choice
	settings      *settings.Children
	settingsFlags *pflag.FlagSet

	live, prune, allNamespaces bool
	selector                   string
	failOn                     []string
}

func planCommand(k *connection) *cobra.Command {
	o := &planOptions{connection: k}
	cmd := &cobra.Command{
		Use:   "plan {OLD NEW | --live NEW}",
		Short: "Say what merging a change will do",
		Long: "Says what the operator will do when NEW replaces OLD, and checks NEW against the CRDs. " +
			"Each side is a path as for render,\n" +
			"REVISION:PATH, or a git revision alone, which takes the other side's path. " +
			"An invalid manifest is always a finding.",
		Example: `  kubectl restate plan origin/main apps/production --fail-on restart,data-loss
  kubectl restate plan --live apps/production -o markdown`,
		Args: needs(1, 2), RunE: o.run,
	}
	o.output = outputFlag(cmd, asMarkdown)
	o.settings, o.settingsFlags = operatorFlags(cmd)
	flags := cmd.Flags()
	flags.StringSliceVar(&o.failOn, "fail-on", nil, fmt.Sprint("The effects that are findings, of ", plan.Effects))
	flags.BoolVar(&o.live, "live", false,
		"Compare with the cluster, and take the operator's flags from it. It changes nothing")
	flags.BoolVar(&o.prune, "prune", true, "Count an object that NEW lacks as removed")
	flags.StringVarP(&o.selector, "selector", "l", "", "Count only objects with these labels as removed")
	flags.BoolVarP(&o.allNamespaces, "all-namespaces", "A", false,
		"With --live, compare all namespaces, and not just those of NEW")
	return cmd
}

func (o *planOptions) run(cmd *cobra.Command, args []string) error {
	if o.live != (len(args) == 1) {
		return errors.New("give OLD and NEW, or --live and NEW")
	}
	for _, effect := range o.failOn {
		if !slices.Contains(plan.Effects, plan.Effect(effect)) {
			return fmt.Errorf("--fail-on has %q, which is none of %v", effect, plan.Effects)
		}
	}
	selector, err := labels.Parse(o.selector)
	if err != nil {
		return fmt.Errorf("--selector: %w", err)
	}
	admitter, err := render.NewAdmitter(o.namespace())
	if err != nil {
		return err
	}
	load := o.fromFiles
	if o.live {
		load = o.fromCluster
	}
	planner, err := load(cmd, admitter, args)
	if err != nil {
		return err
	}
	planner.Settings = *o.settings
	planner.Keep = func(key render.Key) bool {
		return !o.prune || !selector.Matches(labels.Set(planner.Old[key].GetLabels()))
	}
	changes, err := planner.Plan(cmd.Context())
	if err != nil {
		return err
	}
	err = o.output.print(cmd.OutOrStdout(), orEmpty(changes), func() { o.show(cmd, changes) })
	if err != nil {
		return err
	}
	return findingIf(slices.ContainsFunc(changes, func(c plan.Change) bool {
		return c.Effect == plan.Invalid || slices.Contains(o.failOn, string(c.Effect))
	}))
}

func (o *planOptions) fromFiles(cmd *cobra.Command, admitter *render.Admitter, args []string) (*plan.Planner, error) {
	before, after, err := manifest.ReadPair(cmd.Context(), args[0], args[1], cmd.InOrStdin())
	old := admitter.Admit(cmd.Context(), before, nil)
	return &plan.Planner{Old: old, New: admitter.Admit(cmd.Context(), after, old)}, err
}

func (o *planOptions) fromCluster(cmd *cobra.Command, admitter *render.Admitter, args []string) (*plan.Planner, error) {
	documents, err := manifest.ReadSide(cmd.Context(), args[0], cmd.InOrStdin())
	if err != nil {
		return nil, err
	}
	if err := o.connect(); err != nil {
		return nil, err
	}
	if err := o.adoptSettings(cmd); err != nil {
		return nil, err
	}
	namespaces := []string{""}
	if !o.allNamespaces {
		namespaces = []string{o.namespace()}
		for _, document := range documents {
			if namespace := document.GetNamespace(); namespace != "" && !slices.Contains(namespaces, namespace) {
				namespaces = append(namespaces, namespace)
			}
		}
	}
	old, err := plan.Load(cmd.Context(), o.Client, inspect.Kinds, namespaces)
	if err != nil {
		return nil, err
	}
	updated := admitter.Admit(cmd.Context(), documents, old)
	err = plan.LoadConfig(cmd.Context(), o.Client, old, updated, o.settings.SnapshotSecrets)
	plan.CarryOver(old, updated)
	return &plan.Planner{Old: old, New: updated, Live: o.Client}, err
}

// adoptSettings takes from the installed operator each flag that was not given here.
func (o *planOptions) adoptSettings(cmd *cobra.Command) error {
	var namespace string
	if o.settingsFlags.Lookup("operator-namespace").Changed {
		namespace = o.settings.Namespace
	}
	operators, err := inspect.FindOperators(cmd.Context(), o.Client, namespace)
	if err != nil && !apierrors.IsForbidden(err) {
		return err
	}
	if len(operators) != 1 {
		cmd.PrintErrf("warning: found %d operators, and so took no flags from one. Give those that yours has.\n",
			len(operators))
		return nil
	}
	var problems []error
	o.settingsFlags.VisitAll(func(flag *pflag.Flag) {
		if value, set := operators[0].Setting(flag.Name); set && !flag.Changed {
			problems = append(problems, flag.Value.Set(value))
		}
	})
	return errors.Join(problems...)
}

func (o *planOptions) show(cmd *cobra.Command, changes []plan.Change) {
	has := func(effects ...plan.Effect) bool {
		return slices.ContainsFunc(changes, func(c plan.Change) bool { return slices.Contains(effects, c.Effect) })
	}
	var summary string
	switch {
	case len(changes) == 0:
		summary = "Nothing changes, and nothing restarts."
	case has(plan.Invalid):
		summary = "Some manifests cannot work."
	case has(plan.DataLoss):
		summary = "Data or invocations can be lost."
	case has(plan.Restart):
		summary = "Pods restart. No data is lost."
	default:
		summary = "Nothing restarts, and no data is lost."
	}
	var rows [][]string
	for _, change := range changes {
		if o.output.value == asMarkdown {
			rows = append(rows, []string{string(change.Effect), change.String(), change.Message})
		} else {
			rows = append(rows, []string{string(change.Effect), change.String() + ": " + change.Message})
		}
	}
	if o.output.value == asMarkdown {
		header := []string{"Effect", "Object", "What happens"}
		writeMarkdown(cmd.OutOrStdout(), "What merging will do", header, rows, summary)
		return
	}
	writeTable(cmd.OutOrStdout(), rows, 0)
	cmd.Println(summary)
}
