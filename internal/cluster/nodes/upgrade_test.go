package nodes

import (
	"strings"
	"testing"
)

func TestCheckUpgrade(t *testing.T) {
	for _, test := range []struct{ ran, image, objection string }{
		{"1.7.12", "restate:1.8.1", ""},
		{"1.8.1", "restate:1.7.12", "experimental-enable-vqueues"},
		{"1.7.12", "restate:1.6.2", ""},
		{"1.7", "restate:1.8", ""},
		{"1.8.1", "restate:2.0.0", ""},
		{"1.6.2", "restate:latest", ""},
		{"1.6.2", "restate:2026.12.01", ""},
		{"1.6.2", "registry:5000/restate", ""},
		{"", "restate:1.8", ""},
		{"1.6.2", "registry:5000/restate:v1.8@sha256:00", "Go to 1.7 first"},
		{"1.8.1", "restate:1.6.2", "back one minor version"},
		{"1.7.2", "restate:1.8.1", "needs 1.7.3"},
	} {
		got := CheckUpgrade([]string{test.ran}, test.image, false).Message
		if (got == "") != (test.objection == "") || !strings.Contains(got, test.objection) {
			t.Errorf("%s to %s: got %q, want %q", test.ran, test.image, got, test.objection)
		}
	}
}

func TestVQueuesLetTheDataGoBackToALatePatch(t *testing.T) {
	for image, refused := range map[string]bool{"restate:1.7.12": false, "restate:1.7": false, "restate:1.7.2": true} {
		if got := CheckUpgrade([]string{"1.8.1"}, image, true); got.Blocks() != refused {
			t.Errorf("%s gives %q", image, got.Message)
		}
	}
}
