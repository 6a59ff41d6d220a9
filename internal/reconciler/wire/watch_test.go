package wire

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/restate-gitops/restate-operator/api/v1"
)

const stream = `{"type":"ADDED","object":{"metadata":{"name":"first"}}}
{"type":"MODIFIED","object":{"spec":{"compute":{"resources":{"limits":{"memory":"1 GB"}}}}}}
  {"type":"DELETED",
   "object":{"metadata":{"name":"last"}}}{"type":"ERROR","object":{"kind":"Status","status":"Failure","code":410}}
`

func TestEventsAreDecodedPastOneThatDoesNotFit(t *testing.T) {
	salvage := func(_ schema.GroupVersionKind, data []byte, cause error) (client.Object, error) {
		return &v1.RestateCluster{ObjectMeta: metav1.ObjectMeta{Name: string(data[:8]) + cause.Error()[:10]}}, nil
	}
	for ending, wantErr := range map[string]error{"": io.EOF, `{"type":"ADD`: io.ErrUnexpectedEOF} {
		for _, body := range []io.Reader{strings.NewReader(stream + ending), iotest.OneByteReader(strings.NewReader(stream + ending))} {
			decoder := newEventDecoder(v1.GroupVersion.WithKind(v1.ClusterKind), io.NopCloser(body), salvage)
			for _, want := range []string{"ADDED first", `MODIFIED {"spec":quantities`, "DELETED last"} {
				eventType, object, err := decoder.Decode()
				if err != nil || string(eventType)+" "+object.(*v1.RestateCluster).Name != want {
					t.Fatalf("got %s, %+v and %v, want %s", eventType, object, err, want)
				}
			}
			if eventType, status, err := decoder.Decode(); err != nil || eventType != watch.Error || status.(*metav1.Status).Code != 410 {
				t.Fatalf("got %s, %+v and %v, want the server's error", eventType, status, err)
			}
			if _, _, err := decoder.Decode(); !errors.Is(err, wantErr) {
				t.Errorf("the end gave %v, want %v", err, wantErr)
			}
		}
	}
}
