package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/restate/admin"
	"github.com/restate-gitops/restate-operator/internal/settings"
)

// kinds lists the kinds that have a controller, in the order in which /ready reports them.
var kinds = []string{
	v1.ClusterKind, v1beta1.CloudEnvironmentKind, v1beta1.DeploymentKind, v1alpha1.RemoteKind, v1alpha1.BackupKind,
}

// consistencyGate, followed by a kind, names the feature gate that makes reconciles of that kind wait until
// the caches show the operator's own writes.
const consistencyGate = "StaleControllerConsistency"

type options struct {
	settings.Children
	podName, podUID string

	listenAddress       string
	profileAddress      string
	leaderElect         bool
	remoteOperators     bool
	watched             []string
	controllers         []string
	workers             int
	policy              admin.Policy
	featureGates        map[string]bool
	logLevel, logFormat string
	version             bool
}

// parse reads the flags, and takes each one that is not given from its environment variable. It returns
// pflag.ErrHelp after writing the help to out.
func parse(args []string, getenv func(string) string, out io.Writer) (options, error) {
	var o options
	var allowedURLs, featureGates []string
	flags := pflag.NewFlagSet("restate-operator", pflag.ContinueOnError)
	flags.SetOutput(out)
	flags.SortFlags = false
	flags.Usage = func() {
		fmt.Fprintln(out, "A Kubernetes operator for Restate. It uses $KUBECONFIG, or else its pod's credentials.")
		fmt.Fprintf(out, "\nFlags:\n%s", flags.FlagUsagesWrapped(110))
	}

	o.AddFlags(flags)
	flags.Lookup("operator-namespace").Usage += ". Required"
	flags.StringVar(&o.podName, "operator-pod-name", "",
		"The operator's pod, which gets events about missing CRDs and permissions")
	flags.StringVar(&o.podUID, "operator-pod-uid", "", "UID of that pod")
	flags.StringVar(&o.listenAddress, "listen-address", ":8080", "Address of /health, /ready and /metrics")
	flags.StringVar(&o.profileAddress, "profile-address", "", "Address of Go's profiles under /debug/pprof. Off if empty")
	flags.BoolVar(&o.leaderElect, "leader-elect", false,
		"Act only while holding a lease, so that several replicas can run")
	flags.StringSliceVar(&o.watched, "watch-namespaces", nil, "Act only in these namespaces")
	flags.StringSliceVar(&o.controllers, "controllers", kinds, "The kinds to reconcile")
	flags.BoolVar(&o.remoteOperators, "remote-operators", false, "Run the controllers that RemoteOperators describe")
	flags.IntVar(&o.workers, "workers", 16, "Concurrent reconciles per kind")
	flags.StringSliceVar(&allowedURLs, "allowed-admin-urls", nil,
		"Call only admin URLs that match one of these, such as http://restate.*.svc.cluster.local:9070")
	flags.BoolVar(&o.policy.AllowLinkLocal, "allow-link-local-admin-urls", false,
		"Allow admin URLs at link-local and cloud metadata addresses")
	flags.StringSliceVar(&featureGates, "feature-gates", nil,
		consistencyGate+"KIND=false lets that kind's reconciles run on caches that lack their own writes")
	flags.StringVar(&o.logLevel, "log-level", "", "error, info or debug. Defaults to what $RUST_LOG says, or info")
	flags.StringVar(&o.logFormat, "log-format", "json", "json or text")

	variables := map[*pflag.Flag]string{}
	flags.VisitAll(func(flag *pflag.Flag) {
		variables[flag] = settings.VariableOf(flag.Name)
		flag.Usage += " [$" + variables[flag] + "]"
	})
	flags.BoolVar(&o.version, "version", false, "Print the version")

	if err := flags.Parse(args); err != nil || o.version {
		return o, err
	}
	if flags.NArg() > 0 {
		return o, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	for flag, variable := range variables {
		if value := getenv(variable); value != "" && !flag.Changed {
			if err := flags.Set(flag.Name, value); err != nil {
				return o, fmt.Errorf("$%s: %w", variable, err)
			}
		}
	}
	if o.logLevel == "" {
		o.logLevel = levelOfRustLog(getenv("RUST_LOG"))
	}
	slices.Sort(o.watched)
	o.watched = slices.Compact(o.watched)
	return o, errors.Join(o.parseAllowedURLs(allowedURLs), o.parseFeatureGates(featureGates), o.check())
}

func (o *options) parseAllowedURLs(patterns []string) error {
	for _, text := range patterns {
		pattern, err := admin.ParsePattern(text)
		if err != nil {
			return fmt.Errorf("--allowed-admin-urls: %w", err)
		}
		o.policy.Allowed = append(o.policy.Allowed, pattern)
	}
	return nil
}

func (o *options) parseFeatureGates(settings []string) error {
	o.featureGates = map[string]bool{}
	for _, kind := range kinds {
		o.featureGates[consistencyGate+kind] = true
	}
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		enabled, err := strconv.ParseBool(value)
		if _, known := o.featureGates[name]; !known || err != nil {
			return fmt.Errorf("--feature-gates: %q is not %sKIND=true|false, for one of %s",
				setting, consistencyGate, strings.Join(kinds, ", "))
		}
		o.featureGates[name] = enabled
	}
	return nil
}

func (o *options) check() error {
	problems := []error{o.CheckIdentities()}
	if o.Namespace == "" {
		problems = append(problems, errors.New("set --operator-namespace or $OPERATOR_NAMESPACE"))
	}
	for _, namespace := range append([]string{cmp.Or(o.Namespace, "default")}, o.watched...) {
		if len(validation.IsDNS1123Label(namespace)) > 0 {
			problems = append(problems, fmt.Errorf("%q is no valid name for a namespace", namespace))
		}
	}
	if o.workers < 1 {
		problems = append(problems, errors.New("--workers must be at least 1"))
	}
	oneOf := func(flag, value string, allowed ...string) {
		if !slices.Contains(allowed, value) {
			choices := strings.Join(allowed, ", ")
			problems = append(problems, fmt.Errorf("--%s is %q, and must be one of %s", flag, value, choices))
		}
	}
	oneOf("default-storage-deletion-policy", o.DeletionPolicy, string(v1.Retain), string(v1.Delete))
	oneOf("log-level", o.logLevel, "error", "info", "debug")
	oneOf("log-format", o.logFormat, "json", "text")
	for _, kind := range o.controllers {
		oneOf("controllers", kind, kinds...)
	}
	return errors.Join(problems...)
}

var dnsSuffix = regexp.MustCompile(`^[-.A-Za-z0-9]+$`)

// levelOfRustLog turns a $RUST_LOG filter, such as "info,restate=debug", into a log level. A directive for
// the Rust operator's own log target takes precedence over the general one.
func levelOfRustLog(filter string) string {
	levels := map[string]string{
		"off": "error", "error": "error", "warn": "error",
		"info":  "info",
		"debug": "debug", "trace": "debug",
	}
	var general, own string
	for directive := range strings.SplitSeq(strings.ToLower(filter), ",") {
		target, level, targeted := strings.Cut(strings.TrimSpace(directive), "=")
		if !targeted {
			general = cmp.Or(levels[target], general)
		} else if target == "restate" || target == "restate_operator" {
			own = levels[level]
		}
	}
	return cmp.Or(own, general, "info")
}

func (o *options) runs(kind string) bool {
	return slices.Contains(o.controllers, kind) && (kind != v1alpha1.RemoteKind || o.remoteOperators)
}
