package admin

import (
	"context"
	"net/http"

	"github.com/restate-gitops/restate-operator/internal/restate"
)

// Rules reads all concurrency rules, sorted by pattern. The admin API shows them only in SQL.
func (c Client) Rules(ctx context.Context) ([]restate.Rule, error) {
	const sql = "SELECT pattern, concurrency, description, disabled, version FROM sys_rules ORDER BY pattern"
	return query[restate.Rule](ctx, c, readTimeout, sql)
}

// SetRules writes all the rules or none. It fails with a conflict if one is no longer at its version.
func (w Writer) SetRules(ctx context.Context, rules []restate.Rule) error {
	type precondition struct {
		Type    string `json:"type"`
		Version int64  `json:"version,omitempty"`
	}
	type upsert struct {
		Pattern      string           `json:"pattern"`
		Limits       map[string]int64 `json:"limits"`
		Description  string           `json:"description"`
		Precondition precondition     `json:"precondition"`
	}
	var body []upsert
	for _, rule := range rules {
		unchanged := precondition{Type: "matches", Version: rule.Version}
		if rule.Version == 0 {
			unchanged.Type = "does_not_exist"
		}
		limits := map[string]int64{"concurrency": rule.Concurrency}
		body = append(body, upsert{rule.Pattern, limits, rule.Description, unchanged})
	}
	put := request{method: http.MethodPut, resource: "limits/rules", timeout: writeTimeout, body: body}
	return w.call(ctx, put, nil)
}

// RemoveRules fails with a conflict if one of the rules is no longer at its version.
func (w Writer) RemoveRules(ctx context.Context, rules []restate.Rule) error {
	type removal struct {
		Pattern string `json:"pattern"`
		Version int64  `json:"expected_version"`
	}
	var body []removal
	for _, rule := range rules {
		body = append(body, removal{rule.Pattern, rule.Version})
	}
	post := request{method: http.MethodPost, resource: "limits/rules/bulk-delete", timeout: writeTimeout, body: body}
	return w.call(ctx, post, nil)
}
