package decide

import (
	"slices"
	"strings"

	"github.com/restate-gitops/restate-operator/api/meta"
	v1 "github.com/restate-gitops/restate-operator/api/v1"
	"github.com/restate-gitops/restate-operator/internal/reconciler/action"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
	"github.com/restate-gitops/restate-operator/internal/restate"
)

// RuleMark is the description of the operator's concurrency rules, since a rule has no other place for an owner.
const RuleMark = "Managed by " + meta.Operator

// decideLimits makes the operator's own rules match the spec. It changes and removes no other.
func decideLimits(seen Observed) (step, []v1.LimitStatus) {
	spec, stored := seen.Cluster.Spec.Limits, seen.Cluster.Status.Limits
	impossible := limitsField.checkPossible(seen, seen.Admin.RulesErr)
	switch {
	case !KeepsLimits(seen), impossible.Blocks() && len(spec) == 0:
		return step{}, nil
	case impossible.Blocks():
		return blocked(impossible), stored
	case !seen.Admin.IsAsked || seen.Admin.RulesErr != nil:
		return blocked(limitsField.explain(seen.Admin.RulesErr)), stored
	}

	var set, remove []restate.Rule
	var statuses []v1.LimitStatus
	var conflict result.Result
	for _, declared := range spec {
		live := findRule(seen.Admin.Rules, declared.Pattern)
		switch {
		case live.Concurrency == int64(declared.Concurrency) && !live.Disabled:
		case live.Version == 0 || live.Description == RuleMark:
			set = append(set, restate.Rule{
				Pattern: live.Pattern, Concurrency: int64(declared.Concurrency), Description: RuleMark, Version: live.Version,
			})
		default:
			conflict = result.First(conflict, result.Stall(limitsField.reason,
				"Restate has another rule for %s, which the operator has not made and so leaves alone. "+
					"To hand it over, give it the description %q. Or drop it from spec.limits", live.Pattern, RuleMark))
		}
		statuses = append(statuses, statusOfRule(seen, live))
	}
	for _, live := range seen.Admin.Rules {
		isDeclared := slices.ContainsFunc(spec, func(declared v1.Limit) bool { return declared.Pattern == live.Pattern })
		if live.Description == RuleMark && !isDeclared {
			remove, statuses = append(remove, live), append(statuses, statusOfRule(seen, live))
		}
	}

	var writes action.List
	if len(set) > 0 {
		writes = append(writes, SetRules{Rules: set}, action.Normal(meta.LimitsApplied, "Set the rules %s", patternsOf(set)))
	}
	if len(remove) > 0 {
		writes = append(writes, action.Confirm{}, RemoveRules{Rules: remove},
			action.Normal(meta.LimitsApplied, "Removed the rules %s", patternsOf(remove)))
	}
	next := limitsField.write(len(stored) > 0, writes)
	next.result = result.First(next.result, conflict, checkEnforced(seen))
	return next, statuses
}

func checkEnforced(seen Observed) result.Result {
	if server := seen.Admin.Server; !server.EnforcesLimits && len(seen.Cluster.Spec.Limits) > 0 {
		return result.Stall(meta.Unsupported,
			"Restate %s has stored spec.limits, and does not enforce them, because it runs without virtual queues. "+
				"Upgrade to Restate 1.8, or remove the field", server.Version)
	}
	return result.Result{}
}

// findRule returns a rule with only its pattern if Restate has none.
func findRule(all []restate.Rule, pattern string) restate.Rule {
	if at := slices.IndexFunc(all, func(rule restate.Rule) bool { return rule.Pattern == pattern }); at >= 0 {
		return all[at]
	}
	return restate.Rule{Pattern: pattern}
}

func statusOfRule(seen Observed, live restate.Rule) v1.LimitStatus {
	isEnforced := live.Concurrency > 0 && !live.Disabled && seen.Admin.Server.EnforcesLimits
	return v1.LimitStatus{Pattern: live.Pattern, Concurrency: live.Concurrency, Enforced: isEnforced}
}

func patternsOf(rules []restate.Rule) string {
	var patterns []string
	for _, rule := range rules {
		patterns = append(patterns, rule.Pattern)
	}
	return strings.Join(patterns, ", ")
}

// explainLimits says why a write of rules has failed.
func explainLimits(err error) result.Result {
	if restate.IsConflict(err) {
		// The rule was changed since it was read, or the admin node that was read lags.
		return result.Wait(limitsField.reason, "A rule changes while the operator sets spec.limits: %v. "+
			"If this lasts, find out who else writes it", err)
	}
	return limitsField.explain(err)
}
