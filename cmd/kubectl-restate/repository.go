package main

import (
	"errors"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/restate-gitops/restate-operator/internal/plugin/gitops"
	"github.com/restate-gitops/restate-operator/internal/plugin/manifest"
)

// repositoryFlags declares the flags that supply what a repository does not say.
func repositoryFlags(cmd *cobra.Command) *gitops.Options {
	options := &gitops.Options{Variables: map[string]string{}}
	flags := cmd.Flags()
	flags.Func("set", "`NAME=VALUE` of a Flux postBuild variable that the repository does not have. It can be repeated",
		func(assignment string) error {
			name, value, isAssignment := strings.Cut(assignment, "=")
			if !isAssignment || name == "" {
				return errors.New("write it as NAME=VALUE")
			}
			options.Variables[name] = value
			return nil
		})
	flags.StringArrayVar(&options.URLs, "repository", nil,
		"A `URL` by which sources name this repository, if that is none of its git remotes. It can be repeated")
	flags.BoolVar(&options.Fetches, "fetch", false, "Let kustomize fetch remote bases")
	return options
}

// collectLessOften trades memory for time. kustomize makes much garbage, and this saves a fifth of a large plan.
func collectLessOften() { debug.SetGCPercent(400) }

// readRepository reads a path, or a git revision.
func readRepository(cmd *cobra.Command, argument string, options gitops.Options) (gitops.Comparison, error) {
	tree, err := manifest.Open(cmd.Context(), argument, cmd.InOrStdin())
	if err != nil {
		return gitops.Comparison{}, err
	}
	defer tree.Close()
	return gitops.Read(cmd.Context(), tree, options)
}
