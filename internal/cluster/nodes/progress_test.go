package nodes

import "testing"

func TestOnlyAGainIsAMilestone(t *testing.T) {
	lagging := func(applied uint64) trait {
		return func(s *State) { s.Survey.Replicas[1].Active, s.Survey.Replicas[1].Applied = false, applied }
	}
	for name, test := range map[string]struct {
		// Each of these is one observation, and the last one is judged.
		states    [][]trait
		isFurther bool
	}{
		"a node that catches up":      {[][]trait{given(lagging(10)), given(lagging(20))}, true},
		"one that has stopped at it":  {[][]trait{given(lagging(10)), given(lagging(10))}, false},
		"one that starts":             {[][]trait{given(broken(2)), given(lagging(0))}, true},
		"one that starts once more":   {[][]trait{given(lagging(10)), given(broken(2)), given(lagging(10))}, false},
		"the next node of a roll":     {[][]trait{given(rolling(1, 2)), given(rolling(1))}, true},
		"a further step of its drain": {[][]trait{given(), given(drained)}, true},
	} {
		best, isFurther := Milestones{}, false
		for _, traits := range test.states {
			isFurther = best.Raise(stateWith(traits...).Milestones())
		}
		if isFurther != test.isFurther {
			t.Errorf("%s is progress: %v", name, isFurther)
		}
	}
}
