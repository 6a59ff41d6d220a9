package rollout

import (
	"testing"
	"time"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

func TestFindIncumbent(t *testing.T) {
	failed := analysed(v1alpha1.Analysis{Previous: "v1", Failure: "half were failing"})
	lostByRestate := func(v *Version) { v.Registrations[0].Facts = restate.Facts{Fresh: true, Absent: true} }
	for name, test := range map[string]struct {
		versions []Version
		want     string
	}{
		"nothing has served yet":     {[]Version{version("v2"), version("v1")}, ""},
		"the current version serves": {[]Version{version("v2", servingSince(time.Minute)), version("v1", servingSince(time.Hour))}, ""},
		"the one that was last routed to": {
			[]Version{version("v3"), version("v2", servingSince(time.Hour)), version("v1", servingSince(time.Minute))}, "v1",
		},
		"also if Restate has lost it": {[]Version{version("v2"), version("v1", servingSince(time.Hour), lostByRestate)}, "v1"},
		"one that was registered just before the next commit": {
			[]Version{version("v3"), version("v2", registered("v2")), version("v1", servingSince(time.Hour), registered("v2"))}, "v2",
		},
		"the way back from a failed analysis": {
			[]Version{version("v3"), version("v2", servingSince(time.Minute), failed), version("v1", registered("v2"))}, "v1",
		},
		"the failed version, if there is no way back": {[]Version{version("v3"), version("v2", servingSince(time.Minute), failed)}, "v2"},
	} {
		t.Run(name, func(t *testing.T) {
			var got string
			if v, exists := FindIncumbent(withAnalysisSpec(observe(test.versions...))); exists {
				got = v.Name()
			}
			if got != test.want {
				t.Errorf("got %q, want %q", got, test.want)
			}
		})
	}
}
