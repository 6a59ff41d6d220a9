//go:build linux

// Command bench measures any Restate operator from outside, and prints one table.
// docs/performance.md has the method.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/restate-gitops/restate-operator/test/bed"
)

var (
	operatorCommand = flag.String("operator", "", "the operator's command, which must serve /ready on port 8080. Defaults to this one")
	crdFolder       = flag.String("crds", "", "the folder of that operator's CRDs")
	sizes           = flag.String("sizes", "200,1000", "the numbers of deployments")
	rounds          = flag.Int("rounds", 3, "how often creation and the bare script are timed")
	rest            = flag.Duration("rest", 5*time.Minute, "how long to watch the operator at rest")
	clusters        = flag.Int("clusters", 100, "how many clusters to add at the end")
	// Each run has a bed of its own, and so a process of its own.
	child = flag.String("run", "", "internal: bare, create or full")
	size  = flag.Int("size", 0, "internal")
)

// figure is one row of one run.
type figure struct {
	Name  string
	Value float64
}

const (
	bareSeconds   = "Bare script, seconds"
	createSeconds = "Create, seconds"
)

func main() {
	flag.Parse()
	log.SetFlags(log.Ltime)
	if *child != "" {
		bed.Main(func() int {
			must(json.NewEncoder(os.Stdout).Encode(measure(*child, *size)))
			return 0
		})
	}

	var names []string
	cells := map[string][]string{}
	for size := range strings.SplitSeq(*sizes, ",") {
		var times [2][]float64
		var full []figure
		for round := range *rounds {
			times[0] = append(times[0], runChild("bare", size)[0].Value)
			// Only the last round goes on after creation.
			kind := "create"
			if round == *rounds-1 {
				kind = "full"
			}
			full = runChild(kind, size)
			times[1] = append(times[1], full[0].Value)
		}
		bare, create := median(times[0]), median(times[1])
		for _, f := range append([]figure{{bareSeconds, bare}, {createSeconds, create}, {"Create, time over the bare script's", create / bare}}, full[1:]...) {
			if cells[f.Name] == nil {
				names = append(names, f.Name)
			}
			cells[f.Name] = append(cells[f.Name], strings.TrimSuffix(strconv.FormatFloat(f.Value, 'f', 2, 64), ".00"))
		}
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "Deployments\t%s\n", strings.ReplaceAll(*sizes, ",", "\t"))
	for _, name := range names {
		fmt.Fprintf(table, "%s\t%s\n", name, strings.Join(cells[name], "\t"))
	}
	must(table.Flush())
}

func runChild(kind, size string) (figures []figure) {
	log.Println("Running", kind, "with", size, "deployments")
	self, err := os.Executable()
	must(err)
	command := exec.Command(self, append(os.Args[1:], "-run", kind, "-size", size)...)
	command.Stderr = os.Stderr
	output, err := command.Output()
	must(err)
	must(json.Unmarshal(output, &figures))
	return figures
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
