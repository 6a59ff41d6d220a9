package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/plugin/crddiff"
	"github.com/restate-gitops/restate-operator/internal/plugin/manifest"
	"github.com/restate-gitops/restate-operator/internal/plugin/render"
	"github.com/restate-gitops/restate-operator/internal/remote"
)

// roleWriter collects the roles of RemoteOperators.
type roleWriter struct {
	output   *choice
	operator v1alpha1.ServiceAccountReference
	watched  []string
	// definitions are the CRDs in the input. Without its CRD, the plural and scope of a kind are guessed.
	definitions map[string]*crddiff.CRD
	objects     []runtime.Object
}

func roleFlags(cmd *cobra.Command) *roleWriter {
	w := &roleWriter{
		output:      choiceFlag(cmd, "output", "o", "The format", asYAML, asJSON),
		definitions: map[string]*crddiff.CRD{},
	}
	cmd.Flags().StringVar(&w.operator.Namespace, "operator-namespace", meta.Operator, "The operator's namespace")
	cmd.Flags().StringVar(&w.operator.Name, "operator-service-account", meta.Operator,
		"The operator's ServiceAccount, which may then act as the RemoteOperator's")
	cmd.Flags().StringSliceVar(&w.watched, "watch-namespaces", nil, "The namespaces that the operator is confined to")
	return w
}

func (w *roleWriter) add(operator *v1alpha1.RemoteOperator) {
	spec, _ := remote.Parse(operator) // Both callers have reported its problems.
	reach := spec.Reach(w.watched)
	for _, resource := range spec.Resources() {
		for _, definition := range w.definitions {
			if definition.Spec.Group != resource.Group || definition.Spec.Names.Kind != resource.Kind {
				continue
			}
			resource.Plural = definition.Spec.Names.Plural
			if resource == &spec.Target && definition.Spec.Scope == apiextensionsv1.ClusterScoped {
				reach = remote.Reach{}
			}
		}
	}
	for _, object := range spec.Roles(reach, w.operator) {
		w.objects = append(w.objects, object)
	}
}

func (w *roleWriter) print(cmd *cobra.Command, mistakes []string) error {
	for _, mistake := range mistakes {
		cmd.PrintErrln(oneLine(mistake))
	}
	if len(mistakes) > 0 {
		return errFinding
	}
	var all []*unstructured.Unstructured
	for _, object := range w.objects {
		content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
		if err != nil {
			return err
		}
		all = append(all, &unstructured.Unstructured{Object: content})
	}
	return printObjects(cmd, w.output, all)
}

func remoteRBACCommand(k *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rbac -f FILE",
		Short: "Print the least roles that RemoteOperators need",
		Long: "Prints each RemoteOperator's ServiceAccount, the least roles that it needs, " +
			"and the role that lets the operator act as it.\n" +
			"A plural that is neither given nor in a CRD of the input is guessed.",
		Example: "  kubectl restate remote rbac -f operator.yaml > roles.yaml",
		Args:    needs(0, 0),
	}
	roles := roleFlags(cmd)
	file := cmd.Flags().StringP("filename", "f", "", "A file, a folder, a kustomization, or - for standard input")
	cobra.CheckErr(cmd.MarkFlagRequired("filename"))
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		documents, err := manifest.Read(*file, cmd.InOrStdin())
		if err != nil {
			return err
		}
		admitter, err := render.NewAdmitter(k.namespace())
		if err != nil {
			return err
		}
		if roles.definitions, err = crddiff.Definitions(documents); err != nil {
			return err
		}
		var mistakes []string
		set := admitter.Admit(cmd.Context(), documents, nil)
		for _, key := range set.Keys() {
			if key.Kind != v1alpha1.RemoteKind {
				continue
			}
			mistakes = append(mistakes, set[key].Mistakes...)
			if len(mistakes) == 0 {
				roles.add(set[key].Typed.(*v1alpha1.RemoteOperator))
			}
		}
		if len(roles.objects)+len(mistakes) == 0 {
			return fmt.Errorf("%s holds no RemoteOperator", *file)
		}
		return roles.print(cmd, mistakes)
	}
	return cmd
}

func remoteConvertCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "convert KATALOG",
		Short: "Turn an Orkestra Katalog into RemoteOperators and their roles",
		Long: "Turns an Orkestra Katalog into RemoteOperators and their roles. " +
			"A key that is not supported is a finding.",
		Example: "  kubectl restate remote convert katalog.yaml > operators.yaml",
		Args:    needs(1, 1),
	}
	roles := roleFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		documents, err := manifest.Read(args[0], cmd.InOrStdin())
		if err != nil {
			return err
		}
		documents = slices.DeleteFunc(documents, func(d manifest.Document) bool { return d.GetKind() != remote.KatalogKind })
		if len(documents) == 0 {
			return fmt.Errorf("%s holds no Katalog", args[0])
		}
		var mistakes []string
		for _, katalog := range documents {
			converter := roles.converter(katalog)
			for _, operator := range converter.Convert(katalog.Unstructured) {
				roles.objects = append(roles.objects, operator)
				roles.add(operator)
			}
			for _, warning := range converter.Warnings {
				cmd.PrintErrln("warning:", oneLine(warning))
			}
			for _, problem := range converter.Problems {
				mistakes = append(mistakes, katalog.Errorf(problem.Field, "%s", problem.Message).Error())
			}
		}
		return roles.print(cmd, mistakes)
	}
	return cmd
}

// converter returns a converter that reads the files which a Katalog names, relative to the Katalog's folder.
func (w *roleWriter) converter(katalog manifest.Document) *remote.Converter {
	beside := func(file string) string {
		if filepath.IsAbs(file) {
			return file
		}
		return filepath.Join(katalog.Folder(), file)
	}
	return &remote.Converter{
		Namespace: w.operator.Namespace,
		Target: func(file string) (v1alpha1.Target, error) {
			documents, readErr := manifest.Read(beside(file), nil)
			definitions, err := crddiff.Definitions(documents)
			if err := errors.Join(readErr, err); err != nil {
				return v1alpha1.Target{}, err
			}
			if len(definitions) != 1 {
				return v1alpha1.Target{}, fmt.Errorf("%s must hold one CRD, and holds %d", file, len(definitions))
			}
			maps.Copy(w.definitions, definitions)
			spec := slices.Collect(maps.Values(definitions))[0].Spec
			return v1alpha1.Target{
				APIVersion: spec.Group + "/" + crddiff.ServedVersion(spec),
				Kind:       spec.Names.Kind,
				Plural:     spec.Names.Plural,
			}, nil
		},
		Rules: func(file string) ([]any, error) {
			var included struct {
				Rules []any `json:"rules"`
			}
			if err := manifest.ReadValue(beside(file), &included.Rules); err == nil {
				return included.Rules, nil
			}
			if err := manifest.ReadValue(beside(file), &included); err != nil || len(included.Rules) == 0 {
				return nil, cmp.Or(err, fmt.Errorf("%s holds no rules", file))
			}
			return included.Rules, nil
		},
	}
}
