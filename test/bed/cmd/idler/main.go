// Command idler stands in for a program that only has to look alive. It answers 200 on port 9090.
package main

import (
	"log"
	"net/http"
)

func main() {
	log.Fatal(http.ListenAndServe(":9090", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})))
}
