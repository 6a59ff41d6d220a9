// Package crddiff classifies the changes between two sets of CustomResourceDefinitions as safe, risky or breaking.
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

// The values of Class. A change that no rule covers is Risky.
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
	// fieldName is set if the name of the field is what the change is about.
	fieldName string
}

type (
	// CRD is a CustomResourceDefinition.
	CRD     = apiextensionsv1.CustomResourceDefinition
	version = apiextensionsv1.CustomResourceDefinitionVersion
)

const (
	// annotationLimit is the most that a client-side apply can keep in its last-applied-configuration annotation.
	annotationLimit = 256 << 10
	// storageLimit is the largest object that etcd accepts by default.
	storageLimit = 1536 << 10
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
		unknown, err := document.Decode(definition)
		if err != nil {
			return nil, err
		}
		if len(unknown) > 0 {
			return nil, document.Errorf(unknown[0], "unknown field")
		}
		apiextensionsv1.SetDefaults_CustomResourceDefinitionSpec(&definition.Spec)
		if StorageVersion(definition.Spec) == "" {
			return nil, document.Errorf("spec.versions", "one version must have storage: true")
		}
		other := definitions[definition.Name]
		if other != nil && !equality.Semantic.DeepEqual(other.Spec, definition.Spec) {
			return nil, document.Errorf("metadata.name", "it is defined twice, differently. Name a narrower path")
		}
		definitions[definition.Name] = definition
	}
	return definitions, nil
}

// differ collects changes. place says where the comparison is: the CRD, the version, and the field or object.
// Methods take it by value, so a method that narrows place does not affect its caller.
type differ struct {
	place   Change
	changes *[]Change
	// keepsAllValues is true if the new schema at place is known to accept each value that the old one did.
	keepsAllValues bool
}

func (d differ) report(class Class, format string, args ...any) {
	d.place.Class = class
	d.place.Message = fmt.Sprintf(format, args...)
	*d.changes = append(*d.changes, d.place)
}

// Compare returns every change, by CRD, version and field.
func Compare(old, updated map[string]*CRD) []Change {
	var changes []Change
	for _, name := range keysOfBoth(old, updated) {
		d := differ{place: Change{CRD: name}, changes: &changes}
		before, after := old[name], updated[name]
		switch {
		case after == nil:
			d.report(Breaking, "the CRD is removed, which deletes all its objects")
		case before == nil:
			d.report(Safe, "the CRD is new")
			d.size(0, sizeOf(after))
		default:
			d.definition(before.Spec, after.Spec)
			d.size(sizeOf(before), sizeOf(after))
		}
	}
	return changes
}

func keysOfBoth[V any](a, b map[string]V) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

func sizeOf(definition *CRD) int {
	data, _ := json.Marshal(definition.Spec) //nolint:errchkjson // It was decoded from JSON.
	return len(data)
}

func (d differ) size(before, after int) {
	switch {
	case after > storageLimit && before <= storageLimit:
		d.report(Breaking, "its size of %d KiB is more than etcd stores by default", after>>10)
	case after > annotationLimit && before <= annotationLimit:
		d.report(Risky, "its size of %d KiB is too much for a client-side apply. It needs --server-side", after>>10)
	}
}

func (d differ) definition(before, after apiextensionsv1.CustomResourceDefinitionSpec) {
	if before.Scope != after.Scope {
		d.report(Breaking, "the scope changes from %s to %s, which takes deleting the CRD", before.Scope, after.Scope)
	}
	sameKind := before.Names.Kind == after.Names.Kind && before.Names.ListKind == after.Names.ListKind
	sameResource := before.Group == after.Group && before.Names.Plural == after.Names.Plural
	if !sameKind || !sameResource {
		d.report(Breaking, "the group, kind or plural changes")
	}
	aliases := func(names apiextensionsv1.CustomResourceDefinitionNames) []string {
		return slices.Concat(names.ShortNames, names.Categories, []string{names.Singular})
	}
	d.set("name", aliases(before.Names), aliases(after.Names), Safe, Risky)
	if before.PreserveUnknownFields != after.PreserveUnknownFields {
		d.pruning(after.PreserveUnknownFields)
	}
	if !equality.Semantic.DeepEqual(before.Conversion, after.Conversion) {
		d.report(Risky, "the conversion between versions changes")
	}
	oldStorage, newStorage := StorageVersion(before), StorageVersion(after)
	if oldStorage != newStorage {
		d.report(Risky, "the storage version changes from %s to %s. "+
			"Run kubectl restate crd migrate before %[1]s is removed", oldStorage, newStorage)
	}

	old, updated := byName(before.Versions), byName(after.Versions)
	for _, name := range keysOfBoth(old, updated) {
		d.place.Version = name
		was, is := old[name], updated[name]
		switch {
		case is == nil && (was.Served || was.Storage):
			d.report(Breaking, "the version is removed")
		case is == nil:
			d.report(Risky, "the version, which was not served, is removed. "+
				"The API server refuses that while status.storedVersions lists it")
		case was == nil:
			d.newVersion(*is, after, old[oldStorage])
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
	d.report(Safe, "the version is new")
	// Without a conversion webhook, stored objects are read through the new version's schema unchanged. So that
	// schema is compared with the one that they were stored under.
	isUsed := added.Served || added.Storage
	if stored != nil && isUsed && spec.Conversion.Strategy == apiextensionsv1.NoneConverter {
		d.schema(schemaOf(*stored), schemaOf(added))
	}
}

func (d differ) version(before, after version) {
	switch {
	case before.Served && !after.Served:
		d.report(Breaking, "the version is no longer served")
	case after.Served && !before.Served:
		d.report(Safe, "the version is now served")
	}
	if before.Deprecated != after.Deprecated || !ptr.Equal(before.DeprecationWarning, after.DeprecationWarning) {
		d.report(Safe, "the version's deprecation changes")
	}
	if !slices.Equal(before.AdditionalPrinterColumns, after.AdditionalPrinterColumns) {
		d.report(Safe, "the columns of kubectl get change")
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
		d.report(Breaking, "the status subresource is removed")
	case before.Status == nil && after.Status != nil:
		d.report(Risky, "the status subresource is added, so a write to the object no longer changes its status")
	}
	switch {
	case before.Scale != nil && after.Scale == nil:
		d.report(Breaking, "the scale subresource is removed")
	case before.Scale == nil && after.Scale != nil:
		d.report(Safe, "the scale subresource is added")
	case !equality.Semantic.DeepEqual(before.Scale, after.Scale):
		d.report(Risky, "the scale subresource uses other fields")
	}
}

// set reports the names that a list gains and loses, each with its own class.
func (d differ) set(noun string, before, after []string, gained, lost Class) {
	added := without(after, before)
	if len(added) > 0 {
		d.report(gained, "adds the %s %s", noun, strings.Join(added, ", "))
	}
	removed := without(before, after)
	if len(removed) > 0 {
		d.report(lost, "removes the %s %s", noun, strings.Join(removed, ", "))
	}
}

func without(all, some []string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(item string) bool { return slices.Contains(some, item) })
}

func schemaOf(v version) schema {
	return ptr.Deref(ptr.Deref(v.Schema, apiextensionsv1.CustomResourceValidation{}).OpenAPIV3Schema, schema{})
}
