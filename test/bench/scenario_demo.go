//go:build linux

package main

import (
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/restate-gitops/restate-operator/test/bed"
)

// measureDemo runs make demo in a fresh clone of HEAD with an empty build cache. Go's modules are not fetched again.
func measureDemo() []figure {
	log.Println("Running a cold demo")
	folder, err := os.MkdirTemp("", "demo")
	must(err)
	defer os.RemoveAll(folder)
	clone := filepath.Join(folder, "clone")
	must(exec.Command("git", "clone", "--quiet", bed.Path(), clone).Run())

	demo := exec.Command("make", "demo")
	demo.Dir, demo.Env = clone, append(os.Environ(), "GOCACHE="+filepath.Join(folder, "cache"))
	// The bed's servers are killed and not waited for, so only the machine's own count has their time.
	began, busy := time.Now(), busySeconds()
	demo.Stderr = os.Stderr
	must(demo.Run())
	return []figure{
		{"A cold make demo, CPU minutes", (busySeconds() - busy) / 60},
		{"A cold make demo, minutes", time.Since(began).Minutes()},
	}
}
