package main

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
	"github.com/restate-gitops/restate-operator/internal/plugin/inspect"
	"github.com/restate-gitops/restate-operator/internal/plugin/reach"
)

// connection holds the clients for the cluster that kubectl's flags select.
type connection struct {
	flags *genericclioptions.ConfigFlags
	inspect.Inspector
	reach reach.Cluster
}

// connect sets the clients. Commands that need no cluster never call it.
func (k *connection) connect() error {
	config, err := k.flags.ToRESTConfig()
	if err != nil {
		return err
	}
	config.QPS, config.WarningHandler = -1, rest.NoWarnings{}
	core, err := corev1client.NewForConfig(config)
	if err != nil {
		return err
	}
	if err := apiextensionsv1.AddToScheme(scheme.Scheme); err != nil {
		return err
	}
	k.Core = core.RESTClient()
	k.Client, err = client.New(config, client.Options{Scheme: scheme.Scheme})
	k.reach = reach.Cluster{Config: config, Client: k.Client, Core: k.Core}
	return err
}

// namespace returns the namespace given with -n, or else that of the kubeconfig's context.
func (k *connection) namespace() string {
	// A broken kubeconfig is reported by connect, so the error can be ignored here.
	namespace, _, _ := k.flags.ToRawKubeConfigLoader().Namespace()
	return cmp.Or(namespace, metav1.NamespaceDefault)
}

// resolve connects, and returns an object with only the kind and name that KIND/NAME, or KIND NAME, gives.
func (k *connection) resolve(args []string) (*unstructured.Unstructured, error) {
	kind, name, _ := strings.Cut(strings.Join(args, "/"), "/")
	if kind == "" || name == "" || strings.Contains(name, "/") {
		return nil, fmt.Errorf("%q is not KIND/NAME, such as rsd/greeter", strings.Join(args, " "))
	}
	object, err := k.ofKind(kind)
	if err == nil {
		object.SetName(name)
	}
	return object, err
}

// ofKind connects, and returns an empty object of the kind that name means to kubectl, such as "rsd".
func (k *connection) ofKind(name string) (*unstructured.Unstructured, error) {
	if err := k.connect(); err != nil {
		return nil, err
	}
	// Check the connection first: kubectl's mapper reports an unreachable API server as an unknown kind.
	discovery, err := k.flags.ToDiscoveryClient()
	if err == nil {
		_, err = discovery.ServerVersion()
	}
	if err != nil {
		return nil, err
	}
	mapper, err := k.flags.ToRESTMapper()
	if err != nil {
		return nil, err
	}
	var kind schema.GroupVersionKind
	versioned, resource := schema.ParseResourceArg(strings.ToLower(name))
	if versioned != nil {
		kind, _ = mapper.KindFor(*versioned) // What looked like a version may be part of the group.
	}
	if kind.Empty() {
		if kind, err = mapper.KindFor(resource.WithVersion("")); err != nil {
			return nil, err
		}
	}
	// kubectl's discovery cache can be hours old, so confirm the kind with the client's mapper, which has no disk cache.
	mapping, err := k.Client.RESTMapper().RESTMapping(kind.GroupKind(), kind.Version)
	if err != nil {
		return nil, err
	}
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(kind)
	if mapping.Scope.Name() == apimeta.RESTScopeNameNamespace {
		object.SetNamespace(k.namespace())
	}
	return object, nil
}

// completeObjects completes the operator's kinds, and then the names of any kind.
func (k *connection) completeObjects(
	cmd *cobra.Command, args []string, typed string,
) ([]string, cobra.ShellCompDirective) {
	var choices []string
	switch kind, _, hasKind := strings.Cut(typed, "/"); {
	case len(args) > 0:
	case hasKind:
		for _, name := range k.names(cmd, kind) {
			choices = append(choices, kind+"/"+name)
		}
	default:
		for _, kind := range inspect.Kinds {
			choices = append(choices, strings.ToLower(kind.Kind)+"/")
		}
		return choices, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
	}
	return choices, cobra.ShellCompDirectiveNoFileComp
}

// names lists a kind's objects, or none if that fails.
func (k *connection) names(cmd *cobra.Command, kind string) (names []string) {
	object, err := k.ofKind(kind)
	if err != nil {
		return nil
	}
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(object.GroupVersionKind())
	_ = k.Client.List(cmd.Context(), list, client.InNamespace(object.GetNamespace()))
	for _, item := range list.Items {
		names = append(names, item.Name)
	}
	return names
}

func (k *connection) completeNames(kind string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		return k.names(cmd, kind), cobra.ShellCompDirectiveNoFileComp
	}
}

func (k *connection) completeFlags(root *cobra.Command) {
	cobra.CheckErr(root.RegisterFlagCompletionFunc("namespace", k.completeNames("namespaces")))
	cobra.CheckErr(root.RegisterFlagCompletionFunc("context", k.completeContexts))
}

func (k *connection) completeContexts(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	config, _ := k.flags.ToRawKubeConfigLoader().RawConfig()
	return slices.Sorted(maps.Keys(config.Contexts)), cobra.ShellCompDirectiveNoFileComp
}
