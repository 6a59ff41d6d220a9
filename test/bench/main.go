//go:build linux

// Command bench measures any Restate operator from outside, and prints a table for each scenario.
// docs/performance.md has the method.
package main

import (
	"context"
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
	"github.com/restate-gitops/restate-operator/test/release"
)

var (
	scenarios       = flag.String("scenarios", "fleet,history,drain,large,demo", "what to measure")
	operatorCommand = flag.String("operator", "", "the operator's command, which must serve /ready on port 8080. Defaults to this one")
	crdFolder       = flag.String("crds", "", "the folder of that operator's CRDs")
	compare         = flag.String("compare", "fleet", "the scenarios that also run with the last release")
	tiny            = flag.Bool("tiny", false, "use templates of one line, in place of lifelike ones")
	profiles        = flag.String("profiles", "", "a folder for this operator's CPU and heap profiles")

	sizes       = flag.String("sizes", "200", "fleet: the numbers of deployments")
	rounds      = flag.Int("rounds", 3, "fleet: how often the bare script, creation and the roll are timed")
	rest        = flag.Duration("rest", time.Minute, "fleet: how long to watch the operator at rest")
	clusters    = flag.Int("clusters", 100, "fleet: how many clusters to add at the end")
	historySize = flag.String("history", "300", "history: the numbers of deployments")
	invocations = flag.String("invocations", "100000,1000000", "drain: the numbers of other invocations")
	drainFor    = flag.Duration("drain", 2*time.Minute, "drain: how long to measure Restate's CPU, with and without a drain")
	largeSize   = flag.String("large", "10000", "large: the numbers of deployments")

	// Each run has a bed of its own, and so a process of its own.
	child     = flag.String("run", "", "internal")
	childSize = flag.Int("size", 0, "internal")
	released  = flag.Bool("released", false, "internal")
)

// runs are what a child process can do.
var runs = map[string]func(context.Context, int) []figure{
	"bare": measureBare, "round": measureRound, "fleet": measureFleet,
	"history": measureHistory, "drain": measureDrain, "large": measureLarge,
}

// figure is one row of one run.
type figure struct {
	Name  string
	Value float64
}

// column is the figures of one operator at one size.
type column struct {
	title   string
	figures []figure
}

func main() {
	flag.Parse()
	log.SetFlags(log.Ltime)
	if *child != "" {
		bed.Main(func() int {
			must(json.NewEncoder(os.Stdout).Encode(runs[*child](context.Background(), *childSize)))
			return 0
		})
	}

	sizesOf := map[string]string{"fleet": *sizes, "history": *historySize, "drain": *invocations, "large": *largeSize}
	for scenario := range strings.SplitSeq(*scenarios, ",") {
		switch {
		case scenario == "demo":
			printTable(scenario, []column{{figures: measureDemo()}})
		case sizesOf[scenario] == "":
			log.Fatalf("There is no scenario %q. See -help.", scenario)
		default:
			printTable(scenario, measureSizes(scenario, strings.Split(sizesOf[scenario], ",")))
		}
	}
}

func measureSizes(scenario string, sizes []string) (columns []column) {
	operators := []bool{false}
	if slices.Contains(strings.Split(*compare, ","), scenario) {
		must(release.Prepare())
		operators = append(operators, true)
	}
	for _, size := range sizes {
		all := make([][]figure, len(operators))
		// The operators take turns, so that a busy spell of the machine falls on both.
		for _, run := range runsOf(scenario) {
			var figures []figure
			for i, isReleased := range operators {
				// The bare script has no operator, so one run serves both.
				if run != "bare" || i == 0 {
					figures = runChild(run, size, isReleased)
				}
				all[i] = append(all[i], figures...)
			}
		}
		for i, title := range []string{size, size + ", last release"}[:len(operators)] {
			columns = append(columns, column{title, withTimeOverBare(medians(all[i]))})
		}
	}
	return columns
}

// runsOf lets only the last round of a fleet go on after the roll.
func runsOf(scenario string) []string {
	if scenario != "fleet" {
		return []string{scenario}
	}
	return append(slices.Repeat([]string{"bare", "round"}, *rounds-1), "bare", "fleet")
}

func runChild(run, size string, isReleased bool) (figures []figure) {
	log.Println("Running", run, "at", size, map[bool]string{true: "with the last release"}[isReleased])
	self, err := os.Executable()
	must(err)
	args := slices.Concat(os.Args[1:], []string{"-run", run, "-size", size, "-released=" + strconv.FormatBool(isReleased)})
	command := exec.Command(self, args...)
	command.Stderr = os.Stderr
	output, err := command.Output()
	must(err)
	must(json.Unmarshal(output, &figures))
	return figures
}

// medians returns one figure for each name, in the order of their first appearance.
func medians(all []figure) (figures []figure) {
	values := map[string][]float64{}
	for _, f := range all {
		if values[f.Name] == nil {
			figures = append(figures, f)
		}
		values[f.Name] = append(values[f.Name], f.Value)
	}
	for i, f := range figures {
		sorted := slices.Sorted(slices.Values(values[f.Name]))
		figures[i].Value = sorted[len(sorted)/2]
	}
	return figures
}

func printTable(scenario string, columns []column) {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprint(table, "\n", scenario)
	for _, c := range columns {
		fmt.Fprint(table, "\t", c.title)
	}
	for _, row := range columns[0].figures {
		fmt.Fprint(table, "\n", row.Name)
		for _, c := range columns {
			fmt.Fprint(table, "\t")
			if at := indexOf(c.figures, row.Name); at >= 0 {
				fmt.Fprint(table, strings.TrimSuffix(strconv.FormatFloat(c.figures[at].Value, 'f', 2, 64), ".00"))
			}
		}
	}
	fmt.Fprintln(table)
	must(table.Flush())
}

func indexOf(figures []figure, name string) int {
	return slices.IndexFunc(figures, func(f figure) bool { return f.Name == name })
}

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
