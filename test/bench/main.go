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
		for _, f := range measureRounds(size) {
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

// measureRounds returns each figure's median.
func measureRounds(size string) (medians []figure) {
	values := map[string][]float64{}
	for round := range *rounds {
		// Only the last round goes on after creation.
		kind := "create"
		if round == *rounds-1 {
			kind = "full"
		}
		for _, f := range append(runChild("bare", size), runChild(kind, size)...) {
			if values[f.Name] == nil {
				medians = append(medians, f)
			}
			values[f.Name] = append(values[f.Name], f.Value)
		}
	}
	for i, f := range medians {
		medians[i].Value = median(values[f.Name])
	}
	at := slices.IndexFunc(medians, func(f figure) bool { return f.Name == createSeconds })
	return slices.Insert(medians, at+1, figure{"Create, time over the bare script's", median(values[createSeconds]) / median(values[bareSeconds])})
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
