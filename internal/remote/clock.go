package remote

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/restate-gitops/restate-operator/internal/schedule"
)

// Clock tests the operator's local time.
type Clock struct {
	Time *struct {
		After  string `json:"after"`
		Before string `json:"before"`
	} `json:"time"`
	DayOfWeek *struct {
		In      Template `json:"in"`
		NotIn   Template `json:"notIn"`
		Weekday bool     `json:"weekday"`
		Weekend bool     `json:"weekend"`
	} `json:"dayOfWeek"`
	Cron     string   `json:"cron"`
	Duration Duration `json:"duration"`
}

// holds evaluates every part, so that a malformed one is an error at any time of day.
func (c Clock) holds(now time.Time) (bool, error) {
	inHours, hoursErr := c.inHours(now)
	onDay, dayErr := c.onDay(now.Weekday())
	inWindow, windowErr := c.inWindow(now)
	err := cmp.Or(hoursErr, dayErr, windowErr)
	return inHours && onDay && inWindow && err == nil, err
}

func (c Clock) inHours(now time.Time) (bool, error) {
	if c.Time == nil {
		return true, nil
	}
	const layout = "15:04"
	from, fromErr := time.Parse(layout, cmp.Or(c.Time.After, "00:00"))
	until, untilErr := time.Parse(layout, cmp.Or(c.Time.Before, "00:00"))
	if fromErr != nil || untilErr != nil {
		return false, fmt.Errorf("time takes HH:MM, and not %q and %q", c.Time.After, c.Time.Before)
	}
	clock := now.Format(layout)
	return clock >= from.Format(layout) && (c.Time.Before == "" || clock < until.Format(layout)), nil
}

func (c Clock) onDay(today time.Weekday) (bool, error) {
	test := c.DayOfWeek
	if test == nil {
		return true, nil
	}
	in, inErr := days(test.In)
	notIn, notInErr := days(test.NotIn)
	isWeekend := today == time.Saturday || today == time.Sunday
	isListed := len(in) == 0 || slices.Contains(in, today)
	isExcluded := slices.Contains(notIn, today) || (test.Weekday && isWeekend) || (test.Weekend && !isWeekend)
	return isListed && !isExcluded, cmp.Or(inErr, notInErr)
}

func days(list Template) (found []time.Weekday, err error) {
	if !list.IsSet() {
		return nil, nil
	}
	for _, name := range items(list.source) {
		day, ok := parseWeekday(name)
		if !ok {
			return nil, fmt.Errorf("%q is no day of the week", name)
		}
		found = append(found, day)
	}
	return found, nil
}

// parseWeekday accepts the name of a day, or its first three letters, in any case.
func parseWeekday(name string) (time.Weekday, bool) {
	for day := time.Sunday; day <= time.Saturday; day++ {
		if strings.EqualFold(name, day.String()) || strings.EqualFold(name, day.String()[:3]) {
			return day, true
		}
	}
	return 0, false
}

// inWindow reports whether the cron schedule has fired within the last Duration. Duration defaults to the time
// between the next two firings.
func (c Clock) inWindow(now time.Time) (bool, error) {
	if c.Cron == "" {
		return true, nil
	}
	times, err := schedule.Parse(c.Cron)
	if err != nil {
		return false, fmt.Errorf("cron: %w", err)
	}
	next := times.Next(now)
	window := cmp.Or(c.Duration.Duration, times.Next(next).Sub(next))
	fired := times.Next(now.Add(-window))
	return !fired.IsZero() && !fired.After(now), nil
}
