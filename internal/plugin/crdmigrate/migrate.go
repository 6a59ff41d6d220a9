// Package crdmigrate rewrites a CRD's objects in its storage version.
package crdmigrate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/plugin/crddiff"
)

const (
	// rounds limits how often all objects are visited. The first round migrates them and the second confirms it.
	// More are needed only if an API server had not yet seen the CRD's new storage version.
	rounds        = 4
	progressEvery = 100
)

// Migration is one run. It keeps no state, so an interrupted one can be run again.
type Migration struct {
	Client   client.Client
	DryRun   bool
	Progress io.Writer
}

// Result is what a run did.
type Result struct {
	CRD            string   `json:"crd"`
	StorageVersion string   `json:"storageVersion"`
	StoredBefore   []string `json:"storedVersionsBefore"`
	Objects        int      `json:"objects"`
	Rewritten      int      `json:"rewritten"`
	Trimmed        bool     `json:"trimmed"`
}

// Run migrates the named CRD, and trims status.storedVersions once a whole round finds nothing to rewrite.
func (m Migration) Run(ctx context.Context, name string) (Result, error) {
	definition := &crddiff.CRD{}
	if err := m.Client.Get(ctx, client.ObjectKey{Name: name}, definition); err != nil {
		return Result{}, err
	}
	result := Result{
		CRD:            name,
		StorageVersion: crddiff.StorageVersion(definition.Spec),
		StoredBefore:   definition.Status.StoredVersions,
	}
	if slices.Equal(result.StoredBefore, []string{result.StorageVersion}) {
		return result, nil
	}
	for round := range rounds {
		verb := "Checked"
		if round == 0 && !m.DryRun {
			verb = "Migrated"
		}
		seen, rewritten, err := m.rewriteAll(ctx, definition, verb)
		result.Objects = seen
		result.Rewritten += rewritten
		switch {
		case err != nil && strings.Contains(err.Error(), "conversion webhook"):
			return result, fmt.Errorf("the conversion webhook of %s does not work, so nothing was trimmed. "+
				"Repair it, and run this again: %w", name, err)
		case err != nil:
			return result, fmt.Errorf("stopped, and trimmed nothing. It is safe to run this again: %w", err)
		case m.DryRun:
			return result, nil
		case round > 0 && rewritten == 0:
			err := m.trim(ctx, definition, result.StorageVersion)
			result.Trimmed = err == nil
			return result, err
		}
	}
	return result, fmt.Errorf("each write still changes objects of %s, so nothing was trimmed. "+
		"A mutating webhook, or API servers that disagree, can cause that", name)
}

// rewriteAll sends each object an empty patch. The API server writes only if the stored bytes would
// change, so an unchanged resourceVersion proves that the object is already in the storage version.
func (m Migration) rewriteAll(
	ctx context.Context, definition *crddiff.CRD, verb string,
) (seen, rewritten int, err error) {
	var options []client.PatchOption
	if m.DryRun {
		options = append(options, client.DryRunAll)
	}
	var refusals []error
	rewrite := func(object *unstructured.Unstructured, left int64) error {
		name, before := path.Join(object.GetNamespace(), object.GetName()), object.GetResourceVersion()
		patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q}}`, before)
		err := m.Client.Patch(ctx, object, client.RawPatch(types.MergePatchType, patch), options...)
		switch {
		case apierrors.IsConflict(err), apierrors.IsNotFound(err):
			changed, readErr := m.hasChanged(ctx, object)
			if readErr != nil {
				return fmt.Errorf("reading %s: %w", name, readErr)
			}
			if !changed {
				refusals = append(refusals, fmt.Errorf("%s: %w", name, err))
			}
		case err != nil:
			return fmt.Errorf("rewriting %s: %w", name, err)
		case object.GetResourceVersion() != before:
			rewritten++
		}
		seen++
		if seen%progressEvery == 0 || left == 0 {
			fmt.Fprintf(m.Progress, "%s %d of %d objects\n", verb, seen, int64(seen)+left)
		}
		return nil
	}
	err = crddiff.EachObject(ctx, m.Client, definition, crddiff.ServedVersion(definition.Spec), rewrite)
	if err == nil && len(refusals) > 0 {
		err = fmt.Errorf("%d of %d objects cannot be rewritten. If an object's namespace is gone, create it again, "+
			"and then keep the object or delete it:\n%w", len(refusals), seen, errors.Join(refusals...))
	}
	return seen, rewritten, err
}

// hasChanged reports whether someone else has deleted or written a listed object, after which it needs no rewrite.
// The answer to a write does not prove that: it is 404 too for an object that has outlived its namespace.
func (m Migration) hasChanged(ctx context.Context, listed *unstructured.Unstructured) (bool, error) {
	current := &unstructured.Unstructured{}
	current.SetGroupVersionKind(listed.GroupVersionKind())
	err := m.Client.Get(ctx, client.ObjectKeyFromObject(listed), current)
	return current.GetResourceVersion() != listed.GetResourceVersion(), client.IgnoreNotFound(err)
}

// trim leaves only the storage version in status.storedVersions. It fails if the CRD's spec has changed since
// the migration began, because objects may then have been stored in another version.
func (m Migration) trim(ctx context.Context, migrated *crddiff.CRD, storage string) error {
	const operations = `[{"op":"test","path":"/metadata/generation","value":%d},` +
		`{"op":"replace","path":"/status/storedVersions","value":[%q]}]`
	patch := fmt.Appendf(nil, operations, migrated.Generation, storage)
	if err := m.Client.Status().Patch(ctx, migrated, client.RawPatch(types.JSONPatchType, patch)); err != nil {
		return fmt.Errorf("could not trim status.storedVersions. If the CRD changed meanwhile, run this again: %w", err)
	}
	return nil
}
