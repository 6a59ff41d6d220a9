package nodes

import (
	"testing"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
)

func TestAllowedNodes(t *testing.T) {
	immediate := func(s *State) { s.Spec.ScaleDown = v1.ScaleDownImmediate }
	atZero := func(s *State) { s.Live, s.Cluster = 0, Cluster{} }
	neverJoined := func(s *State) {
		forgotten(s)
		away(2)(s)
		marked(2, "")(s)
	}
	for name, test := range map[string]struct {
		traits []trait
		want   int32
	}{
		"growing needs nothing":                            {given(wanting(5)), 5},
		"zero stops the cluster":                           {given(wanting(0)), 0},
		"a member stays until it has drained":              {given(wanting(2)), 3},
		"so does one that drains":                          {given(wanting(2), drained), 3},
		"a retired one stops":                              {given(wanting(1), drained, marked(2, Retired)), 2},
		"and does not start again":                         {given(wanting(5), stopped), 2},
		"not even while its volume is being deleted":       {given(stopped, func(s *State) { s.Volumes[2].Terminating = true }), 2},
		"Immediate does not wait":                          {given(wanting(1), immediate), 1},
		"one that has never joined goes, but one alone":    {given(wanting(1), neverJoined), 2},
		"one that has joined as it was stopped comes back": {given(wanting(2), stopped, marked(2, Unjoined)), 3},
		"one that has not stays away":                      {given(wanting(2), stopped, forgotten, marked(2, Unjoined)), 2},
		"as does a member that was stopped on purpose":     {given(wanting(2), stopped, marked(2, "")), 2},
		"without a survey that is not known":               {given(wanting(1), neverJoined, surveysFail), 3},
		"unless there has never been a cluster":            {given(wanting(1), unprovisioned, broken(2)), 2},
		"and no volume is from an earlier one": {
			given(wanting(1), unprovisioned, broken(2), func(s *State) { s.Volumes[0].Inherited = true }), 3,
		},
		"a stopped cluster starts with all its members": {given(wanting(1), atZero), 3},
		"and with one that has run unseen": {
			given(wanting(1), atZero, marked(2, ""), func(s *State) { s.Volumes[2].Version = "1.8.1" }), 3,
		},
		"but not with its retired ones": {given(wanting(1), atZero, marked(2, Retired)), 2},
	} {
		if got := stateWith(test.traits...).AllowedNodes(); got != test.want {
			t.Errorf("%s: got %d, want %d", name, got, test.want)
		}
	}
}

func TestMembershipOfTheLastVolume(t *testing.T) {
	cutOff := func(s *State) { s.Live, s.Wanted = 2, 2 }
	for name, test := range map[string]struct {
		traits []trait
		want   Membership
	}{
		"its node has joined":              {given(marked(2, "")), Member},
		"its node has not":                 {given(marked(2, ""), forgotten), ""},
		"it is stopped before that":        {given(marked(2, ""), forgotten, wanting(2), func(s *State) { s.Pods[2].Health = nil }), Unjoined},
		"it has joined all the same":       {given(marked(2, Unjoined)), Member},
		"it was stopped without draining":  {given(cutOff), ""},
		"without a survey nothing changes": {given(cutOff, surveysFail), Member},
		"it has retired":                   {given(stopped), Retired},
	} {
		s := stateWith(test.traits...)
		if got := s.MembershipOf(s.Volumes[2]); got != test.want {
			t.Errorf("%s: got %q, want %q", name, got, test.want)
		}
	}
}
