package result

import (
	"errors"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/restate-gitops/restate-operator/api/meta"
)

func TestAFailedRequestGetsAWayOut(t *testing.T) {
	for _, test := range []struct {
		err    error
		class  Class
		reason meta.Reason
		says   string
	}{
		{apierrors.NewServiceUnavailable("down"), Fault, meta.FailedReconcile, "check the API server"},
		{apierrors.NewForbidden(schema.GroupResource{}, "a", errors.New("no")), Fault, meta.FailedReconcile, "permission"},
		{apierrors.NewBadRequest("a webhook says no"), Stalled, meta.ChildRejected, "change the policy"},
		{errors.New("etcdserver: request is too large"), Stalled, meta.ChildRejected, "Make the spec smaller"},
	} {
		if got := Of(test.err); got.Class != test.class || got.Reason != test.reason || !strings.Contains(got.Message, test.says) {
			t.Errorf("%v gives %+v", test.err, got)
		}
	}
}
