package admin

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/restate-gitops/restate-operator/internal/restate"
)

func answering(t *testing.T, status int, body string) Writer {
	t.Helper()
	return clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	})
}

const knownRow = `{"kind":"known","deployment":"dp_1"}`

func TestAnInvocationIsGoneOnlyIfTheNodeKnowsItsDeployment(t *testing.T) {
	for name, test := range map[string]struct {
		rows  string
		found int
		fails bool
	}{
		"a node that has only just started": {rows: ``, fails: true},
		"a node that no longer has it":      {rows: knownRow},
		"a node that has it":                {rows: `{"kind":"invocation","id":"inv_1"},` + knownRow, found: 1},
	} {
		found, err := answering(t, http.StatusOK, `{"rows":[`+test.rows+`]}`).Invocations(t.Context(), "dp_1", []string{"inv_1"})
		if len(found) != test.found || (err != nil) != test.fails {
			t.Errorf("%s: got %v and the error %v", name, found, err)
		}
	}
}

func TestATallyCountsOnlyIfTheNodeKnowsItsDeployment(t *testing.T) {
	for name, test := range map[string]struct{ rows, want string }{
		"a node that has only just started": {``, "<nil>"},
		"a version without invocations":     {knownRow, "0 of 0"},
		"a version with some":               {`{"kind":"count","cohort":0,"total":9,"failing":2},` + knownRow, "2 of 9"},
	} {
		tallies, err := answering(t, http.StatusOK, `{"rows":[`+test.rows+`]}`).Tally(t.Context(), []restate.Cohort{{ID: "dp_1"}})
		got := "<nil>"
		if tally := tallies[0]; tally != nil {
			got = fmt.Sprintf("%d of %d", tally.Failing, tally.Total)
		}
		if err != nil || got != test.want {
			t.Errorf("%s: got %s and the error %v, want %s", name, got, err, test.want)
		}
	}
}

func TestOnlyADiscoveryGivesTheSettingsThatTheCodeDeclares(t *testing.T) {
	const reply = `{"id":"dp_1","services":[{"name":"Greeter","public":false}]}`
	for name, test := range map[string]struct {
		status   int
		force    bool
		declared int
	}{
		"a new URL":                {http.StatusCreated, false, 1},
		"a known URL, by force":    {http.StatusOK, true, 1},
		"a known URL, left as is ": {http.StatusOK, false, 0},
	} {
		registered, err := answering(t, test.status, reply).Register(t.Context(), restate.Registration{Force: test.force})
		if err != nil || len(registered.Declared) != test.declared {
			t.Errorf("%s: got %+v and the error %v", name, registered, err)
		}
	}
}
