// Command cloud stands in for a cloud's API for caches. It keeps them in memory.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"sync"
	"time"
)

type cache struct {
	Replicas  int `json:"replicas"`
	MemoryMiB int `json:"memoryMiB"`
}

func main() {
	var mu sync.Mutex
	caches := map[string]cache{}
	idByKey := map[string]string{}
	handle := func(route string, serve func(r *http.Request, body cache) any) {
		http.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
			var body cache
			if r.ContentLength > 0 && json.NewDecoder(r.Body).Decode(&body) != nil {
				http.Error(w, "the body is no cache", http.StatusBadRequest)
				return
			}
			mu.Lock()
			defer mu.Unlock()
			_ = json.NewEncoder(w).Encode(serve(r, body)) // This fails only if the client has disconnected.
		})
	}

	handle("GET /caches", func(*http.Request, cache) any { return caches })
	handle("POST /caches", func(r *http.Request, body cache) any {
		key := r.Header.Get("Idempotency-Key")
		if idByKey[key] == "" {
			id := fmt.Sprint("cache-", len(idByKey)+1)
			idByKey[key] = id
			caches[id] = body
		}
		return idByKey[key]
	})
	handle("PUT /caches/{id}", func(r *http.Request, body cache) any {
		caches[r.PathValue("id")] = body
		return r.PathValue("id")
	})
	handle("DELETE /caches/{id}", func(r *http.Request, _ cache) any {
		delete(caches, r.PathValue("id"))
		return r.PathValue("id")
	})
	server := &http.Server{Addr: ":8000", ReadHeaderTimeout: time.Minute}
	log.Fatal(server.ListenAndServe())
}
