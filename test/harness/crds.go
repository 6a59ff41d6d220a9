//go:build linux

package harness

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/restate-gitops/restate-operator/test/bed"
)

// KnativeCRDs is the folder of Knative's real CRDs.
func KnativeCRDs() string { return bed.Path(".tools", "crds", "knative") }

// InstallStandInCRD installs a kind without a schema, whose real CRD is not to be had.
// It refuses any change of spec.resourceRef, as Config Connector does.
func InstallStandInCRD(ctx context.Context, kind schema.GroupVersionKind, plural string) error {
	_, err := Bed.Kubectl(ctx, fmt.Sprintf(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: %[1]s.%[2]s
  annotations: {api-approved.kubernetes.io: unapproved}
spec:
  group: %[2]s
  scope: Namespaced
  names: {kind: %[3]s, plural: %[1]s, singular: %[4]s}
  versions:
    - name: %[5]s
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          x-kubernetes-preserve-unknown-fields: true
          properties:
            spec:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                resourceRef:
                  type: object
                  additionalProperties: {type: string, maxLength: 500}
                  maxProperties: 5
                  x-kubernetes-validations: [{rule: self == oldSelf, message: spec is immutable}]`,
		plural, kind.Group, kind.Kind, strings.ToLower(kind.Kind), kind.Version), "apply", "-f", "-")
	if err == nil {
		err = AwaitCRDs(ctx)
	}
	return err
}

// AwaitCRDs waits until every CRD is established. kubectl wait fails on one that has no condition yet.
func AwaitCRDs(ctx context.Context) error {
	return bed.Await(ctx, Timeout, func() error {
		const columns = `--output=custom-columns=NAME:.metadata.name,IS:.status.conditions[?(@.type=="Established")].status`
		table, err := Bed.Kubectl(ctx, "", "get", "crds", "--no-headers", columns)
		for line := range strings.Lines(table) {
			if !strings.HasSuffix(line, " True\n") {
				return fmt.Errorf("a CRD is not established: %s", line)
			}
		}
		return err
	})
}
