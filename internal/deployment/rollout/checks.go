package rollout

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/restate-gitops/restate-operator/api/meta"
	"github.com/restate-gitops/restate-operator/api/v1beta1"
	"github.com/restate-gitops/restate-operator/internal/deployment/build"
	"github.com/restate-gitops/restate-operator/internal/promql"
	"github.com/restate-gitops/restate-operator/internal/reconciler/result"
)

// ReadingKey names one check of one version.
type ReadingKey struct{ Version, Check string }

// Reading holds the last two answers to a check's query. A crash loses them, and the query is then run again.
type Reading struct {
	// For changes with the check and with the analysis, whose earlier answers then no longer count.
	For            string
	At             time.Time
	Last, Previous Sample
}

// Sample is one answer to a query. Values is nil, or Err is set, if there is none.
type Sample struct {
	Values *promql.Range
	Err    error
}

// Then returns the reading after one more query. A query that gets no answer does not part two that do.
func (r Reading) Then(next Sample, at time.Time) Reading {
	if r.Last.Err == nil {
		r.Previous = r.Last
	}
	r.Last, r.At = next, at
	return r
}

// OpenReadings returns the readings that an analysis still needs.
func OpenReadings(seen Observed) map[ReadingKey]Reading {
	open := maps.Clone(seen.Answers.Readings)
	maps.DeleteFunc(open, func(key ReadingKey, _ Reading) bool {
		v, exists := seen.Find(key.Version)
		return !exists || OpenAnalysis(seen, v) == nil
	})
	return open
}

// window is the time in which a version is watched.
type window struct{ start, end time.Time }

// runCheck decides about one check of a version that Restate routes to. It also says what the check has found.
func runCheck(seen Observed, v Version, check v1beta1.Check, during window) (trial, v1beta1.CheckEvidence) {
	var run trial
	var found string
	if check.Prometheus != nil {
		run, found = runQuery(seen, v, check, during)
	} else {
		run, found = runCheckJob(seen, v, check)
	}
	evidence := v1beta1.CheckEvidence{Name: check.Name, Verdict: v1beta1.VerdictPending, Message: found}
	switch {
	case run.passed:
		evidence.Verdict = v1beta1.VerdictPassed
	case run.failure != "":
		evidence.Verdict, evidence.Message = v1beta1.VerdictFailed, run.failure
		run.failure = "the check " + check.Name + " failed. " + run.failure
	}
	return run, evidence
}

func runCheckJob(seen Observed, v Version, check v1beta1.Check) (_ trial, found string) {
	url, err := driverFor(v).localURL(seen, v)
	if err != nil {
		return trial{waiting: result.Of(err)}, err.Error()
	}
	desired, err := build.CheckJob(seen.Deployment, v.Record, check, url)
	if err != nil {
		return trial{waiting: result.Of(err)}, err.Error()
	}
	run := followJob(seen, v, desired, result.Wait(meta.Analyzing,
		"Restate routes to %s, whose analysis has no verdict until the Job of the check %s ends", v.Name(), check.Name))
	if run.passed {
		return run, "Job " + desired.GetName() + " has succeeded"
	}
	return run, "Job " + desired.GetName() + " has not ended"
}

// isCheckJob reports whether a version's analysis waits for a Job.
func isCheckJob(seen Observed, v Version, job string) bool {
	return OpenAnalysis(seen, v) != nil &&
		slices.ContainsFunc(seen.Deployment.Spec.Rollout.Analysis.Checks, func(check v1beta1.Check) bool {
			return check.Job != nil && build.CheckJobName(v.Record, check) == job
		})
}

// runQuery judges as Judge does: it takes two answers in a row to fail, and one from after the window to pass.
func runQuery(seen Observed, v Version, check v1beta1.Check, during window) (run trial, found string) {
	spec, key := check.Prometheus, ReadingKey{v.Name(), check.Name}
	encoded, _ := json.Marshal(spec) // It was decoded from JSON.
	reading := seen.Answers.Readings[key]
	if digest := build.Digest(string(encoded), fmt.Sprint(during.start.Unix())); reading.For != digest {
		reading = Reading{For: digest}
	}
	due := latest(during.start, reading.At).Add(spec.Pace())
	if reading.At.Before(during.end) && during.end.Before(due) {
		due = during.end
	}
	if !seen.Now.Before(due) {
		run.questions = []Question{AskQuery{Key: key, Earlier: reading, URL: spec.URL, Query: queryFor(*spec, v.Name())}}
	}

	found, isBeyond := describeSample(*spec, reading.Last)
	_, wasBeyond := describeSample(*spec, reading.Previous)
	switch {
	case isBeyond && wasBeyond:
		run.failure = found
	case reading.Last.Err == nil && !isBeyond && !reading.At.Before(during.end):
		run.passed = true
	}
	run.waiting = result.Wait(meta.Analyzing,
		"Restate routes to %s, whose analysis has no verdict without the check %s. %s. "+
			"Correct the check, or run kubectl restate promote or abort", v.Name(), check.Name, found)
	run.waiting = run.waiting.RequeueAfter(due.Sub(seen.Now))
	return run, found
}

// queryFor names a version in a query. The schema admits the placeholder only between double quotes.
func queryFor(spec v1beta1.PrometheusCheck, version string) string {
	quoted := strconv.Quote(version)
	return strings.ReplaceAll(spec.Query, v1beta1.VersionPlaceholder, quoted[1:len(quoted)-1])
}

func describeSample(spec v1beta1.PrometheusCheck, sample Sample) (_ string, isBeyond bool) {
	switch values := sample.Values; {
	case sample.Err != nil:
		return "It has no answer: " + sample.Err.Error(), false
	case values == nil:
		return "Its query has not run yet", false
	case spec.Max != nil && values.High > *spec.Max:
		return fmt.Sprintf("Its value is %.6g, above the max of %v", values.High, *spec.Max), true
	case spec.Min != nil && values.Low < *spec.Min:
		return fmt.Sprintf("Its value is %.6g, below the min of %v", values.Low, *spec.Min), true
	case spec.Max == nil:
		return fmt.Sprintf("Its value is %.6g", values.Low), false
	}
	return fmt.Sprintf("Its value is %.6g", sample.Values.High), false
}
