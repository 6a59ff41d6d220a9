// Package backoff spaces the retries of something that keeps failing.
package backoff

import (
	"fmt"
	"hash/crc32"
	"math"
	"time"
)

// jitter is the largest share by which a delay is lengthened.
const jitter = 0.2

// Exponential doubles a delay with each failure, from First up to Max.
type Exponential struct{ First, Max time.Duration }

// Delay returns how long to wait after a number of failures in a row, counted from 1.
//
// The jitter keeps objects that fail together from retrying together. It is a hash of the key and not
// a random number, so that a simulation repeats exactly.
func (e Exponential) Delay(failures int, key string) time.Duration {
	const mostDoublings = 16
	delay := min(e.First<<min(failures-1, mostDoublings), e.Max)
	share := float64(crc32.ChecksumIEEE(fmt.Append(nil, key, failures))) / math.MaxUint32
	return delay + time.Duration(jitter*share*float64(delay))
}
