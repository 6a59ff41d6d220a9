//go:build linux

package nodes

import (
	"context"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

// runbook runs the commands under a heading of the manual's page on disasters, and returns what they have printed.
// Each variable is NAME=value. The commands find the cluster's manifest in their folder.
func (c *cluster) runbook(heading string, variables ...string) string {
	c.Helper()
	_, section, found := strings.Cut(c.ReadFile(bed.Path("docs", "disasters.md")), "# "+heading+"\n")
	section, _, _ = strings.Cut(section, "\n#")
	var script string
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(section, -1) {
		script += block[1]
	}
	if !found || script == "" {
		c.Fatalf("the manual has no commands under %q", heading)
	}
	c.Must(os.WriteFile(c.folder+"/cluster.yaml", []byte(c.YAML(c.Manifest(c.patches...))), 0o644))

	ctx, cancel := context.WithTimeout(c.Context(), 2*Timeout)
	defer cancel()
	command := Bed.Command(ctx, "bash", "-e", "-o", "pipefail", "-c", script)
	command.Dir, command.WaitDelay = c.folder, time.Second
	command.Env = slices.Concat(command.Env, variables, []string{"CLUSTER=" + c.Name})
	output, err := command.CombinedOutput()
	if err != nil {
		c.Fatalf("the runbook %q has failed: %v\n%s", heading, err, output)
	}
	return string(output)
}
