package admin

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/restate-gitops/restate-operator/internal/restate"
)

func clientOf(t *testing.T, handler http.HandlerFunc) Writer {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	admin, _ := url.Parse(server.URL + "/prefix")
	c, err := NewDialer(Policy{}, Policy{}.Transport()).Client(admin, "secret-token")
	if err != nil {
		t.Fatal(err)
	}
	return Writer{c}
}

func TestLinkLocalAddressesAreRefusedBeforeAnythingIsSent(t *testing.T) {
	for address, refused := range map[string]bool{
		"169.254.169.254:80": true, "[fe80::1]:80": true, "[::ffff:169.254.0.1]:80": true, "[fd00:ec2::254]:80": true,
		"[fd00:ec2::254%eth0]:80": true, "10.0.0.1:80": false, "127.0.0.1:80": false,
	} {
		// The first is asked of a URL, the second of what its name resolves to.
		for _, check := range []func(Policy) error{
			func(p Policy) error { return p.Check(&url.URL{Scheme: "http", Host: address}) },
			func(p Policy) error { return p.checkDial("tcp", address, nil) },
		} {
			if err := check(Policy{}); errors.Is(err, restate.ErrNotAllowed) != refused {
				t.Errorf("%s: got %v", address, err)
			}
			if err := check(Policy{AllowLinkLocal: true}); err != nil {
				t.Errorf("%s is refused despite the flag: %v", address, err)
			}
		}
	}
}

func TestTheAllowList(t *testing.T) {
	var policy Policy
	for _, text := range []string{"http://restate.*.svc.cluster.local:9070", "https://gateway.example/restate"} {
		pattern, err := ParsePattern(text)
		if err != nil {
			t.Fatal(err)
		}
		policy.Allowed = append(policy.Allowed, pattern)
	}
	for text, allowed := range map[string]bool{
		"http://restate.prod.svc.cluster.local:9070/":              true,
		"https://gateway.example:443/restate/a":                    true,
		"http://restate.prod.svc.cluster.local:8080/":              false,
		"http://restate.a.b.svc.cluster.local:9070/":               false,
		"http://restate.prod.svc.cluster.local.example:9070/":      false,
		"http://restate.prod.svc.cluster.local:9070@other.example": false,
		"http://gateway.example/restate":                           false,
		"https://gateway.example/restate-other":                    false,
		"https://gateway.example/restate/%2e%2e/other":             false,
	} {
		admin, _ := url.Parse(text)
		if err := policy.Check(admin); (err == nil) != allowed {
			t.Errorf("%s: got %v", text, err)
		}
	}
}

func TestRedirectsStayOnTheirHost(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the other host was called") }))
	defer other.Close()
	c := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		switch path.Base(r.URL.Path) {
		case "away":
			http.Redirect(w, r, other.URL, http.StatusTemporaryRedirect)
		case "here":
			http.Redirect(w, r, "/moved", http.StatusTemporaryRedirect)
		case "as-get":
			http.Redirect(w, r, "/moved", http.StatusFound)
		}
	})
	for id, followed := range map[string]bool{"here": true, "away": false, "as-get": false} {
		if err := c.Deregister(t.Context(), id); (err == nil) != followed {
			t.Errorf("%s: got %v", id, err)
		}
	}
}

func TestAnIDStaysText(t *testing.T) {
	var got string
	c := clientOf(t, func(_ http.ResponseWriter, r *http.Request) { got = r.RequestURI + " " + r.Header.Get("Authorization") })
	if err := c.Deregister(t.Context(), "../services?x"); err != nil || got != "/prefix/deployments/..%2Fservices%3Fx?force=true Bearer secret-token" {
		t.Errorf("got %s, %v", got, err)
	}
	if err := c.Deregister(t.Context(), ".."); err == nil {
		t.Error(".. was sent")
	}
}

func TestBadRepliesAreErrors(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"not Restate's": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{}`) },
		"cut off":       func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"services":[`) },
		"larger than": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, `{"services":["`, strings.Repeat("a", 2*replyLimit))
		},
		"aaa...": func(w http.ResponseWriter, _ *http.Request) {
			http.Error(w, `{"message":"`+strings.Repeat("a", 9999)+`"}`, http.StatusInternalServerError)
		},
	} {
		_, err := clientOf(t, handler).Routing(t.Context())
		if text := fmt.Sprint(err); !strings.Contains(text, want) || len(text) > 2*restate.EchoLimit {
			t.Errorf("got %.700s, want %s", text, want)
		}
	}
}

func TestRefusalsAndPauses(t *testing.T) {
	for status, refusal := range map[int]bool{400: true, 409: true, 422: true, 401: false, 429: false, 500: false} {
		_, err := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "7")
			w.WriteHeader(status)
		}).Register(t.Context(), restate.Registration{})
		if restate.IsRefusal(err) != refusal || restate.RetryAfter(err) != 7*time.Second {
			t.Errorf("%d: got %v, with a pause of %v", status, err, restate.RetryAfter(err))
		}
	}
}

func TestARefusalQuotesNoCredential(t *testing.T) {
	c := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, `{"message":"invalid value hunter2 for sasl.password"}`, http.StatusBadRequest)
	})
	cluster := restate.KafkaCluster{Name: "main", Properties: map[string]string{"sasl.password": "hunter2"}}
	if err := c.SetKafkaCluster(t.Context(), cluster, []string{"hunter2"}); err == nil || !strings.Contains(err.Error(), "value *** for") {
		t.Errorf("got %v", err)
	}
}

// Restate answers so for a retention above its max-journal-retention. Sending it again would never end.
func TestASettingThatRestateOverrulesIsARefusal(t *testing.T) {
	c := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte(`{"name":"Cart","public":true,"journal_retention":"2d"}`))
	})
	err := c.ChangeSettings(t.Context(), "Cart", restate.Settings{"journalRetention": "3d"})
	if !restate.IsRefusal(err) || !strings.Contains(err.Error(), "keeps journalRetention: 2d") {
		t.Errorf("got %v", err)
	}
}
