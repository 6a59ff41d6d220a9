package main

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"
)

// largeRepository has 25 Flux Kustomizations of 20 services each, with ten files to a service.
func largeRepository() (repository files, entryPoints []string) {
	repository = files{}
	for team := range 25 {
		folder := fmt.Sprint("apps/team", team)
		entryPoints = append(entryPoints, folder)
		repository[fmt.Sprintf("clusters/production/team%d.yaml", team)] = flux(fmt.Sprint("team", team), folder, "")
		repository[folder+"/kustomization.yaml"] = fmt.Sprintf("namespace: team%d\nresources:\n", team)
		for service := range 20 {
			name := fmt.Sprint("service", service)
			inner := folder + "/" + name + "/"
			repository[folder+"/kustomization.yaml"] += "- " + name + "\n"
			repository[inner+"kustomization.yaml"] = "resources:\n- deployment.yaml\n"
			repository[inner+"deployment.yaml"] = with(deployment, "name: greeter", "name: "+name)
			for i, kind := range []string{"ConfigMap", "ConfigMap", "Secret", "ServiceAccount", "Service", "Service", "LimitRange", "ResourceQuota"} {
				repository[inner+"kustomization.yaml"] += fmt.Sprintf("- %d.yaml\n", i)
				repository[fmt.Sprint(inner, i, ".yaml")] = fmt.Sprintf("apiVersion: v1\nkind: %s\nmetadata:\n  name: %s-%d\n  labels: {app: %[2]s}\n", kind, name, i)
			}
		}
	}
	return repository, entryPoints
}

// BenchmarkPlanOf5000Files reports the time of a plan as a multiple of that of building each entry point once.
func BenchmarkPlanOf5000Files(b *testing.B) {
	if _, err := exec.LookPath("kustomize"); err != nil {
		b.Skip("there is no kustomize on PATH")
	}
	repository, entryPoints := largeRepository()
	for name, changed := range map[string][]string{"one entry point changes": entryPoints[:1], "all change": entryPoints} {
		b.Run(name, func(b *testing.B) {
			w := workspaceWith(b, repository)
			w.commit()
			for _, folder := range changed {
				path := folder + "/service0/deployment.yaml"
				w.write(files{path: strings.Replace(repository[path], "greeter:1", "greeter:2", 1)})
			}
			start := time.Now()
			for _, folder := range entryPoints {
				w.exec(0, "kustomize", "build", folder)
			}
			building := time.Since(start)
			for b.Loop() {
				w.run(0, "plan main .", "new version service0-")
			}
			b.ReportMetric(building.Seconds(), "kustomize-s")
			b.ReportMetric(b.Elapsed().Seconds()/float64(b.N)/building.Seconds(), "times-kustomize")
		})
	}
}
