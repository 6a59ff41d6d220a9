// Package crddiff classes the changes between two sets of CustomResourceDefinitions.
package crddiff

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/restate-gitops/restate-operator/internal/plugin/manifest"
)

// Class says what a change can do to users.
type Class string

// The classes. What cannot be classed is Risky.
const (
	Safe     Class = "safe"
	Risky    Class = "risky"
	Breaking Class = "breaking"
)

// Change is one difference.
type Change struct {
	Class   Class  `json:"class"`
	CRD     string `json:"crd"`
	Version string `json:"version,omitempty"`
	// Field is a path within an object. Object is set instead if the change is to a stored object.
	Field   string `json:"field,omitempty"`
	Object  string `json:"object,omitempty"`
	Message string `json:"message"`
}

type (
	// CRD is a CustomResourceDefinition.
	CRD     = apiextensionsv1.CustomResourceDefinition
	version = apiextensionsv1.CustomResourceDefinitionVersion
)

const (
	// annotationLimit is what a client-side apply can hold, and storageLimit what etcd takes by default.
	annotationLimit = 256 << 10
	storageLimit    = 1536 << 10
)

// Definitions picks the CRDs from documents, by name.
func Definitions(documents []manifest.Document) (map[string]*CRD, error) {
	definitions := map[string]*CRD{}
	for _, document := range documents {
		if document.GetKind() != "CustomResourceDefinition" {
			continue
		}
		if document.GetAPIVersion() != apiextensionsv1.SchemeGroupVersion.String() {
			return nil, document.Errorf("apiVersion", "Kubernetes serves only %s", apiextensionsv1.SchemeGroupVersion)
		}
		definition := &CRD{}
		if unknown, err := document.Decode(definition); err != nil {
			return nil, err
		} else if len(unknown) > 0 {
			return nil, document.Errorf(unknown[0], "unknown field")
		}
		apiextensionsv1.SetDefaults_CustomResourceDefinitionSpec(&definition.Spec)
		if other := definitions[definition.Name]; other != nil && !equality.Semantic.DeepEqual(other.Spec, definition.Spec) {
			return nil, document.Errorf("metadata.name", "it is defined twice, differently. Name a narrower path")
		}
		definitions[definition.Name] = definition
	}
	return definitions, nil
}

// differ collects the changes at one place.
type differ struct {
	place   Change
	changes *[]Change
}

func (d differ) note(class Class, format string, args ...any) {
	d.place.Class, d.place.Message = class, fmt.Sprintf(format, args...)
	*d.changes = append(*d.changes, d.place)
}

// Compare returns every change, by CRD, version and field.
func Compare(old, updated map[string]*CRD) []Change {
	var changes []Change
	for _, name := range keysOfBoth(old, updated) {
		d := differ{place: Change{CRD: name}, changes: &changes}
		switch before, after := old[name], updated[name]; {
		case after == nil:
			d.note(Breaking, "the CRD is removed, which deletes all its objects")
		case before == nil:
			d.note(Safe, "the CRD is new")
			d.size(0, sizeOf(after))
		default:
			d.definition(before.Spec, after.Spec)
			d.size(sizeOf(before), sizeOf(after))
		}
	}
	return changes
}

func keysOfBoth[V any](a, b map[string]V) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b)))))
}

func sizeOf(definition *CRD) int {
	data, _ := json.Marshal(definition.Spec) //nolint:errchkjson // It was decoded from JSON.
	return len(data)
}

func (d differ) size(before, after int) {
	switch {
	case after > storageLimit && before <= storageLimit:
		d.note(Breaking, "its size of %d KiB is more than etcd stores by default", after>>10)
	case after > annotationLimit && before <= annotationLimit:
		d.note(Risky, "its size of %d KiB is too much for a client-side apply. It needs --server-side", after>>10)
	}
}

func (d differ) definition(before, after apiextensionsv1.CustomResourceDefinitionSpec) {
	if before.Scope != after.Scope {
		d.note(Breaking, "the scope changes from %s to %s, which takes deleting the CRD", before.Scope, after.Scope)
	}
	if was, is := before.Names, after.Names; before.Group != after.Group || was.Kind != is.Kind || was.Plural != is.Plural || was.ListKind != is.ListKind {
		d.note(Breaking, "the group, kind or plural changes")
	}
	aliases := func(names apiextensionsv1.CustomResourceDefinitionNames) []string {
		return slices.Concat(names.ShortNames, names.Categories, []string{names.Singular})
	}
	d.set("name", aliases(before.Names), aliases(after.Names), Safe, Risky)
	if before.PreserveUnknownFields != after.PreserveUnknownFields {
		d.pruning(after.PreserveUnknownFields)
	}
	if !equality.Semantic.DeepEqual(before.Conversion, after.Conversion) {
		d.note(Risky, "the conversion between versions changes")
	}
	if was, is := StorageVersion(before), StorageVersion(after); was != is {
		d.note(Risky, "the storage version changes from %s to %s. Run kubectl restate crd migrate before %[1]s is removed", was, is)
	}

	old, updated := byName(before.Versions), byName(after.Versions)
	for _, name := range keysOfBoth(old, updated) {
		d.place.Version = name
		switch was, is := old[name], updated[name]; {
		case is == nil && (was.Served || was.Storage):
			d.note(Breaking, "the version is removed")
		case is == nil:
			d.note(Risky, "the version, which was not served, is removed. The API server refuses that while status.storedVersions lists it")
		case was == nil:
			d.newVersion(*is, after, old[StorageVersion(before)])
		default:
			d.version(*was, *is)
		}
	}
}

// StorageVersion names the version in which a CRD's objects are written.
func StorageVersion(spec apiextensionsv1.CustomResourceDefinitionSpec) string {
	for _, v := range spec.Versions {
		if v.Storage {
			return v.Name
		}
	}
	return ""
}

func byName(versions []version) map[string]*version {
	named := map[string]*version{}
	for i, v := range versions {
		named[v.Name] = &versions[i]
	}
	return named
}

func (d differ) newVersion(added version, spec apiextensionsv1.CustomResourceDefinitionSpec, stored *version) {
	d.note(Safe, "the version is new")
	// Without a webhook, stored objects pass through the new schema as they are.
	if stored != nil && (added.Served || added.Storage) && spec.Conversion.Strategy == apiextensionsv1.NoneConverter {
		d.schema(schemaOf(*stored), schemaOf(added))
	}
}

func (d differ) version(before, after version) {
	switch {
	case before.Served && !after.Served:
		d.note(Breaking, "the version is no longer served")
	case after.Served && !before.Served:
		d.note(Safe, "the version is now served")
	}
	if before.Deprecated != after.Deprecated || !ptr.Equal(before.DeprecationWarning, after.DeprecationWarning) {
		d.note(Safe, "the version's deprecation changes")
	}
	if !slices.Equal(before.AdditionalPrinterColumns, after.AdditionalPrinterColumns) {
		d.note(Safe, "the columns of kubectl get change")
	}
	selectable := func(v version) (paths []string) {
		for _, field := range v.SelectableFields {
			paths = append(paths, field.JSONPath)
		}
		return paths
	}
	d.set("selectable field", selectable(before), selectable(after), Safe, Breaking)

	none := apiextensionsv1.CustomResourceSubresources{}
	d.subresources(ptr.Deref(before.Subresources, none), ptr.Deref(after.Subresources, none))
	d.schema(schemaOf(before), schemaOf(after))
}

func (d differ) subresources(before, after apiextensionsv1.CustomResourceSubresources) {
	switch {
	case before.Status != nil && after.Status == nil:
		d.note(Breaking, "the status subresource is removed")
	case before.Status == nil && after.Status != nil:
		d.note(Risky, "the status subresource is added, so a write to the object no longer changes its status")
	}
	switch {
	case before.Scale != nil && after.Scale == nil:
		d.note(Breaking, "the scale subresource is removed")
	case before.Scale == nil && after.Scale != nil:
		d.note(Safe, "the scale subresource is added")
	case !equality.Semantic.DeepEqual(before.Scale, after.Scale):
		d.note(Risky, "the scale subresource uses other fields")
	}
}

// set notes what a list of names gains and loses.
func (d differ) set(noun string, before, after []string, gained, lost Class) {
	if added := without(after, before); len(added) > 0 {
		d.note(gained, "adds the %s %s", noun, strings.Join(added, ", "))
	}
	if removed := without(before, after); len(removed) > 0 {
		d.note(lost, "removes the %s %s", noun, strings.Join(removed, ", "))
	}
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(item string) bool { return slices.Contains(some, item) })
}

func schemaOf(v version) schema {
	return ptr.Deref(ptr.Deref(v.Schema, apiextensionsv1.CustomResourceValidation{}).OpenAPIV3Schema, schema{})
}
