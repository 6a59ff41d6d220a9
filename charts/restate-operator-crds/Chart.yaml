apiVersion: v2
name: restate-operator-crds
description: The CRDs of the Restate operator for GitOps. They are kept when the release is uninstalled.
type: application
# make dist sets the release's version.
version: 0.0.0
kubeVersion: ">=1.30.0-0"
