package target

import (
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/restate-gitops/restate-operator/api/v1alpha1"
	"github.com/restate-gitops/restate-operator/internal/remote"
)

// reportDebounce delays a report, so that one write of the RemoteOperator's status covers many cycles.
const reportDebounce = time.Second

// streak counts failures in a row. Its lastError stays after a recovery.
type streak struct {
	fails     int
	lastError string
}

func (s streak) after(failure string) streak {
	if failure == "" {
		return streak{lastError: s.lastError}
	}
	return streak{fails: s.fails + 1, lastError: failure}
}

// health counts cycles for the kind and for each target, so that one target's success hides no other's failures.
type health struct {
	threshold int
	changed   func()
	started   time.Time

	mu            sync.Mutex
	kind          streak
	targets       map[types.NamespacedName]streak
	total, failed int64
	last          time.Time
	// overThreshold counts the targets whose own streak has reached the threshold.
	overThreshold int
	reportDue     bool
}

func newHealth(threshold int, changed func()) *health {
	return &health{
		threshold: threshold,
		changed:   changed,
		started:   time.Now(),
		targets:   map[types.NamespacedName]streak{},
	}
}

// record counts a cycle, and returns what the templates of status fields and events see besides the target.
func (h *health) record(key types.NamespacedName, failure string) map[string]any {
	h.mu.Lock()
	defer h.mu.Unlock()
	stateBefore := h.state()
	before, known := h.targets[key]
	after := before.after(failure)
	h.kind = h.kind.after(failure)
	h.total++
	h.last = time.Now()
	if failure != "" {
		h.failed++
	}
	h.set(key, before, after)
	if !known || stateBefore != h.state() || (before.fails == 0) != (after.fails == 0) {
		h.announce()
	}

	state := h.state()
	totals := map[string]any{
		"totalReconciles":  h.total,
		"failedReconciles": h.failed,
		"errorRatePercent": float64(100*h.failed) / float64(h.total),
	}
	all := map[string]any{
		"state":            string(state),
		"healthy":          state == v1alpha1.Healthy,
		"degraded":         state == v1alpha1.Degraded,
		"consecutiveFails": h.kind.fails,
		"lastError":        h.kind.lastError,
		"lastReconcile":    h.last.UTC().Format(time.RFC3339),
		"uptime":           time.Since(h.started).Truncate(time.Second).String(),
	}
	maps.Copy(all, totals)
	return map[string]any{
		"name":             key.Name,
		"lastError":        after.lastError,
		"consecutiveFails": after.fails,
		"health":           all,
		"metrics":          totals,
	}
}

func (h *health) set(key types.NamespacedName, before, after streak) {
	h.targets[key] = after
	wasOver, isOver := before.fails >= h.threshold, after.fails >= h.threshold
	if isOver && !wasOver {
		h.overThreshold++
	} else if wasOver && !isOver {
		h.overThreshold--
	}
}

// forget drops a target. Its failures go with it.
func (h *health) forget(key types.NamespacedName) {
	h.mu.Lock()
	defer h.mu.Unlock()
	before, known := h.targets[key]
	h.kind.fails = max(h.kind.fails-before.fails, 0)
	h.set(key, before, streak{})
	delete(h.targets, key)
	if known {
		h.announce()
	}
}

// recount asks for a report, because a target has come or gone.
func (h *health) recount() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.announce()
}

func (h *health) announce() {
	if h.reportDue {
		return
	}
	h.reportDue = true
	time.AfterFunc(reportDebounce, func() {
		h.mu.Lock()
		h.reportDue = false
		h.mu.Unlock()
		h.changed()
	})
}

func (h *health) state() v1alpha1.Health {
	switch {
	case h.total == 0:
		return v1alpha1.HealthPending
	case h.kind.fails >= h.threshold || h.overThreshold > 0:
		return v1alpha1.Degraded
	}
	return v1alpha1.Healthy
}

func (h *health) report() (state v1alpha1.Health, lastError string, counts v1alpha1.TargetCounts) {
	h.mu.Lock()
	defer h.mu.Unlock()
	var failures []string
	for key, target := range h.targets {
		if target.fails == 0 {
			counts.Ready++
			continue
		}
		counts.Failing++
		failures = append(failures, remote.KeyOf(key)+": "+target.lastError)
	}
	state = h.state()
	if state == v1alpha1.Degraded && len(failures) > 0 {
		// Map order is random. Always picking the same failure keeps status from changing with each report.
		lastError = slices.Min(failures)
	}
	return state, lastError, counts
}
