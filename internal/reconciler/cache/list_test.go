package cache

import (
	"context"
	"errors"
	"strconv"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// pagedList has 250 ConfigMaps. If it expires, it refuses every page but the first.
type pagedList struct {
	client.Reader
	expires bool
}

func (p pagedList) List(_ context.Context, into client.ObjectList, opts ...client.ListOption) error {
	const total = 250
	options, list := new(client.ListOptions).ApplyOptions(opts), into.(*corev1.ConfigMapList)
	if p.expires && options.Continue != "" {
		return apierrors.NewResourceExpired("too old")
	}
	first, _ := strconv.Atoi(options.Continue)
	list.Items = make([]corev1.ConfigMap, min(int(options.Limit), total-first))
	if next := first + len(list.Items); next < total {
		list.Continue = strconv.Itoa(next)
	}
	return nil
}

func TestAnInformersPagerGetsEveryPageOrAnError(t *testing.T) {
	for expires, wantErr := range map[bool]error{false: nil, true: errListExpired} {
		transformed := 0
		count := func(item any) (any, error) {
			transformed++
			return item, nil
		}
		list, _, err := pager.New(func(ctx context.Context, raw metav1.ListOptions) (runtime.Object, error) {
			return listPage(ctx, pagedList{expires: expires}, &corev1.ConfigMapList{}, &client.ListOptions{Continue: raw.Continue}, count)
		}).List(t.Context(), metav1.ListOptions{})
		if !errors.Is(err, wantErr) || (err == nil && (apimeta.LenList(list) != 250 || transformed != 250)) {
			t.Errorf("with expires=%v, %d were transformed, and the error is %v", expires, transformed, err)
		}
	}
}
