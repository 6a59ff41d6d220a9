package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/plugin/gitops"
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
	repository    *gitops.Options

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
			"It follows Flux Kustomizations, HelmReleases and Argo CD Applications.\n" +
			"An invalid manifest is always a finding.",
		Example: `  kubectl restate plan origin/main . --fail-on restart,outage,data-loss
  kubectl restate plan --live apps/production -o markdown`,
		Args: needs(1, 2), RunE: o.run,
	}
	o.output = outputFlag(cmd, asMarkdown)
	o.settings, o.settingsFlags = operatorFlags(cmd)
	o.repository = repositoryFlags(cmd)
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
	if err := o.settings.CheckIdentities(); err != nil {
		return err
	}
	selector, err := labels.Parse(o.selector)
	if err != nil {
		return fmt.Errorf("--selector: %w", err)
	}
	admitter, err := render.NewAdmitter(o.namespace())
	if err != nil {
		return err
	}
	collectLessOften()
	load := o.fromFiles
	if o.live {
		load = o.fromCluster
	}
	planners, gaps, err := load(cmd, admitter, args)
	if err != nil {
		return err
	}
	var report planReport
	for _, planner := range planners {
		planner.Settings = *o.settings
		planner.Keep = func(old *render.Item) bool { return !o.prune || !selector.Matches(labels.Set(old.GetLabels())) }
		changes, err := planner.Plan(cmd.Context())
		if err != nil {
			return err
		}
		report.changes = append(report.changes, changes...)
		report.foundOurs = report.foundOurs || planner.Old.HasOurs() || planner.New.HasOurs()
	}
	report.addGaps(gaps)
	err = o.output.print(cmd.OutOrStdout(), orEmpty(report.changes), func() { report.show(cmd.OutOrStdout(), o.output) })
	if err != nil {
		return err
	}
	return findingIf(slices.ContainsFunc(report.changes, func(c plan.Change) bool {
		return c.Effect == plan.Invalid || slices.Contains(o.failOn, string(c.Effect))
	}))
}

func (o *planOptions) fromFiles(
	cmd *cobra.Command, admitter *render.Admitter, args []string,
) (planners []*plan.Planner, _ []gitops.Gap, _ error) {
	before, after, err := manifest.OpenPair(cmd.Context(), args[0], args[1], cmd.InOrStdin())
	if err != nil {
		return nil, nil, err
	}
	defer before.Close()
	defer after.Close()
	compared, err := gitops.Compare(cmd.Context(), before, after, *o.repository)
	var neighbours []render.Set
	for _, environment := range compared.Environments {
		old := admitter.Admit(cmd.Context(), environment.Old, nil)
		neighbours = append(neighbours, old)
		planners = append(planners, &plan.Planner{Old: old, New: admitter.Admit(cmd.Context(), environment.New, old)})
	}
	for _, planner := range planners {
		planner.Neighbours = neighbours
	}
	return planners, compared.Gaps, err
}

func (o *planOptions) fromCluster(
	cmd *cobra.Command, admitter *render.Admitter, args []string,
) ([]*plan.Planner, []gitops.Gap, error) {
	read, err := readRepository(cmd, args[0], *o.repository)
	if err != nil {
		return nil, nil, err
	}
	documents, err := onlyEnvironment(read)
	if err != nil {
		return nil, nil, err
	}
	if err := o.connect(); err != nil {
		return nil, nil, err
	}
	if err := o.adoptSettings(cmd); err != nil {
		return nil, nil, err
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
	// Backups are loaded apart, because a plan can do without them.
	isBackup := func(kind schema.GroupVersionKind) bool { return kind.Kind == v1alpha1.BackupKind }
	old, err := plan.Load(cmd.Context(), o.Client, slices.DeleteFunc(slices.Clone(inspect.Kinds), isBackup), namespaces)
	if err != nil {
		return nil, nil, err
	}
	canListBackups, err := plan.LoadBackups(cmd.Context(), o.Client, old)
	if err != nil {
		return nil, nil, err
	}
	updated := admitter.Admit(cmd.Context(), documents, old)
	err = errors.Join(
		plan.LoadConfig(cmd.Context(), o.Client, old, updated, o.settings.SnapshotSecrets),
		plan.LoadNamespaces(cmd.Context(), o.Client, old))
	plan.CarryOver(old, updated)
	return []*plan.Planner{{Old: old, New: updated, Live: o.Client, CannotListBackups: !canListBackups}}, read.Gaps, err
}

// onlyEnvironment returns the objects of the one environment that has some of ours.
func onlyEnvironment(read gitops.Comparison) (documents []manifest.Document, _ error) {
	var entryPoints []string
	for _, environment := range read.Environments {
		isOurs := func(document manifest.Document) bool { return render.IsOurs(document.GroupVersionKind()) }
		if at := slices.IndexFunc(environment.New, isOurs); at >= 0 {
			documents, entryPoints = environment.New, append(entryPoints, environment.New[at].Origin.EntryPoint)
		}
	}
	if len(entryPoints) > 1 {
		return nil, fmt.Errorf("--live compares with one cluster, and the path holds several environments: %q. "+
			"Name the path of one", entryPoints)
	}
	return documents, nil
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
