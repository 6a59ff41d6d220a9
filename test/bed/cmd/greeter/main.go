// Command greeter is the example Restate service. Each answer names the version that gave it.
//
// SERVICES lists the names under which it is served (default Greeter), and OBJECTS those of its
// counter. IDENTITY_KEY makes it refuse requests that are not signed with that key, and PREFIX is
// the path that it is served under. THROWS makes greet fail, INCOMPATIBLE gives hold another
// journal, NEVER_NAPS removes a handler, and SUSPENDS makes a waiting invocation suspend within a second.
// PRIVATE declares the services private. HANGS keeps greet from answering and the step of charge from ending, DECLINES
// makes greet end in the error 402, and SLOW delays it by that duration. With METRICS, port 9090 serves how long it takes.
package main

import (
	"cmp"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	restate "github.com/restatedev/sdk-go"
	"github.com/restatedev/sdk-go/server"
)

// version is set by the linker.
var version = "v0"

func greet(restate.Context, restate.Void) (string, error) {
	began := time.Now()
	delay, _ := time.ParseDuration(os.Getenv("SLOW"))
	time.Sleep(delay)
	hangIfAsked()
	lastDuration.Store(int64(time.Since(began)))
	switch {
	case os.Getenv("THROWS") != "":
		return "", errors.New("a bug")
	case os.Getenv("DECLINES") != "":
		return "", restate.ToTerminalError(errors.New("the card is declined"), restate.WithErrorCode(http.StatusPaymentRequired))
	}
	return version, nil
}

func hangIfAsked() {
	if os.Getenv("HANGS") != "" {
		select {}
	}
}

var lastDuration atomic.Int64

func serveMetrics() {
	log.Fatal(http.ListenAndServe(":9090", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintln(w, "greet_duration_seconds", time.Duration(lastDuration.Load()).Seconds())
	})))
}

// charge is pinned before it greets.
func charge(ctx restate.Context, _ restate.Void) (string, error) {
	step := func(restate.RunContext) (string, error) {
		hangIfAsked()
		return version, nil
	}
	if _, err := restate.Run(ctx, step); err != nil {
		return "", err
	}
	return greet(ctx, restate.Void{})
}

func nap(ctx restate.Context, _ restate.Void) (string, error) {
	return version, restate.Sleep(ctx, 7*24*time.Hour)
}

// hold stays pinned to its version until its invocation gets the signal "release".
func hold(ctx restate.Context, _ restate.Void) (string, error) {
	if os.Getenv("INCOMPATIBLE") != "" {
		return nap(ctx, restate.Void{})
	}
	began, err := restate.Run(ctx, func(restate.RunContext) (string, error) { return version, nil })
	if err != nil {
		return "", err
	}
	if _, err := restate.Signal[restate.Void](ctx, "release").Result(); err != nil {
		return "", err
	}
	return "began on " + began + ", ended on " + version, nil
}

func release(ctx restate.Context, invocation string) (restate.Void, error) {
	restate.ResolveSignal(ctx, invocation, "release", restate.Void{})
	return restate.Void{}, nil
}

// work waits for a URL to answer. It never touches its journal, so it runs without being pinned.
func work(_ restate.Context, url string) (string, error) {
	response, err := http.Get(url)
	if err != nil {
		return "", err
	}
	return version, response.Body.Close()
}

func add(ctx restate.ObjectContext, _ restate.Void) (int, error) {
	count, err := restate.Get[int](ctx, "count")
	if err != nil {
		return 0, err
	}
	restate.Set(ctx, "count", count+1)
	return count + 1, nil
}

func main() {
	log.Println("This is greeter", version)
	if os.Getenv("METRICS") != "" {
		go serveMetrics()
	}
	endpoint := server.NewRestate()
	var options []restate.ServiceDefinitionOption
	if os.Getenv("SUSPENDS") != "" {
		options = append(options, restate.WithInactivityTimeout(time.Second))
	}
	if os.Getenv("PRIVATE") != "" {
		options = append(options, restate.WithIngressPrivate(true))
	}
	for name := range strings.FieldsSeq(cmp.Or(os.Getenv("SERVICES"), "Greeter")) {
		service := restate.NewService(name, options...)
		if os.Getenv("NEVER_NAPS") == "" {
			service.Handler("nap", restate.NewServiceHandler(nap))
		}
		endpoint.Bind(service.
			Handler("charge", restate.NewServiceHandler(charge)).
			Handler("greet", restate.NewServiceHandler(greet)).
			Handler("hold", restate.NewServiceHandler(hold)).
			Handler("release", restate.NewServiceHandler(release)).
			Handler("work", restate.NewServiceHandler(work)))
	}
	for name := range strings.FieldsSeq(os.Getenv("OBJECTS")) {
		endpoint.Bind(restate.NewObject(name).Handler("add", restate.NewObjectHandler(add)))
	}
	if key := os.Getenv("IDENTITY_KEY"); key != "" {
		endpoint.WithIdentityV1(key)
	}

	handler, err := endpoint.Handler()
	if err != nil {
		log.Fatal(err)
	}
	listener := &http.Server{Addr: ":9080", Protocols: new(http.Protocols), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		r.RequestURI = strings.TrimPrefix(r.RequestURI, os.Getenv("PREFIX"))
		handler(w, r)
	})}
	listener.Protocols.SetUnencryptedHTTP2(true)
	log.Fatal(listener.ListenAndServe())
}
