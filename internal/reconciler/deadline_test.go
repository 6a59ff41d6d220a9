package reconciler

import (
	"testing"
	"time"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

func TestTheProgressDeadline(t *testing.T) {
	var (
		pods    = result.Wait(meta.StatefulSetPodNotReady, "pods")
		serving = result.Wait(meta.NodesNotServing, "nodes")
		fault   = result.Retry(meta.FailedReconcile, "fault")
		stall   = result.Stall(meta.RollStopped, "stall")
		ready   = result.Ready(meta.Reconciled, "ready")
		asked   = result.Expect(meta.AwaitingApproval, "approval")
	)
	progressing, step := serving, fault
	progressing.Progressed, step.Step = true, "registration"
	// These two stand for what happens between two reconciles.
	commit, restart := result.Result{Message: "commit"}, result.Result{Message: "restart"}
	type results = []result.Result

	// Six minutes pass after each result, so the third of one wait is overdue.
	for name, test := range map[string]struct {
		results results
		stalled bool
	}{
		"a wait within the deadline":                    {results{pods, pods}, false},
		"a wait beyond it":                              {results{pods, pods, pods}, true},
		"a fault that lasts":                            {results{fault, fault, fault}, true},
		"a wait that the spec asks for":                 {results{asked, asked, asked}, false},
		"and the one after it":                          {results{pods, asked, pods}, false},
		"a further step":                                {results{pods, pods, serving}, false},
		"a further step that fails":                     {results{pods, pods, step}, false},
		"a return to an earlier step":                   {results{pods, serving, pods, serving}, true},
		"a node that is catching up":                    {results{serving, serving, progressing}, false},
		"one failed request does not end a stall":       {results{pods, pods, pods, fault}, true},
		"nor does a stall that comes and goes":          {results{pods, stall, pods}, true},
		"nor does a restart":                            {results{pods, pods, pods, restart, pods}, true},
		"which does not hide progress":                  {results{pods, pods, pods, restart, serving}, false},
		"a commit gets a deadline of its own":           {results{pods, pods, pods, commit, pods}, false},
		"also one that comes while no operator runs":    {results{pods, pods, pods, restart, commit, pods}, false},
		"trouble after being ready gets one of its own": {results{pods, pods, ready, pods}, false},
	} {
		t.Run(name, func(t *testing.T) {
			var r Reconciler[*v1.RestateCluster]
			cluster := &v1.RestateCluster{}
			request := &Request[*v1.RestateCluster]{Object: cluster, Stored: cluster, Now: time.Now(), memory: &memory{}}
			for _, res := range test.results {
				switch res {
				case commit:
					cluster.Generation++
				case restart:
					request.memory = &memory{}
				default:
					res, _ = r.applyDeadline(request, res)
					mark(cluster, res, request.Now)
					request.Now = request.Now.Add(6 * time.Minute)
				}
			}
			if stalled := cluster.Status.State == meta.StateStalled; stalled != test.stalled {
				t.Errorf("the conditions are %+v", cluster.Status.Conditions)
			}
		})
	}
}
