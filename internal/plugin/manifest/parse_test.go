package manifest

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
)

func FuzzAFileIsRefusedByNameOrReadWhole(f *testing.F) {
	for _, seed := range []string{
		"apiVersion: v1\nkind: ConfigMap\nmetadata: &m {name: a}\ndata: {<<: *m, on: x}\n",
		"%YAML 1.1\n---\napiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: A}\n--- # next\n{apiVersion: v1, kind: B}\n...\n",
		`{"apiVersion":"v1","kind":"A","text":"\ud83d\ude00"} {"apiVersion":"v1","kind":"List","items":[{"apiVersion":"v1","kind":"B"}]}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		documents, err := parse("file", data, false)
		if err != nil && !strings.HasPrefix(err.Error(), "file:") {
			t.Errorf("the error does not name the file: %v", err)
		}
		for _, document := range documents {
			if position := document.Errorf("metadata.name", "x").Error(); !strings.HasPrefix(position, "file:") {
				t.Errorf("a mistake is reported as %s", position)
			}
			written, _ := json.Marshal(document.Object)
			again, err := parse("file", written, false)
			if err != nil || len(again) != 1 {
				t.Fatalf("%s reads back as %v, %v", written, again, err)
			}
			if rewritten, _ := json.Marshal(again[0].Object); !reflect.DeepEqual(written, rewritten) {
				t.Errorf("%s reads back as %s", written, rewritten)
			}
		}
	})
}
