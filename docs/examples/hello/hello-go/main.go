// Command hello is a Restate service.
package main

import (
	"cmp"
	"context"
	"log"
	"os"

	restate "github.com/restatedev/sdk-go"
	"github.com/restatedev/sdk-go/server"
)

func greet(ctx restate.Context, name string) (string, error) {
	// Restate writes the result of each Run to the journal, and does not repeat it after a failure.
	greeting, err := restate.Run(ctx, func(restate.RunContext) (string, error) {
		return cmp.Or(os.Getenv("GREETING"), "Hello"), nil
	})
	if err != nil {
		return "", err
	}
	return greeting + ", " + name, nil
}

func main() {
	endpoint := server.NewRestate().Bind(restate.NewService("Hello").Handler("greet", restate.NewServiceHandler(greet)))
	// With a key, the service accepts only requests that your Restate has signed.
	if key := os.Getenv("RESTATE_PUBLIC_KEY"); key != "" {
		endpoint.WithIdentityV1(key)
	}
	log.Fatal(endpoint.Start(context.Background(), ":9080"))
}
