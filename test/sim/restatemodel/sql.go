package restatemodel

import (
	"bytes"
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// The model has no SQL engine. It knows each of the operator's queries by a phrase, and the bed tests
// that a real Restate understands them.

// The names of the queries in an engine.Call.
const (
	ScanQuery        = "scan"
	LookupQuery      = "look up witnesses"
	tallyQuery       = "tally"
	invocationsQuery = "list invocations"
)

func queryName(body []byte) string {
	switch {
	case bytes.Contains(body, []byte("sys_invocation_state")):
		return ScanQuery
	case bytes.Contains(body, []byte("AS pin FROM sys_invocation_status")):
		return LookupQuery
	case bytes.Contains(body, []byte("AS cohort")):
		return tallyQuery
	}
	return invocationsQuery
}

// retainedRows is how many completed invocations each Restate claims to keep.
const retainedRows = 20_000

type row map[string]any

func (s *Server) query(body []byte) (any, *refusal) {
	var request struct{ Query string }
	if err := json.Unmarshal(body, &request); err != nil {
		return nil, refuse(422, "%v", err)
	}
	rows := []row{}
	// Besides answering from no data, a starting node can answer with no rows at all.
	if s.Blank.IsOpen() && s.Engine.Chance(0.3, "no rows "+s.Name) {
		return map[string][]row{"rows": rows}, nil
	}

	view := &Server{Data: s.view()}
	switch queryName(body) {
	case ScanQuery:
		rows = append(rows, view.scanRows()...)
	case LookupQuery:
		rows = append(rows, view.pinRows(request.Query)...)
	case tallyQuery:
		rows = append(rows, view.tallyRows(request.Query)...)
	default:
		rows = append(rows, view.invocationRows(request.Query)...)
	}
	for _, deployment := range view.Schema {
		if queryName(body) == ScanQuery || strings.Contains(request.Query, "'"+deployment.ID+"'") {
			rows = append(rows, row{"kind": "known", "deployment": deployment.ID})
		}
	}
	if strings.Contains(request.Query, "'answered'") {
		rows = append(rows, row{"kind": "answered"})
	}
	return map[string][]row{"rows": rows}, nil
}

func (s *Server) scanRows() []row {
	var rows []row
	for _, service := range s.Schema.Services() {
		rows = append(rows, row{"kind": "latest", "service": service, "deployment": s.Schema.Latest(service).ID})
	}
	type group struct{ kind, deployment, service string }
	counts, witnesses := map[group]int{}, map[group]string{}
	for _, invocation := range s.Unfinished() {
		open := group{"open", invocation.Pin, invocation.Service}
		counts[open], witnesses[open] = counts[open]+1, invocation.ID
		if invocation.Status == Running {
			counts[group{"attempt", invocation.Attempt, ""}]++
		}
	}
	for g, count := range counts {
		rows = append(rows, row{
			"kind": g.kind, "deployment": g.deployment, "service": g.service, "n": count, "witness": witnesses[g],
		})
	}
	// Completed invocations make a scan costly, so that the operator must rely on its lookups.
	return append(rows, row{"kind": "open", "total": retainedRows})
}

func (s *Server) pinRows(sql string) []row {
	var rows []row
	ids := unquoteAll(byID.FindStringSubmatch(sql)[1])
	for _, invocation := range s.Unfinished() {
		if slices.Contains(ids, invocation.ID) {
			rows = append(rows, row{"id": invocation.ID, "pin": invocation.Pin})
		}
	}
	return rows
}

var (
	cohortCase = regexp.MustCompile(`TIMESTAMP '(.+?)' AND \(i.pinned_deployment_id = '(.*?)'.*? IN \((.*?)\)\)\) THEN (\d+)`)
	byID       = regexp.MustCompile(`WHERE id IN \((.*?)\)`)
	byPin      = regexp.MustCompile(`WHERE pinned_deployment_id = '(.*?)' AND target_service_name IN \((.*?)\).*LIMIT (\d+)`)
)

func unquoteAll(list string) []string { return strings.Split(strings.ReplaceAll(list, "'", ""), ", ") }

func (s *Server) tallyRows(sql string) []row {
	var rows []row
	for _, match := range cohortCase.FindAllStringSubmatch(sql, -1) {
		since, _ := time.Parse(time.RFC3339, match[1])
		if total, failing := s.Tally(match[2], unquoteAll(match[3]), since); total > 0 {
			// No simulated handler hangs.
			rows = append(rows, row{
				"cohort": json.Number(match[4]), "total": total, "failing": failing, "progressed": total - failing,
			})
		}
	}
	return rows
}

func (s *Server) invocationRows(sql string) []row {
	var wanted func(Invocation) bool
	limit := len(s.Invocations)
	if match := byID.FindStringSubmatch(sql); match != nil {
		wanted = func(i Invocation) bool { return slices.Contains(unquoteAll(match[1]), i.ID) }
	} else {
		match := byPin.FindStringSubmatch(sql)
		limit, _ = strconv.Atoi(match[3])
		wanted = func(i Invocation) bool {
			waits := i.Status == Suspended || i.Status == BackingOff
			return waits && i.Pin == match[1] && slices.Contains(unquoteAll(match[2]), i.Service)
		}
	}

	var rows []row
	for _, i := range s.Invocations {
		if len(rows) < limit && wanted(i) {
			rows = append(rows, row{
				"id": i.ID, "status": i.Status, "pin": i.Pin, "journal": i.Journal, "mismatches": i.Mismatches,
			})
		}
	}
	return rows
}
