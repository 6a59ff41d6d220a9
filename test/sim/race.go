//go:build race

package sim

// slowdown is roughly how much longer a story takes with the race detector, which so runs fewer.
const slowdown = 5
