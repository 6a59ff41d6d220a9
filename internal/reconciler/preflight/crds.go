// Package preflight checks what a controller needs before it may touch anything: current CRDs, and its permissions.
package preflight

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/crd"
)

// ErrFatal marks an answer that waiting will not change, such as a refused credential.
var ErrFatal = errors.New("cannot read the API server's discovery")

// shape is the part of a schema that decides what the API server prunes or refuses outright.
type shape struct {
	Properties map[string]shape  `json:"properties"`
	Items      *shape            `json:"items"`
	Enum       []json.RawMessage `json:"enum"`
}

// CRD is one of the operator's CustomResourceDefinitions.
type CRD struct {
	Name                 string
	group, version, kind string
	shape                shape
}

// LoadCRD returns the CRD of a plural name, as built into this binary.
func LoadCRD(plural string) (CRD, error) {
	data, err := crd.Files.ReadFile(plural + ".yaml")
	if err != nil {
		return CRD{}, err
	}
	var definition struct {
		Metadata metav1.ObjectMeta
		Spec     struct {
			Group    string
			Names    struct{ Kind string }
			Versions []struct {
				Name   string
				Schema struct{ OpenAPIV3Schema shape }
			}
		}
	}
	if err := yaml.Unmarshal(data, &definition); err != nil {
		return CRD{}, err
	}
	spec := definition.Spec
	return CRD{
		Name:    definition.Metadata.Name,
		group:   spec.Group,
		version: spec.Versions[0].Name,
		kind:    spec.Names.Kind,
		shape:   spec.Versions[0].Schema.OpenAPIV3Schema,
	}, nil
}

// Check returns nil if the API server serves the CRD with every field that this binary knows. An
// older one would prune what the operator writes. Discovery and OpenAPI need no RBAC.
func (c CRD) Check(ctx context.Context, api rest.Interface) error {
	var resources metav1.APIResourceList
	if err := c.get(ctx, api, "/apis", &resources); err != nil {
		return err
	}
	isThisCRD := func(r metav1.APIResource) bool { return r.Name+"."+c.group == c.Name }
	if !slices.ContainsFunc(resources.APIResources, isThisCRD) {
		return errNotInstalled
	}

	var document struct {
		Components struct{ Schemas map[string]shape }
	}
	if err := c.get(ctx, api, "/openapi/v3/apis", &document); err != nil {
		return err
	}
	served, published := document.Components.Schemas[c.schemaName()]
	if !published {
		return errNotInstalled
	}
	for _, part := range []string{"spec", "status"} {
		if field := c.shape.Properties[part].lacking(served.Properties[part], part); field != "" {
			return fmt.Errorf("older than this operator: it lacks %s", field)
		}
	}
	return nil
}

// schemaName returns the CRD's name in OpenAPI, such as dev.restate.v1.RestateCluster.
func (c CRD) schemaName() string {
	parts := strings.Split(c.group, ".")
	slices.Reverse(parts)
	parts = append(parts, c.version, c.kind)
	return strings.Join(parts, ".")
}

var errNotInstalled = errors.New("not installed")

func (c CRD) get(ctx context.Context, api rest.Interface, root string, into any) error {
	body, err := api.Get().AbsPath(root, c.group, c.version).SetHeader("Accept", "application/json").DoRaw(ctx)
	switch {
	case apierrors.IsNotFound(err):
		return errNotInstalled
	case apierrors.IsUnauthorized(err), apierrors.IsForbidden(err):
		return fmt.Errorf("%w: %w", ErrFatal, err)
	case err != nil:
		return fmt.Errorf("unknown: %w", err)
	}
	if err := json.Unmarshal(body, into); err != nil {
		return fmt.Errorf("%w: %w", ErrFatal, err)
	}
	return nil
}

// lacking returns the first field or enum value of s that served does not have.
func (s shape) lacking(served shape, path string) string {
	for _, value := range s.Enum {
		if !served.allows(value) {
			return path + ": " + string(value)
		}
	}
	if s.Items != nil && served.Items != nil {
		return s.Items.lacking(*served.Items, path+"[]")
	}
	for _, name := range slices.Sorted(maps.Keys(s.Properties)) {
		field, found := served.Properties[name]
		if !found {
			return path + "." + name
		}
		if missing := s.Properties[name].lacking(field, path+"."+name); missing != "" {
			return missing
		}
	}
	return ""
}

// allows reports whether the enum has a value. A schema without an enum allows any.
func (s shape) allows(value json.RawMessage) bool {
	isValue := func(other json.RawMessage) bool { return string(other) == string(value) }
	return len(s.Enum) == 0 || slices.ContainsFunc(s.Enum, isValue)
}

// CRDsOf returns the plurals of the CRDs that a kind's controller needs.
func CRDsOf(kind string) []string {
	plurals := []string{strings.ToLower(kind) + "s"}
	switch kind {
	case v1beta1.DeploymentKind:
		return append(plurals, "restateversions")
	case v1alpha1.BackupKind:
		return append(plurals, "restateclusters")
	}
	return plurals
}
