package hash

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/restate-gitops/restate-operator/api/v1beta1"
)

const (
	textA = `{"metadata":null,"spec":{"containers":[{"image":"greeter:1","name":"app"}]}}`
	textB = `{"metadata":{},"spec":{"containers":[{"image":"greeter:1","name":"app"}]}}`
	textC = `{"metadata":{"annotations":{},"labels":{"Z":"1","app":"g"}},"spec":{"containers":[{"args":["a<b && c>\"d\"\n/é"],` +
		`"env":null,"name":"app","ports":[{"containerPort":9080}],"resources":{"limits":{"cpu":0.5}}}]}}`
	textD = "{\"metadata\":null,\"spec\":{\"x\":\"\u2028\x7f\\u001b\\b\"}}"
)

// The hashes are those that a running Rust operator gave.
func TestHashVectors(t *testing.T) {
	tunnel := &Tunnel{EnvironmentID: "env_123", Region: "us", SigningPublicKey: "publickeyv1_abc"}
	for want, test := range map[string]struct {
		inputs     Inputs
		collisions *int32
	}{
		"df6cbb66f6": {Inputs{Template: textA}, nil},
		"998f9bc577": {Inputs{Template: textA, Cluster: "restate"}, nil},
		"dfc645c877": {Inputs{Template: textA, Cluster: "restate", ServicePath: "/api", UseHTTP11: true}, nil},
		"7bc6d8f5d7": {Inputs{Template: textA}, new(int32(0))},
		"4f6476dcb":  {Inputs{Template: textA, Cluster: "restate"}, new(int32(1))},
		"99c559c847": {Inputs{Template: textA, Tunnel: tunnel}, nil},
		"dddfdd4d58": {Inputs{Template: textA, ServicePath: "/api", UseHTTP11: true, Tunnel: tunnel}, new(int32(2))},
		"45bff56d45": {Inputs{Template: textB}, nil},
		"d98d477445": {Inputs{Template: textC, Cluster: "restate"}, nil},
		"ff7556b99":  {Inputs{Template: textD}, nil},
	} {
		if got := test.inputs.Hash(test.collisions); got != want {
			t.Errorf("%+v hashes to %s, want %s", test.inputs, got, want)
		}
	}
}

func textOf(t *testing.T, stored string) string {
	t.Helper()
	var template v1beta1.Template
	if err := json.Unmarshal([]byte(stored), &template); err != nil {
		t.Fatal(err)
	}
	text, err := Text(*template.DeepCopy())
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestText(t *testing.T) {
	for stored, want := range map[string]string{
		textA: textA, textB: textB, textC: textC, textD: textD,
		`{"spec": {"containers": [{"name": "app", "image": "greeter:1"}]}}`:                       textA,
		`{"metadata":{"labels":null},"spec":{"containers":[{"name":"app","image":"greeter:1"}]}}`: textB,
		`{"spec":{"x":"\u2028\u007f\u001B\u0008"}}`:                                               textD,
		`{"spec":{"n":9007199254740993,"e":[],"o":{},"s":"\u003c\/\f\t\r\\"}}`:                    `{"metadata":null,"spec":{"e":[],"n":9007199254740993,"o":{},"s":"</\f\t\r\\"}}`,
	} {
		if got := textOf(t, stored); got != want {
			t.Errorf("the text of %s is\n%s, want\n%s", stored, got, want)
		}
	}
}

// The text must mean what the template means, and not depend on how the template was spelled.
func FuzzText(f *testing.F) {
	for _, seed := range []string{textA, textC, textD, `{"\ud800":[1e400,-0,true]}`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, spec string) {
		decode := func(text string) (value any) {
			decoder := json.NewDecoder(strings.NewReader(text))
			decoder.UseNumber()
			if err := decoder.Decode(&value); err != nil {
				t.Fatalf("%s: %v", text, err)
			}
			return value
		}
		stored := `{"metadata":null,"spec":` + spec + `}`
		if !json.Valid([]byte(spec)) || !json.Valid([]byte(stored)) {
			t.Skip()
		}
		text := textOf(t, stored)
		if !reflect.DeepEqual(decode(text), decode(stored)) || textOf(t, text) != text {
			t.Errorf("%s became %s", stored, text)
		}
	})
}
