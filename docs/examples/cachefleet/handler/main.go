// Command handler reconciles CacheFleets, as a Restate virtual object with one key per fleet.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"

	restate "github.com/restatedev/sdk-go"
	"github.com/restatedev/sdk-go/server"
)

type size struct {
	Replicas  int `json:"replicas"`
	MemoryMiB int `json:"memoryMiB"`
}

type request struct {
	Object struct {
		Metadata struct {
			UID        string
			Generation int64
		}
		Spec size
	}
	Finalizing bool
}

type status struct {
	CacheID            string `json:"cacheId"`
	ObservedGeneration int64  `json:"observedGeneration"`
}

type reply struct {
	Result string  `json:"result"`
	Error  string  `json:"error,omitempty"`
	Status *status `json:"status,omitempty"`
}

func reconcile(ctx restate.ObjectContext, in request) (reply, error) {
	// The UID is the same through any retry, and differs for a later fleet of the same name.
	uid := in.Object.Metadata.UID
	id, err := restate.Get[string](ctx, uid)
	if err != nil || (in.Finalizing && id == "") {
		return reply{Result: "ok"}, err
	}
	method, path := http.MethodPut, "/caches/"+id
	if in.Finalizing {
		method = http.MethodDelete
	} else if id == "" {
		method, path = http.MethodPost, "/caches"
	}

	got, err := restate.Run(ctx, func(ctx restate.RunContext) (answer, error) {
		return askCloud(ctx, method, path, uid, in.Object.Spec)
	})
	switch {
	case err != nil:
		return reply{}, err
	case got.Refusal != "":
		return reply{Result: "error", Error: got.Refusal}, nil
	case in.Finalizing:
		restate.Clear(ctx, uid)
		return reply{Result: "ok"}, nil
	}
	restate.Set(ctx, uid, got.ID)
	return reply{Result: "ok", Status: &status{CacheID: got.ID, ObservedGeneration: in.Object.Metadata.Generation}}, nil
}

type answer struct{ ID, Refusal string }

// askCloud returns an error if the result of the request is unknown, which makes Restate run it again. A refusal
// is returned as an answer and not as an error, because repeating the request would not change it.
func askCloud(ctx context.Context, method, path, idempotencyKey string, wanted size) (got answer, err error) {
	body, err := json.Marshal(wanted)
	if err != nil {
		return got, err
	}
	outgoing, err := http.NewRequestWithContext(ctx, method, os.Getenv("CLOUD_URL")+path, bytes.NewReader(body))
	if err != nil {
		return got, err
	}
	outgoing.Header.Set("Idempotency-Key", idempotencyKey)
	response, err := http.DefaultClient.Do(outgoing)
	if err != nil {
		return got, err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	switch {
	case err != nil || response.StatusCode >= http.StatusInternalServerError:
		return got, errors.Join(err, fmt.Errorf("the cloud answered %s", response.Status))
	case response.StatusCode != http.StatusOK:
		return answer{Refusal: fmt.Sprintf("the cloud refuses: %s", bytes.TrimSpace(text))}, nil
	default:
		err = json.Unmarshal(text, &got.ID)
		return got, err
	}
}

func main() {
	fleet := restate.NewObject("CacheFleet").Handler("reconcile", restate.NewObjectHandler(reconcile))
	log.Fatal(server.NewRestate().Bind(fleet).Start(context.Background(), ":9080"))
}
