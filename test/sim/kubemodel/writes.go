package kubemodel

import (
	"encoding/json"
	"errors"
	"fmt"
	"sync"

	jsonpatch "github.com/evanphx/json-patch/v5"
	snapshotv1 "github.com/kubernetes-csi/external-snapshotter/client/v8/apis/volumesnapshot/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/applyconfigurations"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/internal/kube/scheme"
)

// request is a client's write. Field management is done by the API server's own library.
type request struct {
	actor         Actor
	manager       string
	subresource   string
	force, dryRun bool
}

// Update changes a stored object as a user does, so that the fields which change get the user as their manager.
func Update[T client.Object](s *Server, object T, change func(T)) error {
	stored, exists := s.Current(object).(T)
	if !exists {
		return apierrors.NewNotFound(resourceOf(scheme.KindOf(object)), object.GetName())
	}
	edited := clone(stored)
	change(edited)
	r := request{actor: User, manager: "kubectl"}
	_, err := s.write(r, stored, r.track(stored, edited))
	return err
}

// CreateAs is Create with a field manager, for the tool that restores a backup.
func (s *Server) CreateAs(manager string, object client.Object) error {
	r := request{actor: User, manager: manager}
	return s.Create(User, r.track(empty(scheme.KindOf(object)), object))
}

func (s *Server) create(r request, sent client.Object) (client.Object, error) {
	object, err := overTheWire(sent)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return s.write(r, nil, r.track(empty(scheme.KindOf(object)), object))
}

func (s *Server) patch(r request, target client.Object, patchType types.PatchType, data []byte) (client.Object, error) {
	kind, stored := scheme.KindOf(target), s.Current(target)
	if patchType == types.ApplyPatchType {
		return s.apply(r, kind, stored, data)
	}
	if stored == nil {
		return nil, apierrors.NewNotFound(resourceOf(kind), target.GetName())
	}

	document, err := applyPatch(must(json.Marshal(stored)), patchType, data)
	if err != nil {
		return nil, immutable(stored, "patch")
	}
	patched, err := decode(kind, document)
	if err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	if patched.GetResourceVersion() != stored.GetResourceVersion() {
		return nil, apierrors.NewConflict(resourceOf(kind), target.GetName(), errors.New("the object has been modified"))
	}
	return s.write(r, stored, r.track(stored, patched))
}

func applyPatch(document []byte, patchType types.PatchType, data []byte) ([]byte, error) {
	if patchType == types.MergePatchType {
		return jsonpatch.MergePatch(document, data)
	}
	operations, err := jsonpatch.DecodePatch(data)
	if err != nil {
		return nil, err
	}
	return operations.Apply(document)
}

func (s *Server) apply(r request, kind schema.GroupVersionKind, stored client.Object, data []byte) (client.Object, error) {
	sent := &unstructured.Unstructured{}
	if err := sent.UnmarshalJSON(data); err != nil {
		return nil, apierrors.NewBadRequest(err.Error())
	}
	// A Scale has spec.replicas in the same place as its workload.
	sent.SetGroupVersionKind(kind)

	live := empty(kind)
	switch {
	case stored != nil:
		live = clone(stored)
	case r.subresource != "":
		return nil, apierrors.NewNotFound(resourceOf(kind), sent.GetName())
	case sent.GetUID() != "":
		return nil, apierrors.NewConflict(resourceOf(kind), sent.GetName(), errors.New("no object has that uid"))
	}
	merged, err := fieldManager(kind, r.subresource).Apply(live, sent, r.manager, r.force)
	if err != nil {
		return nil, err
	}
	merged.GetObjectKind().SetGroupVersionKind(kind)
	return s.write(r, stored, must(overTheWire(merged.(client.Object))))
}

// write admits, validates and stores an object. stored is nil for a creation.
func (s *Server) write(r request, stored, object client.Object) (client.Object, error) {
	kind := scheme.KindOf(object)
	switch {
	case r.subresource == "status":
		status := object
		object = clone(stored)
		setStatus(object, status)
	case kind.Kind == recordKind:
	case stored == nil:
		setStatus(object, empty(kind))
	default:
		setStatus(object, stored)
	}
	// Policies and webhooks name a workload, and seldom its subresources.
	if s.Admit != nil && r.subresource == "" {
		if err := s.Admit(object); err != nil {
			return nil, err
		}
	}

	if stored == nil {
		err := s.prepareCreation(object)
		if err == nil && !r.dryRun {
			s.commit(r.actor, nil, object)
		}
		return object, err
	}
	setDefaults(object)
	if err := validateUpdate(stored, object); err != nil {
		return nil, err
	}
	if r.dryRun {
		bumpGeneration(stored, object)
	} else {
		s.replace(r.actor, stored, object)
	}
	return object, nil
}

// track gives a request's manager the fields that it changes. Nothing applies the operator's own kinds
// or snapshots, so they are spared the cost.
func (r request) track(before, after client.Object) client.Object {
	kind := scheme.KindOf(after)
	if kind.Kind == recordKind {
		after.SetManagedFields(nil)
	}
	if isOwnKind(kind) || kind.Group == snapshotv1.GroupName {
		return after
	}
	after.GetObjectKind().SetGroupVersionKind(kind)
	return must(fieldManager(kind, r.subresource).Update(clone(before), after, r.manager)).(client.Object)
}

var (
	builtInTypes = sync.OnceValue(func() managedfields.TypeConverter {
		return applyconfigurations.NewTypeConverter(scheme.Scheme)
	})
	// fieldManagers are shared by all runs, by kind and subresource.
	fieldManagers sync.Map
)

func fieldManager(kind schema.GroupVersionKind, subresource string) *managedfields.FieldManager {
	key := fmt.Sprint(kind, subresource)
	if known, found := fieldManagers.Load(key); found {
		return known.(*managedfields.FieldManager)
	}
	converter := builtInTypes()
	if !scheme.Scheme.Recognizes(kind) {
		converter = managedfields.NewDeducedTypeConverter()
	}
	manager := must(managedfields.NewDefaultFieldManager(
		converter, oneVersion{}, oneVersion{}, oneVersion{}, kind, kind.GroupVersion(), subresource, nil))
	fieldManagers.Store(key, manager)
	return manager
}

// oneVersion converts and creates objects for a field manager, where each kind has only one version.
type oneVersion struct{ runtime.ObjectConvertor }

func (oneVersion) ConvertToVersion(in runtime.Object, _ runtime.GroupVersioner) (runtime.Object, error) {
	return in, nil
}

func (oneVersion) New(kind schema.GroupVersionKind) (runtime.Object, error) { return empty(kind), nil }

func (oneVersion) Default(runtime.Object) {}
