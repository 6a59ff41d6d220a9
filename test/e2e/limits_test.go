//go:build linux

package e2e

import (
	"net/http"
	"testing"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/test/bed"
	. "github.com/restate-gitops/restate-operator/test/harness"
)

func TestLimitsChangeOnlyTheOperatorsOwnRules(t *testing.T) {
	c := cluster(t)
	if bed.RestateMinor() != "1.8" {
		t.Skip("only Restate 1.8 enforces limits by default")
	}
	byHand := func(rule string) {
		c.Must(bed.FetchJSON(c.Context(), http.MethodPut, c.Restate.Admin()+"/limits/rules", "["+rule+"]", nil))
	}
	awaitRules := func(rules ...string) {
		var want []map[string]string
		for _, rule := range rules {
			want = append(want, map[string]string{"rule": rule})
		}
		c.AwaitRows(c.Restate, "SELECT concat(pattern, ' ', concurrency) AS rule FROM sys_rules ORDER BY pattern", want...)
	}

	c.Create(`spec: {limits: [{pattern: "*", concurrency: 100}, {pattern: acme/*, concurrency: 5}]}`)
	c.AwaitReady()
	awaitRules("* 100", "acme/* 5")
	c.Equal("status", c.Get().Status.Limits, []v1.LimitStatus{{Pattern: "*", Concurrency: 100, Enforced: true}, {Pattern: "acme/*", Concurrency: 5, Enforced: true}})
	pods := c.Pods()

	byHand(`{"pattern":"globex","limits":{"concurrency":7}}`)
	byHand(`{"pattern":"*","limits":{"concurrency":1},"description":"Managed by restate-operator"}`)
	c.AwaitReconcile()
	awaitRules("* 100", "acme/* 5", "globex 7")

	c.Change(`spec: {limits: [{pattern: acme/*, concurrency: 6}, {pattern: globex, concurrency: 8}]}`)
	c.Contains(c.Await(Failed, meta.LimitsNotApplied), "globex", "has not made")
	awaitRules("acme/* 6", "globex 7")

	c.Change(`spec: {limits: null}`)
	c.AwaitReady()
	awaitRules("globex 7")
	c.AwaitEvent(meta.LimitsApplied, "Removed the rules acme/*")
	c.Equal("status", len(c.Get().Status.Limits), 0)
	c.Equal("the pods", c.Pods(), pods)
}
