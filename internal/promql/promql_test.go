package promql

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
)

func TestWhatAReplyMeans(t *testing.T) {
	const query = `up{pod=~"a&b=c+d"}`
	success := func(kind, result string) string {
		return fmt.Sprintf(`{"status":"success","data":{"resultType":%q,"result":%s}}`, kind, result)
	}
	for name, test := range map[string]struct{ reply, want string }{
		"several series":        {success("vector", `[{"value":[1,"3"]},{"value":[1,"NaN"]},{"value":[1,"0.5"]}]`), "{0.5 3} <nil>"},
		"a scalar":              {success("scalar", `[1,"+Inf"]`), "{+Inf +Inf} <nil>"},
		"no series":             {success("vector", `[]`), "has no data"},
		"a division by zero":    {success("vector", `[{"value":[1,"NaN"]}]`), "has no data"},
		"a range":               {success("matrix", `[]`), "not a range"},
		"a hole":                {success("vector", `[null]`), "not a range"},
		"a mistake":             {`{"status":"error","errorType":"bad_data","error":"parse error"}`, "refuses the query: parse error"},
		"another server's text": {`{"error":"a secret"}`, "{0 0} the reply has the status 200, and is not Prometheus's"},
		"too many series":       {success("vector", "["+strings.Repeat(`{"value":[1,"3"]},`, 1<<16)+"{}]"), "larger than 1 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.FormValue("query") != query || r.URL.Path != "/prefix/api/v1/query" {
					t.Errorf("%s was asked %q", r.URL, r.FormValue("query"))
				}
				fmt.Fprint(w, test.reply)
			}))
			defer server.Close()
			address, _ := url.Parse(server.URL + "/prefix/")
			if got := fmt.Sprint(Ask(t.Context(), server.Client(), address, query)); !strings.Contains(got, test.want) {
				t.Errorf("got %s, want %s", got, test.want)
			}
		})
	}
}

func TestAFailureDoesNotRepeatTheURL(t *testing.T) {
	server := httptest.NewServer(nil)
	server.Close()
	address, _ := url.Parse(server.URL + "?token=secret")
	if _, err := Ask(t.Context(), server.Client(), address, "up"); err == nil || strings.Contains(err.Error(), "secret") {
		t.Errorf("got the error %v", err)
	}
}
