// Package schedule reads cron schedules.
package schedule

import (
	"errors"
	"strings"
	_ "time/tzdata" // The image has no zone files.

	"github.com/robfig/cron/v3"
)

// Parse reads a schedule of five fields, which may begin with CRON_TZ=ZONE.
func Parse(text string) (cron.Schedule, error) {
	if strings.Contains(text, "TZ=") && !strings.Contains(text, " ") {
		// The cron library panics on this input.
		return nil, errors.New("it has a time zone and no schedule")
	}
	return cron.ParseStandard(text)
}
