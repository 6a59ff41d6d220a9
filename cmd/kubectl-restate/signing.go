package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/plugin/incident"
)

func signingKeyCommand(k *connection) *cobra.Command {
	return &cobra.Command{
		Use:   "signing-key [CLUSTER | rce/NAME]",
		Short: "Print the public key with which services verify Restate's requests",
		Long: "Works out the public key from the cluster's Secret. For a key from a secretProvider, it reads a node's log. " +
			"CLUSTER can be left out if there is only one.",
		Example: "  kubectl restate signing-key prod",
		Args:    needs(0, 2), ValidArgsFunction: k.completeClusters,
		RunE: func(cmd *cobra.Command, args []string) error {
			key, err := k.signingKey(cmd.Context(), args)
			if err == nil {
				cmd.Println(oneLine(key))
			}
			return err
		},
	}
}

func (k *connection) signingKey(ctx context.Context, args []string) (string, error) {
	if object, err := k.resolve(args); err == nil && object.GetKind() == v1beta1.CloudEnvironmentKind {
		var environment v1beta1.RestateCloudEnvironment
		err := k.Client.Get(ctx, client.ObjectKeyFromObject(object), &environment)
		return environment.Spec.SigningPublicKey, err
	}
	c, err := k.clusterOrOnlyOne(ctx, args)
	if err != nil {
		return "", err
	}
	switch key := c.Spec.Security.RequestSigningPrivateKey; {
	case key != nil && key.Secret != nil:
		var secret corev1.Secret
		if err := k.Client.Get(ctx, client.ObjectKey{Namespace: c.Name, Name: key.Secret.SecretName}, &secret); err != nil {
			return "", err
		}
		public, err := incident.PublicKey(secret.Data[key.Secret.Key])
		if err != nil {
			return "", fmt.Errorf("the key %s of Secret %s/%s: %w", key.Secret.Key, c.Name, secret.Name, err)
		}
		return public, nil
	case key != nil && key.SecretProvider != nil:
		return k.loggedSigningKey(ctx, c.Name)
	}
	return "", errors.New(c.Name + " does not sign its requests. Set its spec.security.requestSigningPrivateKey")
}

func (k *connection) loggedSigningKey(ctx context.Context, cluster string) (string, error) {
	pod, err := k.reach.RunningPod(ctx, cluster, v1.SelectorLabels(cluster))
	if err != nil {
		return "", err
	}
	log, err := k.reach.Log(ctx, pod, corev1.PodLogOptions{Container: v1.ChildName})
	if err != nil {
		return "", err
	}
	defer log.Close()
	return incident.LoggedKey(log)
}
