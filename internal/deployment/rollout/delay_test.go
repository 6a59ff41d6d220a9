package rollout

import (
	"testing"
	"time"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
)

func TestRemoveAt(t *testing.T) {
	const delay, notBegun = 5 * time.Minute, time.Duration(-1)
	endsIn := func(left time.Duration, underDelay string) versionTrait {
		return annotated(map[string]string{
			meta.RemoveAtAnnotation: now.Add(left).Format(annotationTime), meta.DrainDelayAnnotation: underDelay,
		})
	}
	idleForAMinute := func(v *Version) { v.Record.Status.IdleSince = ago(time.Minute) }
	for name, test := range map[string]struct {
		version Version
		left    time.Duration
	}{
		"the delay has not begun":              {version("v1"), notBegun},
		"an annotation that does not parse":    {version("v1", annotated(map[string]string{meta.RemoveAtAnnotation: "soon"})), notBegun},
		"the delay is as it was":               {version("v1", endsIn(time.Minute, "5m")), time.Minute},
		"the delay was lengthened":             {version("v1", endsIn(time.Minute, "2m")), 4 * time.Minute},
		"the delay was shortened":              {version("v1", endsIn(time.Minute, "1h")), -54 * time.Minute},
		"a retired version stays retired":      {version("v1", inState(v1beta1.VersionRetired), endsIn(-time.Second, "2s")), -time.Second},
		"a time from the Rust operator":        {version("v1", endsIn(time.Minute, "")), time.Minute},
		"one beyond the present delay":         {version("v1", endsIn(time.Hour, "")), delay},
		"the record stands in for a workload":  {version("v1", withoutWorkload, idleForAMinute), 4 * time.Minute},
		"a person's edit wins over the record": {version("v1", idleForAMinute, endsIn(0, "5m")), 0},
	} {
		t.Run(name, func(t *testing.T) {
			want := now.Add(test.left)
			if test.left == notBegun {
				want = time.Time{}
			}
			if got := RemoveAt(test.version, delay, now); !got.Equal(want) {
				t.Errorf("got %v, want %v", got, want)
			}
		})
	}
}
