package restate

import "testing"

func TestDurationsAreComparedByTheirLength(t *testing.T) {
	for _, test := range []struct {
		wanted, inForce string
		same            bool
	}{
		{"36h", "1d 12h", true}, {"1500ms", "1s 500ms", true}, {"0d", "0s", true}, {"9999d", "9999d", true},
		{"1d", "1d 1s", false}, {"1m", "1ms", false}, {"0s", "", false},
	} {
		differing := Settings{"abortTimeout": test.wanted}.Unlike(Settings{"abortTimeout": test.inForce})
		if same := len(differing) == 0; same != test.same {
			t.Errorf("%q and %q are the same: %v, want %v", test.wanted, test.inForce, same, test.same)
		}
	}
}
