package cache

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/test/sim/kubemodel"
)

var (
	allConfigMaps = Source{Object: &corev1.ConfigMap{}}
	errForbidden  = apierrors.NewForbidden(corev1.Resource("configmaps"), "", errors.New("no role allows it"))
)

func TestAnUnavailableKindIsTriedAgainInTimeForTheRecheck(t *testing.T) {
	notInstalled := func(err error) bool {
		return result.Of(err) == result.Result{
			Class:     result.Waiting,
			Reason:    meta.APINotInstalled,
			Message:   "The spec needs the API of ConfigMap, which is not installed. Install its CRD and its controller",
			After:     RecheckInterval,
			ErrorName: string(meta.APINotInstalled),
		}
	}
	tests := map[string]struct {
		undiscovered bool
		refusal      error
		isExpected   func(error) bool
	}{
		"a kind that discovery lacks is not installed": {undiscovered: true, isExpected: notInstalled},
		"a kind that is discovered but no longer served is not installed": {
			refusal: apierrors.NewNotFound(corev1.Resource("configmaps"), ""), isExpected: notInstalled,
		},
		"a forbidden kind keeps the API server's error": {
			refusal: errForbidden,
			isExpected: func(err error) bool {
				return errors.Is(err, errForbidden) && strings.HasPrefix(err.Error(), "watching ConfigMap: ")
			},
		},
	}
	for name, test := range tests {
		withFixture(t, name, func(f *fixture) {
			f.create(configMap("shop", "a", ""))
			f.api.undiscovered, f.api.admit = test.undiscovered, refuseWith(test.refusal)
			first := f.watch(allConfigMaps)
			if !test.isExpected(first) || !Unavailable(first) || f.cache.Covers(configMap("shop", "a", "")) {
				f.Fatalf("got %v", first)
			}

			f.api.undiscovered, f.api.admit = false, nil
			f.pass(RecheckInterval/2 - time.Second)
			if err := f.watch(allConfigMaps); !errors.Is(err, first) || f.api.lookups.Load() != 1 {
				f.Errorf("got %v after %d attempts, want the remembered error", err, f.api.lookups.Load())
			}

			f.pass(time.Second)
			f.must(f.watch(allConfigMaps))
			if Get[corev1.ConfigMap](f.cache, "shop", "a") == nil {
				f.Error("Watch returned before the cache was filled")
			}
			f.expectOpenWatches(1)
		})
	}
}

func TestWatch(t *testing.T) {
	withFixture(t, "does not remember a passing fault", func(f *fixture) {
		fault := apierrors.NewInternalError(errors.New("etcd is down"))
		f.api.admit = refuseWith(fault)
		if err := f.watch(allConfigMaps); !errors.Is(err, fault) || Unavailable(err) {
			f.Errorf("got %v", err)
		}
		f.api.admit = nil
		f.must(f.watch(allConfigMaps))
	})
	withFixture(t, "leaves no watch open if one of its namespaces is forbidden", func(f *fixture) {
		f.api.admit = func(_ context.Context, options *client.ListOptions) error {
			if options.Namespace == "bank" {
				return errForbidden
			}
			return nil
		}
		err := f.watch(Source{Object: &corev1.ConfigMap{}, Namespaces: []string{"shop", "bank"}})
		if !apierrors.IsForbidden(err) {
			f.Errorf("got %v", err)
		}
		f.expectOpenWatches(0)
	})
	withFixture(t, "starts one informer for all its callers", func(f *fixture) {
		concurrent := make(chan error, 1)
		go func() { concurrent <- f.cache.Watch(f.Context(), allConfigMaps) }()
		f.must(errors.Join(f.watch(allConfigMaps), <-concurrent, f.watch(allConfigMaps)))
		f.expectOpenWatches(1)
	})
	withFixture(t, "goes on after the reconcile that called it has ended", func(f *fixture) {
		ctx, endReconcile := context.WithCancel(f.Context())
		var err error
		f.await(func() { err = f.cache.Watch(ctx, Source{Object: &corev1.ConfigMap{}, Parent: parentOf}) })
		f.must(err)
		endReconcile()
		f.create(configMap("shop", "a", "cart"))
		f.expectEnqueued("cart")
	})
}

func TestWhatAChangeEnqueues(t *testing.T) {
	child := configMap("shop", "child", "cart")
	add := func(f *fixture) { f.create(configMap("shop", "new", "till")) }
	update := func(f *fixture) { kubemodel.Edit(f.server, child, touch) }
	remove := func(f *fixture) { f.server.Erase(child) }
	reparent := func(f *fixture) {
		kubemodel.Edit(f.server, child, func(edited *corev1.ConfigMap) { edited.Labels["parent"] = "till" })
	}
	itself := func(object client.Object) []types.NamespacedName {
		return []types.NamespacedName{client.ObjectKeyFromObject(object)}
	}
	onlyMetadata := Source{UpdatePredicate: SpecOrMetadataChanged}

	tests := map[string]struct {
		source Source
		change func(*fixture)
		want   []string
	}{
		"a new child enqueues its parent":      {change: add, want: []string{"till"}},
		"an updated child enqueues its parent": {change: update, want: []string{"cart"}},
		"a deleted child enqueues its parent":  {change: remove, want: []string{"cart"}},
		"a moved child enqueues both parents":  {change: reparent, want: []string{"cart", "till"}},
		"an object without a parent enqueues nothing": {
			change: func(f *fixture) { f.create(configMap("shop", "orphan", "")) },
		},
		"MapFunc adds to the parent":       {source: Source{MapFunc: itself}, change: update, want: []string{"cart", "child"}},
		"IgnoreAdds ignores an add":        {source: Source{IgnoreAdds: true}, change: add},
		"IgnoreAdds keeps a deletion":      {source: Source{IgnoreAdds: true}, change: remove, want: []string{"cart"}},
		"IgnoreDeletes ignores a deletion": {source: Source{IgnoreDeletes: true}, change: remove},
		"the predicate drops an update":    {source: onlyMetadata, change: update},
		"the predicate passes an update":   {source: onlyMetadata, change: reparent, want: []string{"cart", "till"}},
	}
	for name, test := range tests {
		withFixture(t, name, func(f *fixture) {
			f.create(child.DeepCopy())
			test.source.Object, test.source.Parent = &corev1.ConfigMap{}, parentOf
			f.must(f.watch(test.source))
			f.heard()

			test.change(f)

			// A reconcile may be waiting for this very write, so the cache advances even if nothing is enqueued.
			if got, advances := f.heard(); !slices.Equal(got, test.want) || advances != 1 {
				f.Errorf("enqueued %q and advanced %d times, want %q and once", got, advances, test.want)
			}
		})
	}
}

func TestSpecOrMetadataChanged(t *testing.T) {
	tests := map[string]struct {
		after corev1.Pod
		want  bool
	}{
		"status does not count":       {after: corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodRunning}}},
		"a resource version does not": {after: podWith(metav1.ObjectMeta{ResourceVersion: "2"})},
		"a recreated object counts":   {after: podWith(metav1.ObjectMeta{UID: "new"}), want: true},
		"a new generation counts":     {after: podWith(metav1.ObjectMeta{Generation: 2}), want: true},
		"a requested deletion counts": {after: podWith(metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{}}), want: true},
		"a label counts":              {after: podWith(metav1.ObjectMeta{Labels: map[string]string{"a": ""}}), want: true},
		"an annotation counts":        {after: podWith(metav1.ObjectMeta{Annotations: map[string]string{"a": ""}}), want: true},
		"a finalizer counts":          {after: podWith(metav1.ObjectMeta{Finalizers: []string{"a"}}), want: true},
		"an owner counts":             {after: podWith(metav1.ObjectMeta{OwnerReferences: []metav1.OwnerReference{{}}}), want: true},
	}
	for name, test := range tests {
		if got := SpecOrMetadataChanged(&corev1.Pod{}, &test.after); got != test.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func podWith(metadata metav1.ObjectMeta) corev1.Pod { return corev1.Pod{ObjectMeta: metadata} }
