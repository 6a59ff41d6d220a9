package cache

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// pageSize is how many objects a list asks for at a time.
const pageSize = 100

var errListExpired = errors.New("a list has expired before its last page, and must begin again")

// listPage trims each page of a list as it arrives. An informer would hold all pages whole first, on an API server that
// cannot stream a list. It asks for no resource version, because the API server ignores the limit for the version "0".
func listPage(
	ctx context.Context, c client.Reader, page client.ObjectList, options *client.ListOptions,
	transform toolscache.TransformFunc,
) (runtime.Object, error) {
	err := c.List(ctx, page, options, client.Limit(pageSize))
	if apierrors.IsResourceExpired(err) {
		// After that error the informer would ask for all at once, and take the first page for the whole list.
		return nil, errListExpired
	}
	if err != nil {
		return nil, err
	}
	transformed := &metainternalversion.List{}
	transformed.ResourceVersion, transformed.Continue = page.GetResourceVersion(), page.GetContinue()
	return transformed, apimeta.EachListItemWithAlloc(page, func(item runtime.Object) error {
		object, err := transform(item)
		if err == nil {
			transformed.Items = append(transformed.Items, object.(runtime.Object))
		}
		return err
	})
}
