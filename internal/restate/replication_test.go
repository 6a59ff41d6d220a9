package restate

import "testing"

func TestAReplicationIsReadInEachOfRestatesForms(t *testing.T) {
	for property, want := range map[string]string{
		"":                     "{node: 1}",
		"2":                    "{node: 2}",
		"{node: 3}":            "{node: 3}",
		"{zone: 2}":            "{zone: 2, node: 2}",
		"{zone: 1, node: 2}":   "{node: 2}",
		"{zone: 2, node: 3}":   "{zone: 2, node: 3}",
		"{region: 2, zone: 3}": "{zone: 3, node: 3}",
	} {
		if got := ParseReplication(property).String(); got != want {
			t.Errorf("%q is read as %s, want %s", property, got, want)
		}
	}
}
