//go:build linux

package nodes

import . "github.com/restate-gitops/restate-operator/test/harness"

// runbook runs the commands under a heading of the manual's page on disasters, and returns what they have printed.
// Each variable is NAME=value. The commands find the cluster's manifest in their folder.
func (c *cluster) runbook(heading string, variables ...string) string {
	c.Helper()
	c.WriteFiles(c.folder, map[string]string{"cluster.yaml": c.YAML(c.Manifest(c.patches...))})
	return c.RunScriptWithin(2*Timeout, c.folder, c.Commands("disasters.md", heading), append(variables, "CLUSTER="+c.Name)...)
}
