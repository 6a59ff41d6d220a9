package crddiff

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	runtimeschema "k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/plugin/admit"
)

// EachObject visits every object of a CRD in one version, a page at a time. left is the number of objects still
// to come. It covers only the current page if the API server does not report a remaining count.
func EachObject(
	ctx context.Context, c client.Reader, definition *CRD, version string,
	visit func(object *unstructured.Unstructured, left int64) error,
) error {
	const pageSize = 200
	groupVersion := runtimeschema.GroupVersion{Group: definition.Spec.Group, Version: version}
	next := ""
	for {
		page := &unstructured.UnstructuredList{}
		page.SetGroupVersionKind(groupVersion.WithKind(definition.Spec.Names.Kind + "List"))
		err := c.List(ctx, page, client.Limit(pageSize), client.Continue(next))
		status, isStatus := errors.AsType[*apierrors.StatusError](err)
		if isStatus && status.ErrStatus.Continue != "" {
			// The continue token has expired, and the API server offers one that goes on from a newer snapshot.
			// That can miss objects that were written since the list began, but those need no visit.
			next = status.ErrStatus.Continue
			continue
		}
		if err != nil {
			return fmt.Errorf("listing %s: %w", definition.Name, err)
		}
		onLaterPages := ptr.Deref(page.GetRemainingItemCount(), 0)
		for i := range page.Items {
			left := onLaterPages + int64(len(page.Items)-i-1)
			if err := visit(&page.Items[i], left); err != nil {
				return err
			}
		}
		next = page.GetContinue()
		if next == "" {
			return nil
		}
	}
}

// ServedVersion names a version in which a CRD's objects can be read, the stored one if possible.
func ServedVersion(spec apiextensionsv1.CustomResourceDefinitionSpec) (name string) {
	for _, v := range spec.Versions {
		if v.Served && (name == "" || v.Storage) {
			name = v.Name
		}
	}
	return name
}

// Stored reports the objects in a cluster that the new CRDs would delete, reject, or prune fields from.
func Stored(ctx context.Context, c client.Reader, old, updated map[string]*CRD) ([]Change, error) {
	var changes []Change
	for _, name := range keysOfBoth(old, updated) {
		installed := &CRD{}
		err := c.Get(ctx, client.ObjectKey{Name: name}, installed)
		if apierrors.IsNotFound(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		d := differ{place: Change{CRD: name}, changes: &changes}
		if err := d.stored(ctx, c, installed, updated[name]); err != nil {
			return nil, err
		}
	}
	return changes, nil
}

func (d differ) stored(ctx context.Context, c client.Reader, installed, updated *CRD) error {
	read := ServedVersion(installed.Spec)
	each := func(check func(differ, *unstructured.Unstructured)) error {
		return EachObject(ctx, c, installed, read, func(object *unstructured.Unstructured, _ int64) error {
			d.place.Object = path.Join(object.GetNamespace(), object.GetName())
			check(d, object)
			return nil
		})
	}
	if updated == nil {
		return each(func(d differ, _ *unstructured.Unstructured) { d.report(Breaking, "would be deleted") })
	}
	versions := byName(updated.Spec.Versions)
	for _, gone := range without(installed.Status.StoredVersions, slices.Collect(maps.Keys(versions))) {
		d.report(Breaking, "status.storedVersions lists %s, so the API server refuses to remove it. "+
			"Run kubectl restate crd migrate first", gone)
	}

	// Objects must fit the version that they will be stored in.
	target := versions[StorageVersion(updated.Spec)]
	if target == nil {
		return fmt.Errorf("%s has no storage version", updated.Name)
	}
	served := byName(installed.Spec.Versions)[target.Name]
	if served != nil && served.Served {
		read = target.Name
	} else if updated.Spec.Conversion.Strategy != apiextensionsv1.NoneConverter {
		target = versions[read]
		if target == nil {
			d.report(Risky, "stored objects cannot be checked, because only the webhook can convert them")
			return nil
		}
	}
	compiled, err := admit.Compile(updated, *target)
	if err != nil {
		return err
	}
	d.place.Version = target.Name
	return each(func(d differ, object *unstructured.Unstructured) {
		var lost, refused []string
		for _, problem := range compiled.AdmitStored(ctx, object) {
			if problem.Unknown {
				lost = append(lost, problem.Field)
			} else {
				refused = append(refused, problem.String())
			}
		}
		if len(lost) > 0 {
			d.report(Breaking, "would lose %s", strings.Join(lost, ", "))
		}
		if len(refused) > 0 {
			d.report(Breaking, "would be rejected: %s", strings.Join(refused, "; "))
		}
	})
}
