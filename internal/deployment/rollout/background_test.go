package rollout

import (
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
)

func TestTheLastResortThatAnyRecordAsksForIsThePolicy(t *testing.T) {
	const background, force, abandon = v1beta1.DeleteBackground, v1beta1.DeleteForce, v1beta1.DeleteAbandon
	for _, test := range []struct{ lead, other, want v1beta1.DeletePolicy }{
		{background, background, background},
		{background, force, force},
		{force, background, force},
		{force, abandon, abandon},
		{abandon, force, abandon},
	} {
		var records []*v1alpha1.RestateVersion
		for i, policy := range []v1beta1.DeletePolicy{test.lead, test.other} {
			record := &v1alpha1.RestateVersion{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(i)}}
			record.Spec.Deletion = &v1alpha1.BackgroundDeletion{Restate: v1beta1.Restate{DeletePolicy: policy}}
			records = append(records, record)
		}
		if got := StandIn(records).Spec.Restate.DeletePolicy; got != test.want {
			t.Errorf("%s and %s give %s", test.lead, test.other, got)
		}
	}
}
